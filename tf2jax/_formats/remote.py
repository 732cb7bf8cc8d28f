"""Downloading a model through fsspec, and of its folder only what the model needs.

Empty files stand for the others, so that the search for the model works as in a local folder.
"""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tf2jax._formats import archives, files, model_search
from tf2jax._formats.model_files import read_model
from tf2jax._formats.scratch import Scratch
from tf2jax._formats.tfjs.model import shards_of
from tf2jax._optional import require
from tf2jax.errors import MissingDependencyError, ModelNotFoundError, Tf2JaxError

_URL = re.compile(r"([a-z0-9]+::)*[a-z][a-z0-9+]+://")


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def download(url: str, new_scratch: Callable[[str], Scratch]) -> Path:
    """The local twin of `url`. If that is an archive, or lies in one, it is yet to be unpacked.

    `new_scratch` is called with the address of the folder that it is to mirror.
    """
    with _explaining(url):
        fsspec = require("fsspec", f"{url} is not a local path, so reading it")
        from fsspec.implementations.local import LocalFileSystem

        # fsspec shares each file system, with its listings, for as long as the process lives.
        chain = url.split("::")
        for start in reversed(range(len(chain))):
            system, path = fsspec.core.url_to_fs("::".join(chain[start:]))
            system.invalidate_cache()
        if type(system) is LocalFileSystem:
            return Path(path)
        folder = path = path.rstrip("/")
        file = None
        if not system.isdir(path):
            file = next(filter(system.isfile, _outwards(path)), None)
            folder = posixpath.dirname(file or path)
            # It may be a checkpoint's prefix. Only this call says when access is denied.
            with contextlib.suppress(FileNotFoundError):
                system.info(path)
        name = path.removeprefix(folder).lstrip("/")
        scratch = new_scratch(url.rstrip("/").removesuffix(f"/{name}"))
        mirror, given = _Mirror(system, folder, scratch), scratch.place(name) or scratch.root
        if file is not None:
            mirror.fetch(local := scratch.place(posixpath.basename(file)) or given, {"name": file})
            if archives.is_archive(local):
                return given
        mirror.fetch_model(given)
        return given


def _outwards(path: str) -> list[str]:
    """The path, and those above it that look like the names of archives."""
    return [path, *(path[: x.end()] for x in re.finditer(r"\.(zip|tgz|tar(\.\w+)?)(?=/)", path))]


@contextlib.contextmanager
def _explaining(url: str) -> Iterator[None]:
    try:
        yield
    except Tf2JaxError:
        raise
    except ImportError as error:
        raise MissingDependencyError(
            f"{url} is not a local path. Download the model, or pip install fsspec's"
            f" package for this kind of address, such as gcsfs, s3fs or huggingface_hub."
            f" ({error})"
        ) from None
    except Exception as error:  # Each file system has errors of its own.
        raise ModelNotFoundError(f"Cannot read {url}. {type(error).__name__}: {error}") from error


class _Mirror:
    """A remote folder, whose twin is the root of `scratch`."""

    def __init__(self, system: Any, folder: str, scratch: Scratch) -> None:
        self._system, self._folder, self._scratch = system, folder, scratch
        # What fsspec says of each folder that is not listed yet, and each file that is empty yet.
        self._pending: dict[Path, dict[str, Any]] = {scratch.root: {"name": folder}}

    def fetch(self, local: Path, entry: dict[str, Any]) -> None:
        remote, size = entry["name"], entry.get("size")
        if not size or entry.get("type") != "file":  # Not every listing has the file's own size.
            size = self._system.size(remote) or 0
        self._scratch.reserve(size)
        with self._system.open(remote, "rb") as content:
            self._scratch.write(local, content, size)
        if (got := local.stat().st_size) < size:
            raise OSError(f"The download of {remote} ended after {got:,} of {size:,} bytes.")

    def fetch_model(self, given: Path) -> None:
        folder = self._scratch.root
        try:
            self._list(folder)
        except OSError:
            if given == folder:  # A file may be readable where its folder is not.
                raise
        while given == folder and (inner := model_search.inner_folder(folder)):
            given = folder = folder / inner
            self._list(folder)
        if self._fetch_other_format(given):
            return
        if (state := folder / model_search.STATE_NAME).is_file():
            self._fill(state)
        self._list(folder / "variables")
        try:
            graph, _ = model_search.find_graph(given)
        except ModelNotFoundError:
            # With a look into the folders, the error can point to the models in them.
            for name in files.names_in(folder)[: model_search.MOST_LISTED]:
                self._list(folder / name)
            graph, _ = model_search.find_graph(given)
        self._fill(graph)
        model = read_model(given)
        for path in model.checkpoint_files:
            self._fill(path)
        for path in model.companions:
            self._fill(path, follows_links=False)

    def _fetch_other_format(self, given: Path) -> bool:
        if given.is_dir() and len(names := model_search.other_formats_in(given)) == 1:
            self._fill(given / names[0])
        kind, file = model_search.find_other_format(given)
        # By name, since a web server lists no folders.
        for shard in dict.fromkeys(shards_of(file) if kind == "tfjs" else ()):
            name = shard.relative_to(self._scratch.root).as_posix()
            shard.unlink(missing_ok=True)
            self.fetch(shard, {"name": posixpath.join(self._folder, name)})
        return kind is not None

    def _list(self, folder: Path) -> None:
        if folder not in self._pending or not folder.is_dir():
            return
        remote = self._pending.pop(folder)["name"].rstrip("/")
        for entry in self._system.ls(remote, detail=True):
            path = entry["name"].rstrip("/")
            inside = folder.relative_to(self._scratch.root) / posixpath.basename(path)
            place = self._scratch.place(inside.as_posix())
            # Object stores list a folder in itself.
            if place is None or os.path.lexists(place) or path.strip("/") == remote.strip("/"):
                continue
            self._pending[place] = entry
            if entry["type"] == "directory":
                self._scratch.make_folder(place)
            else:
                self._scratch.write(place, io.BytesIO(), 0)

    def _fill(self, path: Path, follows_links: bool = True) -> None:
        """Gives a file, or all files under a folder, their content."""
        entry = self._pending.get(path, {})
        if not follows_links and (entry.get("islink") or entry.get("type") == "link"):
            # Where it leads in the end cannot be told from here.
            warnings.warn(f"{entry['name']} is a link, and was not downloaded.", stacklevel=1)
            (os.rmdir if path.is_dir() else os.unlink)(path)
        elif path.is_dir():
            self._list(path)
            for name in files.names_in(path):
                self._fill(path / name, follows_links)
        elif entry:
            path.unlink()
            self.fetch(path, self._pending.pop(path))
