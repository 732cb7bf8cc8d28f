"""The files of a new SavedModel: which are written, and which are copied."""

from __future__ import annotations

import contextlib
import os
import shutil
import warnings
from pathlib import Path

from tf2jax._formats.checkpoint import open_checkpoint
from tf2jax._formats.files import names_in, open_file
from tf2jax._formats.graph_file import saved_model_bytes
from tf2jax._formats.links import real
from tf2jax._formats.model_files import ModelFiles
from tf2jax._save import forests, weights
from tf2jax._save.gathering import Values
from tf2jax._save.plan import Plan
from tf2jax._sources.saved_model.meta_graph import listing
from tf2jax._sources.saved_model.model import named_assets
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError


def _copy_file(source: Path, target: Path) -> None:
    """Contents only: in a download cache, files are read-only links."""
    with open_file(source) as old, target.open("xb") as new:
        shutil.copyfileobj(old, new)


def _copy_once(source: Path, target: Path, copies: dict[Path, Path]) -> None:
    """Many links to one file become hard links to one copy, so that they cannot fill the disk."""
    if (first := copies.setdefault(real(source), target)) != target:
        with contextlib.suppress(OSError):
            return os.link(first, target)
    _copy_file(source, target)


def _copy_companions(files: ModelFiles, folder: Path) -> None:
    """A link to a folder is followed only at the top, or on the way to an asset of the graph."""
    assets = set(map(files.links.checked, named_assets(files)))
    on_the_way = assets.union(*(asset.parents for asset in assets))
    pending, left_out = files.companions, []
    copies: dict[Path, Path] = {}
    while pending:
        source = pending.pop()
        name, is_allowed = source.relative_to(files.path.parent), files.links.allows(source)
        may_enter = is_allowed and (len(name.parts) == 1 or not source.is_symlink())
        if os.path.isdir(source) and (may_enter or source in on_the_way):
            if folder.is_relative_to(real(source)):
                raise InputError(f"The new model cannot lie inside {source}, which it copies.")
            (folder / name).mkdir()
            pending += [source / inner for inner in names_in(source)]
        elif source in assets or (is_allowed and os.path.isfile(source)):
            _copy_once(source, folder / name, copies)
        elif assets.isdisjoint(source.parents):
            left_out.append(name.as_posix())
        else:
            raise ModelFormatError(
                f"{source} is part of an asset, but leads to no file of the model. Put a copy in"
                " place of the link."
            )
    if left_out:
        warnings.warn(
            f"{listing(sorted(left_out))} were not copied: the graph does not use them, and they"
            " lead to no file of the model.",
            stacklevel=7,
        )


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
    _copy_file(files.path, folder / f"saved_model{suffix}")


def write_folder(
    folder: Path, files: ModelFiles, plan: Plan, values: Values, is_edited: bool
) -> None:
    folder.mkdir()
    _write_graphs(folder, files, is_edited)
    _copy_companions(files, folder)
    forests.write_forests(folder / "assets", files.links, plan, values)
    if files.checkpoint and (plan.tensors or files.checkpoint_files):
        with open_checkpoint(files.checkpoint) as checkpoint:
            weights.write_checkpoint(checkpoint, folder / "variables" / "variables", plan, values)
    else:
        (folder / "variables").mkdir()
