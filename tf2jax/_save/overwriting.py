"""What a new model inherits from the one that it replaces: other files, and permissions."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from tf2jax._formats.checkpoint import layout
from tf2jax._formats.model_files import read_model
from tf2jax._formats.model_search import SAVED_MODEL_NAMES
from tf2jax._formats.permissions import copy_permissions
from tf2jax._sources.saved_model.model import named_assets
from tf2jax.errors import TargetExistsError, Tf2JaxError

# These describe one graph, and would be wrong beside another.
_DESCRIPTIONS = (
    "fingerprint.pb",
    "keras_metadata.pb",
    "tfhub_module.pb",
    "debug/saved_model_debug_info.pb",
)


def inherit(old: Path, new: Path) -> None:
    """Completes `new`, a file or a SavedModel, before it takes the place of `old`."""
    if not old.is_dir():
        return copy_permissions(old, new)
    core = [old / name for name in SAVED_MODEL_NAMES]
    core += layout.files_of(old / "variables" / "variables")
    # A file that replaces none, such as a shard with another name, is as private as any of these.
    strictest = min(filter(os.path.isfile, core), key=_access_of_others, default=None)
    for file in filter(Path.is_file, new.rglob("*")):
        before = old / file.relative_to(new)
        if source := before if os.path.isfile(before) else strictest:
            copy_permissions(source, file)

    replaced = {*core, *(old / name for name in _DESCRIPTIONS)}
    with contextlib.suppress(Tf2JaxError):  # The assets of a damaged model are kept.
        replaced |= named_assets(read_model(old)) - {old / "assets"}
    _keep_other_files(old, new, replaced)
    for folder, _, _ in os.walk(new, topdown=False):
        if os.path.isdir(before := old / Path(folder).relative_to(new)):
            copy_permissions(before, Path(folder))


def _access_of_others(path: Path) -> int:
    return (path.stat().st_mode & 0o077).bit_count()


def _keep_other_files(old: Path, new: Path, replaced: set[Path]) -> None:
    pending = list(old.iterdir())
    while pending:
        entry = pending.pop()
        name = entry.relative_to(old)
        twin, is_link = new / name, entry.is_symlink()
        if os.path.ismount(entry):
            raise TargetExistsError(f"{old} is not replaced, because {entry} is a mount point.")
        if entry in replaced:
            continue
        if twin.exists() and not is_link and twin.is_dir() != entry.is_dir():
            raise TargetExistsError(f"{entry} is in the way of the new model's {name}. Move it.")
        if entry.is_dir() and not is_link:
            twin.mkdir(exist_ok=True)
            pending += entry.iterdir()
        elif not twin.exists():
            _keep(entry, twin)
        elif name.parts[0] == "assets.extra":
            # No graph reads these, and the original still has its own.
            (shutil.rmtree if twin.is_dir() else os.unlink)(twin)
            _keep(entry, twin)


def _keep(entry: Path, twin: Path) -> None:
    """A hard link takes no room, and goes on being the file that a logger has open."""
    if entry.is_symlink():
        return twin.symlink_to(os.readlink(entry))
    try:
        os.link(entry, twin)
    except OSError:
        shutil.copy2(entry, twin)
        copy_permissions(entry, twin)
