"""Finds the graph and the checkpoint that a local path means, mostly from the names of files."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from tf2jax._formats import files, foreign, protos
from tf2jax._formats.checkpoint import layout, table
from tf2jax._formats.graph_file import decode_text
from tf2jax.errors import ModelFormatError, ModelNotFoundError

SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
STATE_NAME = "checkpoint"
MOST_LISTED = 10
_GRAPH_ENDINGS = (".pb", ".pbtxt", ".cpb", ".meta")

# A graph's file, and the checkpoint that its folder chooses for it, if any.
Found = tuple[Path, Path | None]


def find_graph(path: Path) -> Found:
    if os.path.isdir(path):
        return _in_folder(path)
    if not os.path.isfile(path):
        return _of_prefix(path)
    if path.name == STATE_NAME and not table.is_table(path):
        return _in_folder(path.parent)
    if layout.prefix_of(path) != path or table.is_table(path):
        return _of_prefix(path)
    return path, None


def other_formats_in(folder: Path) -> list[str]:
    """The names of the TF.js, TFLite and Keras models in a folder that has no TensorFlow graph."""
    names = files.names_in(folder)
    if inner_folder(folder) or any(name.endswith(_GRAPH_ENDINGS) for name in names):
        return []
    return [
        name
        for name in names
        if name == "model.json" or name.lower().endswith((".tflite", ".keras", ".h5", ".hdf5"))
        if not (foreign.describe_pretrained(folder / name) or name.endswith(".weights.h5"))
    ]


def find_other_format(path: Path) -> tuple[str | None, Path]:
    """ "keras", "tfjs" or "tflite" and the file, if the path means such a model."""
    if os.path.isdir(path) and (names := other_formats_in(path)):
        path = _only(path, names)
    if not os.path.isfile(path) or layout.prefix_of(path) != path:
        return None, path
    return foreign.readable_format(path, files.read_head(path)), path


def inner_folder(folder: Path) -> str | None:
    """Where a folder holds no model of its own, the folder in it that stands for it."""
    names = files.names_in(folder)
    if _with_suffix(names, ".meta") or any(name in names for name in SAVED_MODEL_NAMES):
        return None
    versions = [n for n in names if n.isascii() and n.isdigit() and os.path.isdir(folder / n)]
    if versions:  # As in TF Serving.
        return max(versions, key=int)
    # Hugging Face's and the Object Detection API's exports have this beside their other files.
    has_own = any(name.endswith((".index", ".pb", ".pbtxt")) for name in names)
    is_prefix = os.path.isfile(layout.with_ending(folder, ".meta"))
    return (
        "saved_model"
        if os.path.isdir(folder / "saved_model") and not (has_own or is_prefix)
        else None
    )


def without_wrapping(path: Path) -> Path:
    """The model in an unpacked archive, below any folders that hold no other."""
    while os.path.isdir(path) and not other_formats_in(path):
        with contextlib.suppress(ModelNotFoundError):
            find_graph(path)
            break
        inner = [path / name for name in files.names_in(path) if os.path.isdir(path / name)]
        inner = list(filter(_is_saved_model, inner)) or inner
        if len(inner) != 1 or inner[0].name in ("assets", "variables"):
            break
        path = inner[0]
    return path


def checkpoint_of(meta: Path) -> Path:
    own = meta.parent / (re.sub(r"(?<=.)(\.meta)?\.[^.]*$", "", meta.name))
    if own != meta and layout.has_files(own):
        return own
    return _latest_checkpoint(meta.parent) or own


def _latest_checkpoint(folder: Path) -> Path | None:
    """The checkpoint that the folder's state file names, if it is in this folder."""
    state_path = folder / STATE_NAME
    if not os.path.isfile(state_path) or table.is_table(state_path):
        return None
    data = files.read_file(state_path)
    if not data:
        return None
    text = decode_text(state_path, data)
    try:
        state = protos.parse_text(protos.CheckpointState, text, str(state_path))
    except ModelFormatError:
        # The parser quotes the text, which behind a link can be any file's.
        raise ModelFormatError(
            f"{state_path} is not a valid CheckpointState in text format."
        ) from None
    # The folders in it are those of the machine that trained the model, Windows or not.
    name = re.split(r"[/\\]", state.model_checkpoint_path)[-1]
    if name in ("", ".", "..") or (folder / name).parent != folder:
        return None
    prefix = layout.prefix_of(folder / name)
    return prefix if layout.has_files(prefix) else None


def _of_prefix(path: Path) -> Found:
    """The graph of a checkpoint, given by its prefix or by one of its files."""
    prefix = layout.prefix_of(path)
    meta = layout.with_ending(prefix, ".meta")
    if os.path.lexists(meta):
        return meta, None
    if layout.has_files(prefix):
        raise _no_graph(prefix)
    raise files.not_found(path)


def _in_folder(folder: Path) -> Found:
    names = files.names_in(folder)
    for name in SAVED_MODEL_NAMES:
        if name in names:
            return folder / name, None

    if metas := _with_suffix(names, ".meta"):
        latest = _latest_checkpoint(folder)
        if latest is not None and f"{latest.name}.meta" in metas:
            metas = [f"{latest.name}.meta"]
        # Training scripts often write the graph once, and then only weights.
        return _only(folder, metas), latest

    if inner := inner_folder(folder):
        return _in_folder(folder / inner)
    if os.path.isfile(layout.with_ending(folder, ".meta")):  # A prefix with a folder's name.
        return _of_prefix(folder)

    if "variables" in names and layout.has_files(folder / "variables" / "variables"):
        raise files.not_found(folder / SAVED_MODEL_NAMES[0])
    if indexes := _with_suffix(names, ".index"):
        raise _no_graph(_latest_checkpoint(folder) or layout.prefix_of(folder / indexes[-1]))
    if graphs := _with_suffix(names, ".pb") or _with_suffix(names, ".pbtxt"):
        return _only(folder, graphs), None
    raise _no_model(folder, names)


def _with_suffix(names: list[str], suffix: str) -> list[str]:
    return [name for name in names if name.endswith(suffix)]


def _only(folder: Path, names: list[str]) -> Path:
    if len(names) > 1:
        raise ModelFormatError(
            f"{folder} holds several graphs: {_listing(names)}. Pass the path of one of them."
        )
    return folder / names[0]


def _no_graph(prefix: Path) -> ModelFormatError:
    outer = prefix.parent.parent
    if prefix.parent.name == "variables" and _is_saved_model(outer):
        return ModelFormatError(f"{prefix} is only the weights of a SavedModel. Load {outer}.")
    message = (
        f"{prefix} is a checkpoint without a graph: there is no {prefix.name}.meta beside it. "
        "Build the model with the code that trained it and restore the checkpoint; then save it "
        "with tf.saved_model.save, or pass it to tf2jax.convert."
    )
    names = files.names_in(prefix.parent)
    if graphs := _with_suffix(names, ".meta") + _with_suffix(names, ".pb"):
        message += f" Or pass the path of a graph in that folder: {_listing(graphs)}."
    return ModelFormatError(message)


def _no_model(folder: Path, names: list[str]) -> Exception:
    if inner := [name for name in names if _is_saved_model(folder / name)]:
        return ModelNotFoundError(
            f"{folder} is not a model, but holds SavedModels: {_listing(inner)}. "
            "Pass the path of one of them."
        )
    for name in names:
        if reason := foreign.describe_pretrained(folder / name):
            return ModelFormatError(f"{folder} holds no TensorFlow graph. {name} {reason}")
    for path in (folder / name for name in names):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            head = files.read_head(path)
            reason = (head and foreign.describe_content(path, head)) or foreign.describe_name(path)
            if reason:
                return ModelFormatError(f"{folder} holds no TensorFlow graph. {path.name} {reason}")
    return ModelNotFoundError(
        f"{folder} holds no model. "
        + (f"It holds {_listing(names)}." if names else "It is empty.")
        + " Pass a folder with a saved_model.pb, or a .pb, .meta, .tflite, .keras, .h5 or"
        " model.json file."
    )


def _is_saved_model(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in SAVED_MODEL_NAMES)


def _listing(names: list[str]) -> str:
    rest = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + rest
