"""The names of a checkpoint's files. Nothing here treats a path as a pattern."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tf2jax._formats import files

# A V1 state file writes question marks for the number of the shard.
_ENDING = re.compile(r"(?<=.)(\.index|(\.data)?-([0-9]{5}|\?{5})-of-[0-9]{5})\Z")
_V1_SHARD = re.compile(r"-[0-9]{5}-of-([0-9]{5})")


def with_ending(prefix: Path, ending: str) -> Path:
    return prefix.parent / (prefix.name + ending)


def index_path(prefix: Path) -> Path:
    return with_ending(prefix, ".index")


def data_path(prefix: Path, shard: int, count: int) -> Path:
    return with_ending(prefix, f".data-{shard:05d}-of-{count:05d}")


def v1_shard_path(prefix: Path, shard: int, count: int) -> Path:
    return with_ending(prefix, f"-{shard:05d}-of-{count:05d}")


def v1_shard_counts(prefix: Path) -> list[int]:
    """The different shard counts in the names of a prefix's V1 shards."""
    matches = (_V1_SHARD.fullmatch(ending) for ending in _endings(prefix))
    return sorted({int(match[1]) for match in matches if match} - {0})


def prefix_of(path: Path) -> Path:
    """The prefix of an index or shard. Any other path is its own prefix."""
    return path.parent / _ENDING.sub("", path.name)


def files_of(prefix: Path) -> list[Path]:
    """The files of the checkpoint that are there."""
    paths = (with_ending(prefix, ending) for ending in _endings(prefix) if ending)
    return [prefix] * os.path.isfile(prefix) + [path for path in paths if prefix_of(path) == prefix]


def has_files(prefix: Path) -> bool:
    return bool(files_of(prefix))


def _endings(prefix: Path) -> list[str]:
    names = files.names_in(prefix.parent)
    return [name.removeprefix(prefix.name) for name in names if name.startswith(prefix.name)]
