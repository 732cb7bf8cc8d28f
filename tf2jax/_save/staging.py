"""Making a file or folder appear whole, or not at all."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tf2jax._save.overwriting import inherit
from tf2jax.errors import SaveError, TargetExistsError, Tf2JaxError

_CURRENT_DIRECTORY, _EXCHANGE = -100, 2


def _exchange(a: Path, b: Path) -> bool:
    """Swap two paths in one step, where the system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    libc, first, second = ctypes.CDLL(None), os.fsencode(a), os.fsencode(b)
    if hasattr(libc, "renameat2"):
        here = _CURRENT_DIRECTORY
        return bool(libc.renameat2(here, first, here, second, _EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, _EXCHANGE) == 0


def _flush(path: Path) -> None:
    if path.is_symlink() or not (path.is_file() or (path.is_dir() and os.name != "nt")):
        return
    with contextlib.suppress(PermissionError):  # A kept file may be someone else's.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _flush_all(path: Path) -> None:
    for written in (*path.rglob("*"), path):
        _flush(written)


def _remove(folder: Path) -> None:
    """Only folders are made writable for it: a file may be a hard link to one that is kept."""
    for inner, _, _ in os.walk(folder):
        with contextlib.suppress(OSError):
            os.chmod(inner, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def refuse_existing(target: Path) -> None:
    is_empty_folder = target.is_dir() and not any(target.iterdir())
    if os.path.lexists(target) and not is_empty_folder:
        raise TargetExistsError(f"{target} exists. Pass overwrite=True to replace it.")


def _publish(staged: Path, target: Path, overwrite: bool) -> None:
    if not overwrite:
        refuse_existing(target)
    if not (staged.is_dir() and target.is_dir()):
        staged.replace(target)
    elif not overwrite:
        target.rmdir()
        staged.rename(target)
    elif not _exchange(staged, target):
        # Outside the staging folder, so that it outlives a failure between the two steps.
        aside = staged.parent.with_name(f"{staged.parent.name}.previous")
        target.rename(aside)
        try:
            staged.rename(target)
        except BaseException:
            aside.rename(target)
            raise
        _remove(aside)


@contextlib.contextmanager
def staged(target: Path, overwrite: bool) -> Iterator[Path]:
    """A path beside `target`. What is written there takes the target's place afterwards."""
    folder = None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(".partial", f".{target.name[:100]}.", target.parent))
        path = folder / "model"
        yield path
        _flush_all(path)
        # After the slow steps, so that what others have put there meanwhile is kept too.
        if target.exists():
            inherit(target, path)
            _flush_all(path)
        _publish(path, target, overwrite)
        with contextlib.suppress(OSError):  # The model is in place; not every folder can be synced.
            _flush(target.parent)
    except OSError as error:
        if isinstance(error, Tf2JaxError):
            raise
        failure = SaveError(f"Could not write {target}, which is as it was. {error}")
        failure.errno = error.errno
        raise failure from error
    finally:
        if folder is not None:
            _remove(folder)
