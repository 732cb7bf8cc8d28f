"""Writing a forest's leaf values into a copy of its assets."""

from __future__ import annotations

import itertools
from pathlib import Path

import numpy as np

from tf2jax._api.stored_values import in_tf_dtype
from tf2jax._formats.links import LinkGuard
from tf2jax._graph.ir import StoredForest
from tf2jax._save.gathering import Values
from tf2jax._save.plan import Plan
from tf2jax._trees.sources.ydf_files import YdfFiles
from tf2jax.errors import InputError


def _write(assets: Path, links: LinkGuard, forest: StoredForest, value: np.ndarray) -> None:
    new = in_tf_dtype(forest.leaves, value, lambda: forest.values)
    if np.array_equal(new, forest.values):
        return
    folder, prefix = forest.contents.model.place
    files = YdfFiles(folder, prefix, links)
    if not files.has_numeric_leaves:
        raise InputError(
            f"{forest.leaves.key!r} has changed, but this forest stores votes or counts, and cannot"
            " hold trained values. Leave it out."
        )
    files.write_leaves(assets, new[:, 0].tolist())


def write_forests(assets: Path, links: LinkGuard, plan: Plan, values: Values) -> None:
    for key, value in itertools.islice(values, len(plan.forests)):
        _write(assets, links, plan.forests[key], value)
