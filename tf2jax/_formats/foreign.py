"""Recognises files that are mistaken for a TensorFlow graph, and says what to do with them.

Each description completes a sentence that starts with the file's path.
"""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

HEAD_SIZE = 4096

_NOT_WRITTEN = "tf2jax.load reads such a file, and tf2jax.save_function saves what it returns."
_REBUILD_KERAS = (
    "Build the model in Keras, load its weights, call `model.export(folder)` and load that folder."
)
_USE_ORIGINAL = "Load the SavedModel or frozen graph that it was converted from."

_KERAS = f"is a Keras model, which holds no TensorFlow graph. {_NOT_WRITTEN}"
_HDF5 = f"is an HDF5 file, as Keras writes, which holds no TensorFlow graph. {_NOT_WRITTEN}"
_KERAS_JSON = f"is a Keras configuration, which holds no TensorFlow graph. {_REBUILD_KERAS}"
_KERAS_METADATA = "holds only Keras's notes on a SavedModel. Load the folder that it is in."
_TFLITE = f"is a TensorFlow Lite model, not a TensorFlow graph. {_NOT_WRITTEN}"
_ONNX = f"is an ONNX model, which tf2jax does not read. {_USE_ORIGINAL}"
_TFJS = f"is a TensorFlow.js model, not a TensorFlow graph. {_NOT_WRITTEN}"
_PYTORCH = "is a PyTorch file, not a TensorFlow model."
_SAFETENSORS = "is a safetensors file, which holds weights but no graph."
_TRANSFORMERS = (
    "holds the weights of a Hugging Face model, but no graph. With version 4 of transformers, load"
    " its folder with a class such as `TFAutoModel.from_pretrained`, call"
    " `model.save_pretrained(folder, saved_model=True)` and load that folder."
)
_TRANSFORMERS_WEIGHTS = re.compile(
    r"tf_model(-\d+-of-\d+)?\.h5|model(-\d+-of-\d+)?\.safetensors|pytorch_model(-\d+-of-\d+)?\.bin"
)
ARCHIVE = (
    "is an archive or a compressed file. Unpack it, and load what it holds; a zip or tar file"
    " also loads by its own path."
)

_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|\?xml|!--)", re.IGNORECASE)
_PAGE_PROPER = re.compile(rb"<!doctype html.*</\w+>|<(title|h1|code)>[^<\n]+</", re.I | re.DOTALL)
# ONNX starts with its IR version, 3 or more, where a SavedModel has its schema version, 1.
_ONNX_START = re.compile(rb"\x08[\x03-\x1f][\x12\x3a]")

_DAMAGED = "but does not start as one. It is damaged, or of another format."
_READ = {_KERAS: "keras", _HDF5: "keras", _TFLITE: "tflite", _TFJS: "tfjs"}
_BY_SUFFIX = {
    **dict.fromkeys((".keras", ".h5", ".hdf5"), f"is named as a Keras file, {_DAMAGED}"),
    ".tflite": f"is named as a TensorFlow Lite model, {_DAMAGED}",
    ".onnx": _ONNX,
    ".pt": _PYTORCH,
    ".pth": _PYTORCH,
    ".safetensors": _SAFETENSORS,
}


def describe_stand_in(head: bytes) -> str | None:
    """Describes what a failed download leaves in place of any file, from its first bytes."""
    if not head:
        return "is empty. Copy or download it again."
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
    if _HTML.match(head):
        return (
            "is an HTML or XML page, not the file itself. Download it again, from its raw address."
        )
    return None


def describe_text_stand_in(head: bytes) -> str | None:
    """Likewise for a file that may hold any text, even none, or a vocabulary of HTML's tags."""
    could_be_text = not head or (_HTML.match(head) and not _PAGE_PROPER.search(head))
    return None if could_be_text else describe_stand_in(head)


def describe_pretrained(path: Path) -> str | None:
    """Describes the weights that `save_pretrained` writes, from their name and their neighbour."""
    is_weights = _TRANSFORMERS_WEIGHTS.fullmatch(path.name)
    return _TRANSFORMERS if is_weights and os.path.isfile(path.parent / "config.json") else None


def describe_content(path: Path, head: bytes) -> str | None:
    """Describes a file of another format, from its first bytes."""
    if reason := describe_pretrained(path) or describe_stand_in(head):
        return reason
    if head.startswith(b"PK\x03\x04"):
        if path.suffix.lower() == ".keras" or b'"keras_version"' in head:
            return _KERAS
        if b"data.pkl" in head:
            return _PYTORCH
    if head.startswith(_ARCHIVE_MAGIC) or head[257:263] in (b"ustar\0", b"ustar "):
        return ARCHIVE
    if head.startswith(b"\x89HDF"):
        return _HDF5
    if head[4:8] == b"TFL3":
        return _TFLITE
    if _ONNX_START.match(head):
        return _ONNX
    if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        if re.search(rb'"(modelTopology|weightsManifest|graph-model|layers-model)"', head):
            return _TFJS
        if b'"class_name"' in head:
            return _KERAS_JSON
    return None


def readable_format(path: Path, head: bytes) -> str | None:
    """ "keras", "tfjs" or "tflite", if the file's first bytes are of that format."""
    if head.startswith(b"\n") and not head.lstrip().startswith(b"{"):
        return None  # So starts a binary graph, whose node names can look like anything.
    return _READ.get(describe_content(path, head) or "")


def describe_name(path: Path) -> str | None:
    """Describes a file of another format, from its name."""
    if path.name == "keras_metadata.pb":
        return _KERAS_METADATA
    return _BY_SUFFIX.get(path.suffix.lower())
