"""Keeping who may read and write a file, when another takes its place."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from pathlib import Path


def copy_permissions(old: Path, new: Path) -> None:
    """The mode and the access control list; also the owner and the group, where that is allowed."""
    before = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(new, owner, group)
    written = new.stat()
    # Some mounted stores have no modes, and refuse to set one.
    try:
        shutil.copystat(old, new)
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
    except OSError:
        if new.stat().st_mode != before.st_mode:
            raise
    # A new file never runs as its owner, and what the old group could do passes to no other.
    mode = stat.S_IMODE(before.st_mode) if new.is_dir() else before.st_mode & 0o777
    if written.st_gid != before.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if mode != stat.S_IMODE(before.st_mode):
        new.chmod(mode)
