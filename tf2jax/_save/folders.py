"""The files of a new SavedModel: which are written, and which are copied."""

from __future__ import annotations

import shutil
from pathlib import Path

from tf2jax._formats.checkpoint import layout, open_checkpoint
from tf2jax._formats.files import names_in, open_file
from tf2jax._formats.graph_file import saved_model_bytes
from tf2jax._formats.model_files import COMPANIONS, ModelFiles
from tf2jax._formats.model_search import SAVED_MODEL_NAMES
from tf2jax._save import forests, weights
from tf2jax._save.gathering import Values
from tf2jax._save.plan import Plan
from tf2jax.errors import InputError, UnsupportedError

_MODEL_PARTS = (*SAVED_MODEL_NAMES, *COMPANIONS, "variables", "fingerprint.pb")


def _copy(source: Path, target: Path) -> None:
    """Contents only: in a download cache, files are read-only links."""
    if source.is_dir():
        target.mkdir()
        for name in names_in(source):
            _copy(source / name, target / name)
    else:
        with open_file(source) as old, target.open("wb") as new:
            shutil.copyfileobj(old, new)


def _write_graphs(folder: Path, files: ModelFiles, is_edited: bool) -> None:
    suffix = None if is_edited else files.suffix
    if suffix in (None, ".cpb"):
        # Chunks stay only where they must, because TensorFlow's Python cannot read them.
        try:
            (folder / "saved_model.pb").write_bytes(saved_model_bytes(files.meta_graphs))
            return
        except UnsupportedError:
            if suffix is None:
                raise
    _copy(files.path, folder / f"saved_model{suffix}")


def write_folder(
    folder: Path, files: ModelFiles, plan: Plan, values: Values, is_edited: bool
) -> None:
    folder.mkdir()
    _write_graphs(folder, files, is_edited)
    for source in files.companions:
        if folder.is_relative_to(source.resolve()):
            raise InputError(f"The new model cannot lie inside {source}, which it copies.")
        _copy(source, folder / source.name)
    forests.write_forests(folder / "assets", plan, values)
    if files.checkpoint and (plan.tensors or layout.has_files(files.checkpoint)):
        with open_checkpoint(files.checkpoint) as checkpoint:
            weights.write_checkpoint(checkpoint, folder / "variables" / "variables", plan, values)
    else:
        (folder / "variables").mkdir()


def keep_other_files(old: Path, new: Path) -> None:
    """Overwriting a model does not delete what else its folder holds."""
    for entry in old.iterdir() if old.is_dir() else ():
        if entry.name not in _MODEL_PARTS:
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, new / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, new / entry.name, follow_symlinks=False)
