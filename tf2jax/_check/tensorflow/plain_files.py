"""A model's files in a form that TensorFlow reads, where tf2jax reads more than it does."""

from __future__ import annotations

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tf2jax._formats.graph_file import saved_model_bytes
from tf2jax._formats.model_files import ModelFiles

# TensorFlow takes the path of a checkpoint for a pattern.
_PATTERN = re.compile(r"[\[*?]")


@contextlib.contextmanager
def saved_model_folder(files: ModelFiles) -> Iterator[Path]:
    folder = files.path.parent
    is_plain = (files.path.name, files.suffix) == ("saved_model.pb", ".pb")
    if is_plain and not _PATTERN.search(str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="tf2jax-") as temporary:
        (Path(temporary) / "saved_model.pb").write_bytes(saved_model_bytes(files.meta_graphs))
        for name in ("assets", "variables"):
            _link(folder / name, Path(temporary) / name)
        yield Path(temporary)


@contextlib.contextmanager
def checkpoint_prefix(prefix: Path) -> Iterator[Path]:
    if not _PATTERN.search(str(prefix)):
        yield prefix
        return
    with tempfile.TemporaryDirectory(prefix="tf2jax-") as temporary:
        for path in prefix.parent.iterdir():
            if path.name.startswith(prefix.name):
                _link(path, Path(temporary) / path.name.replace(prefix.name, "model", 1))
        yield Path(temporary) / "model"


def _link(source: Path, link: Path) -> None:
    if not source.exists():
        return
    try:
        link.symlink_to(source)
    except OSError:  # On Windows, few users may make links.
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, link)
