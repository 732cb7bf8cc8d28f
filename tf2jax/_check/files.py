"""Writing a file so that a failure leaves what was there."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from tf2jax._formats.links import real
from tf2jax._formats.model_files import read_model
from tf2jax._formats.model_search import find_other_format
from tf2jax._formats.permissions import copy_permissions
from tf2jax._formats.tfjs.model import shards_of
from tf2jax.errors import InputError, Tf2JaxError

Name = str | os.PathLike[str]


def check_writable(path: Name) -> None:
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder.")
    if not target.absolute().parent.is_dir():
        raise InputError(f"Cannot write {target}: it lies in a folder that does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {target}: it is read-only.")


def check_outputs(outputs: Iterable[Name | None], model: Name, inputs: Iterable[Name] = ()) -> None:
    """Refuses, before the work begins, to write over the model, an input or another output."""
    written: set[Path] = set()
    for output in outputs:
        if output is None:
            continue
        check_writable(output)
        if os.path.exists(output) and not os.path.isfile(output):
            continue
        if (target := real(Path(output))) in written:
            raise InputError(f"Cannot write {output} twice. Give each file a name of its own.")
        written.add(target)
    if existing := list(filter(os.path.isfile, written)):
        for source in filter(os.path.isfile, (*inputs, *_files_of(model))):
            if any(os.path.samefile(source, target) for target in existing):
                raise InputError(f"Cannot write over {source}, which is read. Choose another name.")


def _files_of(model: Name) -> Iterator[Path]:
    path = Path(os.path.expanduser(model))
    yield from (path, *path.parents)  # One of these may be an archive.
    with contextlib.suppress(Tf2JaxError):
        kind, file = find_other_format(path.absolute())
        yield from (file, *(shards_of(file) if kind == "tfjs" else ()))
        files = read_model(path)
        yield from (files.path, *files.checkpoint_files, *files.companions)
        yield from (file for folder in files.companions for file in folder.rglob("*"))


@contextlib.contextmanager
def replacing(path: Name, follows_link: bool = True) -> Iterator[Path]:
    """A file to write, which takes the place and the permissions of `path` once it is whole.

    Only a link that the user has named is to be followed.
    """
    target = Path(path)
    if follows_link or not target.is_symlink():
        check_writable(path)
        if target.exists() and not target.is_file():
            # A pipe or a device must stay what it is.
            yield target
            return
        target = real(target)
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    draft.touch(0o600 if target.is_file() else 0o666, exist_ok=False)
    try:
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        if target.is_file():
            copy_permissions(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
