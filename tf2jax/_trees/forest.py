"""The one representation of a forest, whichever library made it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tf2jax._pickles import stored
from tf2jax.errors import ModelFormatError, UnsupportedError

# As a threshold: no number goes right.
NEVER = np.nan


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Categories:
    """The listed values of a node's feature go one way, and all other numbers the other."""

    listed: np.ndarray
    listed_go_right: bool


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Projection:
    """A float32 weighted sum that a node compares in place of one feature."""

    features: Sequence[int]
    weights: Sequence[float]
    # What stands for each feature where it is missing.
    fills: Sequence[float]


@stored
@dataclasses.dataclass(eq=False)
class Tree:
    """Arrays with an entry for each node. Node 0 is the root, and a leaf's children are -1.

    A row goes right if its feature is at least the threshold.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_goes_right: np.ndarray
    # Whether the forest's `missing_range` counts as missing at this node, as NaN always does.
    has_missing_range: np.ndarray
    values: np.ndarray
    # The library's own number for each leaf.
    leaf_id: np.ndarray
    special: dict[int, Categories | Projection]
    # The output to which it adds, if its leaves are not as wide as the output.
    group: int = 0


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Reading:
    """How a library looks at its inputs."""

    features: int
    # It compares float64 inputs as they are, where others round them to float32 first.
    is_float64: bool = False
    # How a number with a fraction becomes a category.
    rounding: Literal["none", "floor", "trunc"] = "none"
    missing_range: tuple[float, float] = (0.0, 0.0)


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """From the sum of the leaves to a prediction."""

    base: np.ndarray
    is_mean: bool = False
    link: str = "identity"
    link_scale: float = 1.0
    # A classifier with one output gives the probabilities of both classes.
    is_classifier: bool = False
    # The outputs are classes, so that even a single one has its axis.
    has_class_axis: bool = False


def above(threshold: np.ndarray) -> np.ndarray:
    """The threshold for which `>=` means `> threshold`."""
    with np.errstate(over="ignore"):
        return np.where(threshold == np.inf, NEVER, np.nextafter(threshold, np.inf))


@stored
class Forest:
    """All trees in flat arrays, level by level, so that a right child follows its sibling.

    The roots come first, sorted by group. A leaf is its own left child.
    """

    def __init__(self, trees: Sequence[Tree], reading: Reading, head: Head) -> None:
        if not trees:
            raise UnsupportedError("The model has no trees.")
        self.reading, self.head, self.trees = reading, head, len(trees)
        groups = np.array([tree.group for tree in trees])
        self.groups = len(head.base) // trees[0].values.shape[1]
        if (
            groups.min() < 0
            or np.bincount(groups).tolist() != [len(trees) / self.groups] * self.groups
        ):
            raise ModelFormatError("The model's outputs do not have equal numbers of trees.")
        # The library's index of the tree at each root.
        self.tree_order = np.argsort(groups, kind="stable")

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        sizes = [len(tree.left) for tree in trees]
        starts, owner = np.cumsum([0, *sizes]), np.repeat(np.arange(len(trees)), sizes)
        is_leaf = joined("left") < 0
        children = np.stack([joined("left"), joined("right")], 1) + starts[owner, None]
        levels = _levels(starts[self.tree_order], children, is_leaf)
        old = np.concatenate(levels)
        new = np.full(starts[-1], -1)
        new[old] = np.arange(len(old))

        self.depth = len(levels) - 1
        self.is_leaf = is_leaf[old]
        self.left = new[np.where(self.is_leaf, old, children[old, 0])]
        self.root = np.argsort(self.tree_order)[owner[old]]
        self.feature = joined("feature")[old]
        self.threshold = joined("threshold")[old].astype(np.float64)
        self.missing_goes_right = joined("missing_goes_right")[old].astype(bool)
        self.has_missing_range = joined("has_missing_range")[old].astype(bool)
        self.special: Mapping[int, Categories | Projection] = {
            int(new[start + node]): condition
            for tree, start in zip(trees, starts, strict=False)
            for node, condition in tree.special.items()
            if new[start + node] >= 0
        }
        tested = self.feature[~self.is_leaf]
        if ((tested < 0) | (tested >= reading.features)).any():
            raise ModelFormatError(f"A node tests none of the {reading.features} features.")

        # Users store these rows, so their order is fixed: by tree, then by the library's number.
        leaves, ids = old[self.is_leaf], joined("leaf_id")
        leaves = leaves[np.lexsort((ids[leaves], owner[leaves]))]
        self.leaf_values, self.leaf_ids = joined("values")[leaves], ids[leaves].astype(np.int32)
        self.leaf_row = np.zeros(len(old), np.int32)
        self.leaf_row[new[leaves]] = np.arange(len(leaves))

    @functools.cached_property
    def most_leaves(self) -> int:
        return int(np.bincount(self.root[self.is_leaf]).max())


def _levels(roots: np.ndarray, children: np.ndarray, is_leaf: np.ndarray) -> list[np.ndarray]:
    levels, count = [roots], len(roots)
    while len(level := children[levels[-1][~is_leaf[levels[-1]]]].ravel()):
        count += len(level)
        if count > len(is_leaf) or level.min() < 0 or level.max() >= len(is_leaf):
            raise ModelFormatError("The model's nodes do not form trees.")
        levels.append(level)
    return levels
