"""Arithmetic on the values of sparse and ragged tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import as_int32
from tf2jax._ops.sparse.moving import KNOWN_STRUCTURE, check_sparse, in_order
from tf2jax._ops.strings.common import scalar
from tf2jax._values.checks import require
from tf2jax._values.tensors import known, to_device
from tf2jax.errors import DynamicShapeError


def _with_dense(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def rule(indices: Array, values: Array, shape: Static, dense: Array) -> Array:
        sizes = shape.tolist()
        expect(np.broadcast_shapes(sizes, dense.shape) == tuple(sizes), "The shapes do not fit.")
        require((indices >= 0) & (indices < shape), f"An index is outside of {sizes}.")
        places = indices[:, len(sizes) - dense.ndim :] * (np.array(dense.shape, np.int32) > 1)
        return combine(values, jnp.broadcast_to(dense[tuple(places.T)], values.shape))

    return rule


op("SparseDenseCwiseAdd", needs_structure=True)(_with_dense(lax.add))
op("SparseDenseCwiseMul", needs_structure=True)(_with_dense(lax.mul))
op("SparseDenseCwiseDiv", needs_structure=True)(_with_dense(lax.div))


def _groups(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and which of them each row is."""
    if not indices.size:
        return indices[:1], np.zeros(len(indices), np.int32)
    distinct, groups = np.unique(indices, axis=0, return_inverse=True)
    return distinct, groups.ravel().astype(np.int32)


def _reduction(combine: Callable[..., Array], is_sparse: bool) -> Callable[..., Any]:
    def rule(
        indices: Static, values: Array, shape: Static, axes: Static, *, keep_dims: bool
    ) -> Any:
        check_sparse(indices, values, shape)
        rank = len(shape)
        expect(bool(((axes >= -rank) & (axes < rank)).all()), f"{axes} are not all axes.")
        is_kept = ~np.isin(np.arange(rank), axes % max(rank, 1))
        shown = is_kept | keep_dims
        places, groups = _groups((indices * is_kept)[:, shown])
        totals, sizes = combine(values, groups, len(places)), np.where(is_kept, shape, 1)[shown]
        if is_sparse:
            return [places, totals, sizes]
        flat = (
            np.ravel_multi_index(tuple(places.T), sizes)
            if places.size
            else np.zeros(len(places), int)
        )
        return jnp.zeros(math.prod(sizes), values.dtype).at[flat].set(totals).reshape(sizes)

    return rule


for _name, _combine in (("Sum", jax.ops.segment_sum), ("Max", jax.ops.segment_max)):
    op(f"SparseReduce{_name}", needs_structure=True, limits=KNOWN_STRUCTURE)(
        _reduction(_combine, False)
    )
    op(f"SparseReduce{_name}Sparse", needs_structure=True, limits=KNOWN_STRUCTURE)(
        _reduction(_combine, True)
    )


@op("SparseSoftmax", needs_structure=True, limits=KNOWN_STRUCTURE)
def softmax(indices: Static, values: Array, shape: Static) -> Array:
    check_sparse(indices, values, shape)
    expect(len(shape) >= 2, "The tensor must have at least two axes.")
    order = in_order(indices)
    (rows, groups), values = _groups(indices[order, :-1]), values[order]
    largest = jax.ops.segment_max(lax.stop_gradient(values), groups, len(rows))
    weights = jnp.exp(values - largest[groups])
    return weights / jax.ops.segment_sum(weights, groups, len(rows))[groups]


@op(
    "SparseAdd",
    needs_structure=True,
    limits=f"{KNOWN_STRUCTURE} So must the values, if the threshold is positive.",
)
def add(
    a_indices: Static, a: Value, a_shape: Static, b_indices: Static, b: Value, b_shape: Static,
    threshold: Static,
) -> list[Any]:  # fmt: skip
    check_sparse(a_indices, a, a_shape)
    check_sparse(b_indices, b, b_shape)
    expect(np.array_equal(a_shape, b_shape), f"The shapes {a_shape} and {b_shape} differ.")
    for indices in (a_indices, b_indices):
        expect(np.array_equal(_groups(indices)[0], indices), "The indices are not in order.")
    places, groups = _groups(np.concatenate([a_indices, b_indices]))
    sums = jax.ops.segment_sum(jnp.concatenate([to_device(a), to_device(b)]), groups, len(places))
    if scalar(threshold, "thresh") <= 0:
        return [places, sums, a_shape]
    if (elements := known(sums)) is None:
        raise DynamicShapeError("Which sums pass the threshold depends on traced values.")
    kept = np.flatnonzero((np.bincount(groups) == 1) | (np.abs(elements) >= threshold))
    return [places[kept], sums[kept], a_shape]


def _counts(
    rows: Any, count: Any, values: Array, size: np.ndarray, weights: Array, is_binary: bool
) -> Array:
    bins = scalar(size, "size")
    expect(bins >= 0, "size must not be negative.")
    expect(weights.size == 0 or weights.shape == values.shape, "The weights do not fit the values.")
    require(values >= 0, "A value is negative.")
    empty = jnp.zeros((count, bins), weights.dtype).at[rows, as_int32(values)]
    if is_binary:
        return empty.set(1, mode="drop", wrap_negative_indices=False)
    return empty.add(weights if weights.size else 1, mode="drop", wrap_negative_indices=False)


@op("SparseBincount", needs_structure=True)
def sparse_bincount(
    indices: Array,
    values: Array,
    shape: Static,
    size: Static,
    weights: Array,
    *,
    binary_output: bool,
) -> Array:
    expect(shape.shape in ((1,), (2,)), "The tensor must have one or two axes.")
    if len(shape) == 1:
        return _counts(0, 1, values, size, weights, binary_output)[0]
    require((indices[:, 0] >= 0) & (indices[:, 0] < shape[0]), f"A row is outside of {shape}.")
    return _counts(indices[:, 0], int(shape[0]), values, size, weights, binary_output)


@op("RaggedBincount", needs_structure=True)
def ragged_bincount(
    splits: Array, values: Array, size: Static, weights: Array, *, binary_output: bool
) -> Array:
    expect(splits.ndim == 1 and splits.size > 0, "The row splits must be a vector.")
    require((splits[0] == 0) & (splits[-1] == values.size), "The row splits do not fit the values.")
    rows = jnp.searchsorted(splits, jnp.arange(values.size), side="right") - 1
    return _counts(rows, len(splits) - 1, values.ravel(), size, weights.ravel(), binary_output)
