"""Treelite's model as ours. Each library's module corrects what Treelite leaves out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax._optional import require
from tf2jax._trees.forest import Categories, Head, Projection, Tree, above
from tf2jax.errors import Tf2JaxError, UnsupportedError

_CATEGORICAL_NODE = 2
_LESS, _LESS_OR_EQUAL = 2, 3
_LINKS = {
    "identity": "identity",
    "identity_multiclass": "identity",
    "sigmoid": "sigmoid",
    "multiclass_ova": "sigmoid",
    "softmax": "softmax",
    "exponential": "exp",
    "logarithm_one_plus_exp": "softplus",
    "hinge": "step",
    "signed_square": "signed_square",
}


@contextlib.contextmanager
def reading(subject: str) -> Iterator[Any]:
    """Gives the module `treelite`, and turns its errors into ours."""
    treelite = require("treelite", f"Reading {subject}")
    try:
        yield treelite
    except Tf2JaxError:
        raise
    except (treelite.TreeliteError, NotImplementedError, ValueError) as error:
        reason = str(error).split("Stack trace")[0].strip()[:500]
        raise UnsupportedError(f"Treelite cannot read {subject}: {reason}") from error


def _tree(accessor: Any, width: int, group: int) -> Tree:
    def field(name: str) -> np.ndarray:
        return np.array(accessor.get_field(name))

    left, comparison = field("cleft"), field("cmp")
    is_categorical, is_leaf = field("node_type") == _CATEGORICAL_NODE, left < 0
    if not np.isin(comparison[~is_leaf & ~is_categorical], (_LESS, _LESS_OR_EQUAL)).all():
        raise UnsupportedError("A node compares with neither < nor <=.")
    threshold = field("threshold").astype(np.float64)
    values = field("leaf_value")[:, None]
    if len(vectors := field("leaf_vector")):
        values = np.zeros((len(left), width), vectors.dtype)
        values[is_leaf] = vectors[
            field("leaf_vector_begin")[is_leaf, None].astype(int) + np.arange(width)
        ]
    special: dict[int, Categories | Projection] = {}
    if is_categorical.any():
        listed, go_right = field("category_list").astype(float), field("category_list_right_child")
        starts, stops = field("category_list_begin"), field("category_list_end")
        for node in np.flatnonzero(is_categorical).tolist():
            special[node] = Categories(listed[starts[node] : stops[node]], bool(go_right[node]))
    return Tree(
        left,
        field("cright"),
        field("split_index"),
        np.where(comparison == _LESS, threshold, above(threshold)),
        field("default_left") == 0,
        np.zeros(len(left), bool),
        values,
        np.arange(len(left)),
        special,
        group,
    )


def trees_of(model: Any) -> list[Tree]:
    header = model.get_header_accessor()
    width = int(np.prod(header.get_field("leaf_vector_shape")))
    groups = np.maximum(header.get_field("target_id"), 0) + np.maximum(
        header.get_field("class_id"), 0
    )
    return [_tree(model.get_tree_accessor(i), width, int(group)) for i, group in enumerate(groups)]


def head_of(model: Any) -> Head:
    header = model.get_header_accessor()
    if (link := header.get_field("postprocessor")) not in _LINKS:
        raise UnsupportedError(f"The link function {link!r} is not supported.")
    return Head(
        np.array(header.get_field("base_scores")),
        is_mean=bool(header.get_field("average_tree_output")[0]),
        link=_LINKS[link],
        link_scale=float(header.get_field("sigmoid_alpha")[0]) if _LINKS[link] == "sigmoid" else 1,
    )
