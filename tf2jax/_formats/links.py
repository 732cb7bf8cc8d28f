"""Telling the links that lead to a model's own files from those that lead to unrelated ones.

A graph or a checkpoint must parse, so a link to one is always followed. An asset can be any file:
a link in its place could hand a private file to the model, or to whoever gets a saved copy.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tf2jax.errors import ModelFormatError

_DIGEST = re.compile(r"[0-9a-f]{30}")


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def _first_target(path: Path) -> Path:
    """Where a link points, which may be another link."""
    target = path.parent / os.readlink(path) if os.path.islink(path) else path
    return real(target.parent) / target.name


class LinkGuard:
    """Decides which paths under a model's folder lead to files of that model."""

    def __init__(self, graph: Path, others: Iterable[Path] = (), own: str = "") -> None:
        """`graph` and `others` are the files whose links are always followed.

        Where the graph shares its folder with unrelated files, `own` names the model's subfolder.
        """
        self._graph, self._own = graph, real(graph.parent) / own
        self._folder, self._real_graph = real(graph.parent), real(graph)
        self._is_all_links = all(self._is_link(path) for path in (graph, *others))

    def allows(self, path: Path) -> bool:
        if not self._is_link(path):
            return True
        target, name = real(path), path.relative_to(self._graph.parent)
        # A hidden folder, such as .git, is no part of the model.
        if self._own in target.parents and f"{os.sep}." not in str(target)[len(str(self._own)) :]:
            return True
        # The folder mirrors another, as `cp -s`, Bazel and Kubernetes make it.
        return target == self._real_graph.parent / name or self._is_in_store(path, target)

    def checked(self, path: Path) -> Path:
        if not self.allows(path):
            raise ModelFormatError(
                f"{path} is reached through a link, and leads to {real(path)}, outside of the"
                " model. If it belongs to the model, put a copy in place of the link."
            )
        return path

    def _is_link(self, path: Path) -> bool:
        """Whether it is one, or lies in a linked folder."""
        return real(path) != self._folder / path.relative_to(self._graph.parent)

    def _is_in_store(self, path: Path, target: Path) -> bool:
        """Whether this file and all others are links into one store, such as a download cache."""
        store = _first_target(self._graph).parent
        while not _first_target(path).is_relative_to(store) and store != store.parent:
            store = store.parent
        if not self._is_all_links or self._folder.is_relative_to(store) or os.path.isdir(target):
            return False
        # git-annex and DVC spread files over subfolders, under names that nobody could guess.
        has_digests = all(_DIGEST.search(file.name) for file in (target, self._real_graph))
        return has_digests or target.parent == self._real_graph.parent
