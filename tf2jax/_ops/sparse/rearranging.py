"""Ops that give the values of sparse tensors new places."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.sparse.moving import KNOWN_STRUCTURE, as_row, check_sparse, in_order, take
from tf2jax._ops.strings.common import scalar


@op("SparseReshape", needs_structure=True, limits=KNOWN_STRUCTURE)
def reshape(indices: Static, shape: Static, new_shape: Static) -> list[np.ndarray]:
    old, new = shape.tolist(), new_shape.tolist()
    expect(indices.shape[1:] == (len(old),), f"Indices of shape {indices.shape} do not fit {old}.")
    expect(new.count(-1) <= 1 and min(new, default=0) >= -1, f"{new} is not a shape.")
    if -1 in new:
        expect(0 not in new, f"The open size in {new} could be anything.")
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    expect(math.prod(old) == math.prod(new), f"{old} cannot be reshaped to {new_shape.tolist()}.")
    if old == new:
        return [indices, shape]
    flat, moved = np.zeros(len(indices), np.int64), np.empty((len(indices), len(new)), np.int64)
    for axis, size in enumerate(old):
        flat = flat * size + indices[:, axis]
    for axis, size in reversed(list(enumerate(new))):
        flat, moved[:, axis] = np.divmod(flat, max(size, 1)) if axis else (flat, flat)
    return [moved, np.array(new, np.int64)]


@op("SparseReorder", needs_structure=True, limits=KNOWN_STRUCTURE)
def reorder(indices: Static, values: Value, shape: Static) -> list[Any]:
    check_sparse(indices, values, shape)
    order = in_order(indices)
    return [indices[order], take([values], order)]


@op("SparseFillEmptyRows", needs_structure=True, limits=KNOWN_STRUCTURE)
def fill_empty_rows(indices: Static, values: Value, shape: Static, default: Value) -> list[Any]:
    expect(shape.ndim == 1 and shape.size > 0, "The shape must be a vector that is not empty.")
    expect(indices.shape == (*values.shape, len(shape)), "The indices do not fit the values.")
    rows = indices[:, 0]
    is_inside = not rows.size or 0 <= rows.min() <= rows.max() < shape[0]
    expect(is_inside, f"A row is outside of {shape.tolist()}.")
    is_empty = np.bincount(rows, minlength=shape[0]) == 0
    is_sorted, count = (rows[1:] >= rows[:-1]).all(), len(rows)
    (empty,) = is_empty.nonzero()
    if is_sorted and not empty.size:
        return [indices, values, is_empty, np.arange(count)]
    # Each value moves on by one place for each empty row before it.
    ranks = np.arange(count) if is_sorted else np.argsort(np.argsort(rows, stable=True))
    places = ranks + is_empty.cumsum()[rows]
    sources = np.full(count + len(empty), count)
    sources[places] = np.arange(count)
    filled = np.concatenate([indices, np.zeros((1, len(shape)), indices.dtype)]).take(sources, 0)
    filled[sources == count, 0] = empty
    return [filled, take([values, as_row(default, ())], sources), is_empty, places]


@op("SparseConcat", needs_structure=True, limits=KNOWN_STRUCTURE)
def concat(
    indices: list[Static], values: list[Value], shapes: list[Static], *, concat_dim: int
) -> list[Any]:
    for parts in zip(indices, values, shapes, strict=True):
        check_sparse(*parts)
    rank = len(shapes[0])
    expect(-rank <= concat_dim < rank, f"There is no axis {concat_dim}.")
    is_joined = np.arange(rank) == concat_dim % rank
    expect(all((shape == shapes[0])[~is_joined].all() for shape in shapes), "The shapes differ.")
    ends = np.cumsum(shapes, 0)
    starts = (ends - shapes) * is_joined
    joined = np.concatenate([own + start for own, start in zip(indices, starts, strict=True)])
    order = in_order(joined)
    return [joined[order], take(values, order), np.where(is_joined, ends[-1], shapes[0])]


@op("SparseSlice", needs_structure=True, limits=KNOWN_STRUCTURE)
def slice_(indices: Static, values: Value, shape: Static, start: Static, size: Static) -> Any:
    check_sparse(indices, values, shape)
    expect(start.shape == size.shape == shape.shape, "start and size need one entry for each axis.")
    expect(bool((start >= 0).all() and (size >= 0).all()), "start and size must not be negative.")
    size = np.clip(shape - start, 0, size)
    kept = np.flatnonzero(((indices >= start) & (indices < start + size)).all(1))
    return [indices[kept] - start, take([values], kept), size]


@op("SparseSplit", needs_structure=True, limits=KNOWN_STRUCTURE)
def split(axis: Static, indices: Static, values: Value, shape: Static, *, num_split: int) -> Any:
    along = scalar(axis, "split_dim")
    expect(-len(shape) <= along < len(shape), f"There is no axis {along}.")
    expect(1 <= num_split <= shape[along], f"{shape} cannot be split in {num_split} there.")
    parts, start = [], np.zeros_like(shape)
    for index in range(num_split):
        size = shape.copy()
        size[along] = shape[along] // num_split + (index < shape[along] % num_split)
        parts.append(slice_(indices, values, shape, start.copy(), size))
        start[along] += size[along]
    return list(zip(*parts, strict=True))
