"""Access to a model's files, with errors that name them."""

from __future__ import annotations

import contextlib
import io
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tf2jax._formats import foreign
from tf2jax.errors import ModelFormatError, ModelNotFoundError, Tf2JaxError

_WINDOW = 8 << 20


class _UnreadableError(ModelNotFoundError, PermissionError):
    """The user may not read a file of the model."""


def not_found(path: Path) -> ModelNotFoundError:
    if os.path.islink(path):
        return ModelNotFoundError(f"{path} is a link to {os.readlink(path)}, which is missing.")
    return ModelNotFoundError(f"{path} does not exist.")


def names_in(folder: Path) -> list[str]:
    """The sorted names in a folder, without litter; none if there is no such folder."""
    with _explaining(folder):
        names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if not is_litter(name))


def is_litter(name: str) -> bool:
    """Whether macOS put it there: it adds a "._x" for each file x, in archives and on drives."""
    return name.startswith("._") or name in ("__MACOSX", ".DS_Store")


def parts_inside(name: str) -> list[str] | None:
    """The parts of a relative name that a model supplies; None if it could leave its folder.

    The answer is the same on every system, so it heeds Windows's drives and separators.
    """
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    is_rooted = name.startswith(("/", "\\")) or any(part[1:2] == ":" for part in parts)
    return None if is_rooted or ".." in parts or "\0" in name else parts


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except Tf2JaxError:
        raise
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise not_found(path) from None
    except OSError as error:
        kind = _UnreadableError if isinstance(error, PermissionError) else ModelNotFoundError
        raise kind(f"{path} cannot be read: {error.strerror}.") from None


def open_file(path: Path) -> io.BufferedReader:
    with _explaining(path):
        # A pipe or a device, perhaps behind a link, could be read for ever.
        if not stat.S_ISREG(mode := os.stat(path).st_mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
            raise ModelFormatError(f"{path} is {kind}, but should be a file.")
        return open(path, "rb")


def read_head(path: Path) -> bytes:
    """As much of a file as it takes to tell its format."""
    with open_file(path) as file:
        return file.read(foreign.HEAD_SIZE)


def read_file(path: Path) -> bytes:
    """A whole file, unless it is what a failed download left in its place."""
    with open_file(path) as file:
        data = file.read()
    if stand_in := foreign.describe_text_stand_in(data[: foreign.HEAD_SIZE]):
        raise ModelFormatError(f"{path} {stand_in}")
    return data


class MappedFile:
    """An open file from which ranges are copied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = open_file(path)

    def close(self) -> None:
        self._file.close()

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def damaged(self, symptom: str) -> ModelFormatError:
        """The error for wrong content. It tells a failed download from a damaged file."""
        self._file.seek(0)
        stand_in = foreign.describe_stand_in(self._file.read(foreign.HEAD_SIZE))
        return ModelFormatError(f"{self.path} {stand_in or symptom}")

    def require(self, offset: int, size: int) -> None:
        """Checks that the file holds a range. Touching a mapping past the end would crash."""
        if offset < 0 or size < 0 or offset + size > self.size():
            raise self.damaged(
                f"is truncated or damaged: it has {self.size()} bytes, "
                f"but should hold {size} bytes at offset {offset}."
            )

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        self._file.seek(offset)
        return self._file.read(size)

    def chunks(self, offset: int, size: int) -> Iterator[bytes]:
        self.require(offset, size)
        for done in range(0, size, _WINDOW):
            yield self.read(offset + done, min(_WINDOW, size - done))

    def array(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A view of the file, from which only what is indexed gets read."""
        size = math.prod(shape) * dtype.itemsize
        self.require(offset, size)
        try:
            content = np.asarray(np.memmap(self._file, np.uint8, "r", offset, (size,)))
        except OSError:
            content = np.frombuffer(self.read(offset, size), np.uint8)
        return content.view(dtype).reshape(shape)

    def copy(self, offset: int, out: np.ndarray) -> None:
        """Fills the byte vector `out` with what starts at `offset`."""
        self.require(offset, len(out))
        self._file.seek(offset)
        # Not through a mapping, which would crash if the file shrank meanwhile.
        if self._file.readinto(out.data) != len(out):
            raise self.damaged("was truncated while it was being read.")


class OpenFiles:
    """Opens files on demand and keeps a few open; a checkpoint can have thousands of shards."""

    _LIMIT = 16

    def __init__(self) -> None:
        self._files: dict[Path, MappedFile] = {}

    def get(self, path: Path) -> MappedFile:
        if path not in self._files:
            if len(self._files) == self._LIMIT:
                self._files.pop(next(iter(self._files))).close()
            self._files[path] = MappedFile(path)
        return self._files[path]

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
