"""A temporary folder that takes files under names which someone else chose."""

from __future__ import annotations

import contextlib
import errno
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tf2jax._formats import files
from tf2jax._formats.budgets import Budget
from tf2jax.errors import LimitError, ModelFormatError

_MOST_NESTED = 64
_PIECE_SIZE = 1 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Scratch:
    """Holds only plain files and folders, so no name in it can lead outside."""

    def __init__(self, root: Path, source: str) -> None:
        """`source` is the archive or the address that the files come from."""
        self.root, self.source = root, source
        self._bytes, self._members = map(Budget, ("max_archive_bytes", "max_archive_members"))
        root.mkdir()

    def refusal(self, name: str, reason: str) -> ModelFormatError:
        return ModelFormatError(f"{self.source} holds {name[:200]!r}, which {reason}.")

    def place(self, name: str) -> Path | None:
        """Where a member belongs; None for what macOS adds to an archive."""
        parts = files.parts_inside(name)
        if parts is None:
            raise self.refusal(name, "lies outside of it")
        if len(parts) > _MOST_NESTED:
            raise self.refusal(name, f"lies more than {_MOST_NESTED} folders deep")
        return None if any(map(files.is_litter, parts)) else self.root.joinpath(*parts)

    def make_folder(self, path: Path) -> None:
        with self._creating(path):
            if not path.is_dir():
                self.make_folder(path.parent)
                self.count_member()
                path.mkdir()

    def count_member(self) -> None:
        self._members.spend(1, "{} holds at least {} files and folders.", self.source)

    def reserve(self, size: int) -> None:
        """Announces bytes that will be written, so that too many are refused beforehand."""
        self._bytes.spend(size, "{} holds at least {} bytes.", self.source)
        if size > shutil.disk_usage(self.root).free:
            raise self._no_room(f"It needs {size:,} more bytes")

    def write(self, path: Path, content: IO[bytes], reserved: int) -> None:
        self.make_folder(path.parent)
        self.count_member()
        with self._creating(path):
            file = path.open("xb", buffering=0)
        with file:
            while piece := content.read(_PIECE_SIZE):
                if (excess := len(piece) - reserved) > 0:
                    self.reserve(excess)
                reserved = max(-excess, 0)
                with self._creating(path):
                    while piece:
                        piece = piece[file.write(piece) :]

    @contextlib.contextmanager
    def _creating(self, path: Path) -> Iterator[None]:
        name = path.relative_to(self.root).as_posix()
        try:
            yield
        except (FileExistsError, IsADirectoryError):
            raise self.refusal(name, "is there twice") from None
        except UnicodeError:
            raise self.refusal(name, "is not a valid name here") from None
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise self._no_room(str(error.strerror)) from None
            raise self.refusal(name, f"cannot be written: {error.strerror}") from None

    def _no_room(self, reason: str) -> LimitError:
        return LimitError(
            f"{self.source} does not fit in the folder for temporary files. {reason}. Set TMPDIR"
            " to a folder with more room."
        )
