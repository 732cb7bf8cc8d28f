"""Inference with a forest that `load` has read from the model's assets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, op
from tf2jax._pickles import stored
from tf2jax._trees.features import Feature
from tf2jax._trees.predictor import Predictor
from tf2jax._trees.sources.ydf import YdfModel
from tf2jax._values.forests import ForestHandle
from tf2jax._values.resources import Resource
from tf2jax.errors import InvalidArgumentError, UnsupportedError

INFERENCE_OPS = ("SimpleMLInferenceOpWithHandle", "SimpleMLInferenceLeafIndexOpWithHandle")
_LIMITS = "Only in a SavedModel given to `load`; see [Decision forests](forests.md)."
_MISSING = -1


@stored
class ForestContents(NamedTuple):
    model: YdfModel
    predictor: Predictor


def _set_columns(
    features: Sequence[Feature], items: Array, splits: Array, rows: Any
) -> list[Array]:
    """`splits` divides the items into one set for each row and feature."""
    if splits.shape != (rows * len(features) + 1,):
        raise InvalidArgumentError(
            f"The forest needs {len(features)} sets for each of {rows} rows."
        )
    place = jnp.arange(items.shape[0])
    cell = jnp.searchsorted(splits, place, side="right") - 1
    # A set is missing if its first item says so.
    counts = jnp.where(items[splits[cell]] == _MISSING, items == _MISSING, items != _MISSING)
    columns = []
    for index, feature in enumerate(features):
        known = jnp.where((items < _MISSING) | (items >= feature.size), 0, items)
        column = jnp.where(known == _MISSING, feature.size, known)
        row = jnp.where(counts & (cell % len(features) == index), cell // len(features), rows)
        empty = jnp.zeros((rows, feature.width), np.float32)
        columns.append(empty.at[row, column].set(1, mode="drop"))
    return columns


def _matrix(
    features: Sequence[Feature], dense: dict[str, Array], items: Array, splits: Array, by_row: Array
) -> Array:
    """The op has one input for each kind of feature; the forest has them in its own order."""
    by_kind = {kind: [f for f in features if f.kind == kind] for kind in (*dense, "set")}
    used = {kind: x for kind, x in dense.items() if by_kind[kind]}
    rows = next((x.shape[0] for x in used.values()), by_row.shape[0] - 1)
    for kind, x in used.items():
        if x.shape != (rows, len(by_kind[kind])):
            raise InvalidArgumentError(
                f"The forest has {len(by_kind[kind])} {kind} features for each of {rows} rows, and"
                f" is given the shape {x.shape}."
            )
    parts = [x.astype(np.float32) for x in used.values()]
    if by_kind["set"]:
        parts += _set_columns(by_kind["set"], items, splits, rows)
    places = [f.start + i for group in by_kind.values() for f in group for i in range(f.width)]
    return jnp.concatenate(parts, 1)[:, np.argsort(places)]


def _run(ctx: Context, handle: Resource, inputs: Sequence[Array], output: str) -> Array:
    if not isinstance(handle, ForestHandle):
        raise UnsupportedError(
            "The forest is not among the model's assets. Save the model, and use tf2jax.load."
        )
    model, predictor = handle.contents
    dense = dict(zip(("number", "boolean", "category"), inputs, strict=False))
    x = _matrix(model.features, dense, *inputs[len(dense) :])
    return predictor.run(ctx.read_array(handle.children["leaves"]), x, output)


@op(INFERENCE_OPS[0], limits=_LIMITS)
def predict(
    ctx: Context,
    numbers: Array,
    booleans: Array,
    categories: Array,
    items: Array,
    splits: Array,
    by_row: Array,
    handle: Resource,
    *,
    dense_output_dim: int,
) -> tuple[Array, np.ndarray]:
    result = _run(ctx, handle, (numbers, booleans, categories, items, splits, by_row), "prediction")
    if result.shape[1] != dense_output_dim:
        raise InvalidArgumentError(
            f"The forest has {result.shape[1]} outputs, and dense_output_dim is {dense_output_dim}."
        )
    assert isinstance(handle, ForestHandle)
    classes = handle.contents.model.classes
    if len(classes) > dense_output_dim:
        classes = (b"logit",)
    return result, np.array(classes or [b""] * dense_output_dim, object)


@op(INFERENCE_OPS[1], limits=_LIMITS)
def leaf_indices(
    ctx: Context,
    numbers: Array,
    booleans: Array,
    categories: Array,
    items: Array,
    splits: Array,
    by_row: Array,
    handle: Resource,
) -> Array:
    return _run(ctx, handle, (numbers, booleans, categories, items, splits, by_row), "leaves")
