"""Ops whose result has a shape that depends on the values of an input."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Static, op
from tf2jax._ops.arrays.arguments import as_axis, expect
from tf2jax._ops.arrays.gather import take_slices

_MOST_SLOTS_PER_ID = 64


def _take_rows(x: Array, rows: np.ndarray) -> Array:
    return take_slices(x, jnp.asarray(rows[:, None], np.int32))


def _as_rows(data: Array, indices: np.ndarray) -> Array:
    expect(
        data.shape[: indices.ndim] == indices.shape,
        f"The data's shape {data.shape} must start with the indices' shape {indices.shape}.",
    )
    return data.reshape(indices.size, *data.shape[indices.ndim :])


@op(
    "DynamicStitch",
    "ParallelDynamicStitch",
    moves_data=True,
    dynamic_size=True,
    limits=PADDED_UNDER_JIT,
)
def dynamic_stitch(indices: list[Static], data: list[Array]) -> Array:
    rows = lax.concatenate([_as_rows(*pair) for pair in zip(data, indices, strict=True)], 0)
    targets = np.concatenate([part.ravel() for part in indices]).astype(np.int64)
    expect(np.all(targets >= 0), "The indices must not be negative.")
    # A row that nothing writes reads the zeros that follow the data.
    sources = np.full(targets.max(initial=-1) + 1, -1)
    np.maximum.at(sources, targets, np.arange(len(targets)))
    if np.any(sources < 0):
        rows = jnp.pad(rows, [(0, 1), *[(0, 0)] * (rows.ndim - 1)])
    return _take_rows(rows, sources % max(len(rows), 1))


@op("DynamicPartition", moves_data=True, dynamic_size=True, limits=PADDED_UNDER_JIT)
def dynamic_partition(data: Array, partitions: Static, *, num_partitions: int) -> list[Array]:
    rows = _as_rows(data, partitions)
    is_inside = (partitions >= 0) & (partitions < num_partitions)
    expect(is_inside.all(), f"A partition is not in [0, {num_partitions}).")
    return [_take_rows(rows, np.flatnonzero(partitions == i)) for i in range(num_partitions)]


@op("Where", dynamic_size=True, limits=PADDED_UNDER_JIT)
def where(condition: Static) -> np.ndarray:
    return np.array(np.nonzero(condition != 0)).T if condition.ndim else np.argwhere(condition != 0)


def _comparable(x: np.ndarray) -> np.ndarray:
    """Floats as NumPy's own, whose sorting knows NaN."""
    return x.astype(np.float32) if x.dtype.kind == "V" else x


@op(
    "UniqueWithCounts",
    "UniqueWithCountsV2",
    compares=True,
    dynamic_size=True,
    limits=PADDED_UNDER_JIT,
)
def unique_with_counts(x: Static, axis: Static | None = None) -> list[np.ndarray]:
    is_flat = axis is None or axis.size == 0
    expect(x.ndim == 1 or not is_flat, f"The input must be a vector, not of shape {x.shape}.")
    position = 0 if is_flat else as_axis(axis, x.ndim)
    slices = np.moveaxis(_comparable(x), position, 0)
    if x.ndim > 1:
        # Equal slices have equal codes. A NaN gets a code of its own.
        codes = np.unique(slices.ravel(), return_inverse=True, equal_nan=False)[1]
        codes = np.pad(codes.reshape(len(slices), math.prod(slices.shape[1:])), [(0, 0), (0, 1)])
        slices = np.unique(codes, return_inverse=True, axis=0)[1].ravel()
    _, firsts, inverse, counts = np.unique(slices, True, True, True, equal_nan=False)
    order = np.argsort(firsts)
    return [x.take(firsts[order], position), np.argsort(order)[inverse], counts[order]]


@op("Unique", "UniqueV2", compares=True, dynamic_size=True, limits=PADDED_UNDER_JIT)
def unique(x: Static, axis: Static | None = None) -> list[np.ndarray]:
    if axis is not None or x.ndim != 1 or x.dtype.kind != "i" or not x.size:
        return unique_with_counts(x, axis)[:2]
    # Ids mostly lie close together, and then a table finds the first of each without sorting.
    low, places = x.min().item(), np.arange(len(x))
    if (span := x.max().item() - low + 1) > _MOST_SLOTS_PER_ID * len(x):
        return unique_with_counts(x)[:2]
    table, slots = np.empty(span, np.intp), x - low
    table[slots] = len(x)
    np.minimum.at(table, slots, places)
    is_first = (firsts := table[slots]) == places
    return [x[is_first], (is_first.cumsum() - 1)[firsts]]


@op("ListDiff", compares=True, dynamic_size=True, limits=PADDED_UNDER_JIT)
def list_diff(x: Static, y: Static) -> list[np.ndarray]:
    expect(x.ndim == y.ndim == 1, f"The inputs must be vectors, not {x.shape} and {y.shape}.")
    kept = np.flatnonzero(~np.isin(_comparable(x), _comparable(y)))
    return [x[kept], kept]
