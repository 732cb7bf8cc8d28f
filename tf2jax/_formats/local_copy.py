"""From what a user calls a model, an archive or an address included, to local files."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tf2jax import _config, _limits
from tf2jax._formats import archives, model_search, remote
from tf2jax._formats.scratch import Scratch
from tf2jax.errors import InputTypeError, ModelNotFoundError, Tf2JaxError


class LocalCopy:
    """`path` is the model on this machine: the user's own files, or temporary ones."""

    path: Path

    def __init__(self) -> None:
        self._temporary: Path | None = None
        self._user_names: dict[Path, str] = {}

    def is_temporary(self, path: bytes) -> bool:
        return self._temporary is not None and path.startswith(os.fsencode(self._temporary))

    def as_named_by_user(self, text: str) -> str:
        for root, name in reversed(self._user_names.items()):
            text = text.replace(str(root), name)
        return text

    def keep_for(self, owner: object) -> None:
        """Leaves the temporary files until `owner` is collected, or the program ends."""
        if self._temporary is not None:
            weakref.finalize(owner, _remove, self._temporary, os.getpid())
            self._temporary = None

    def _fetch(self, name: str) -> None:
        if remote.is_url(name):
            self.path = remote.download(name, functools.partial(self._scratch, "downloaded"))
        else:
            # Links stay unresolved: in download caches, a file's siblings lie beside the link.
            self.path = Path(os.path.expanduser(name)).absolute()
        existing = next(filter(os.path.exists, (self.path, *self.path.parents)), self.path)
        if archives.is_archive(existing):
            scratch = self._scratch("unpacked", str(existing))
            archives.unpack(existing, scratch)
            inner = scratch.place(self.path.relative_to(existing).as_posix())
            self.path = model_search.without_wrapping(inner or scratch.root)

    def _scratch(self, role: str, source: str) -> Scratch:
        self._temporary = self._temporary or Path(tempfile.mkdtemp(prefix="tf2jax-"))
        self._user_names[self._temporary / role] = source
        return Scratch(self._temporary / role, source)

    def _close(self) -> None:
        if self._temporary is not None:
            _remove(self._temporary, os.getpid())


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:  # A forked child must leave its parent's files.
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def local_copy(
    path: str | os.PathLike[str], options: Mapping[str, Any] | None = None
) -> Iterator[LocalCopy]:
    """Temporary files end with the block, and our errors in it name them as the user would.

    The limits among `options` hold for the whole block.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(
            f"Expected the path of a model, but got a {type(path).__name__}. "
            "Pass a live TensorFlow object to tf2jax.convert instead."
        )
    if not (name := os.fsdecode(path)):
        raise ModelNotFoundError("The path of the model is empty.")
    copy = LocalCopy()
    limits = {key: value for key, value in (options or {}).items() if key in _limits.DEFAULTS}
    try:
        with _config.overridden(limits):
            copy._fetch(name)
            yield copy
    except Tf2JaxError as error:
        error.args = tuple(copy.as_named_by_user(x) if type(x) is str else x for x in error.args)
        raise
    finally:
        copy._close()
