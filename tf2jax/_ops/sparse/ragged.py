"""Ops on ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.sparse.moving import KNOWN_STRUCTURE, as_row, take
from tf2jax._ops.strings.common import positions, splits_of
from tf2jax._values.tensors import to_device


def _lengths(nested_splits: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """The lengths of the rows at each level, over `count` values."""
    totals = [*(len(splits) - 1 for splits in nested_splits[1:]), count]
    for splits, total in zip(nested_splits, totals, strict=True):
        is_sound = splits.ndim == 1 and splits.size and splits[0] == 0 and splits[-1] == total
        expect(bool(is_sound and (np.diff(splits) >= 0).all()), "The row splits are not valid.")
    return [np.diff(splits) for splits in nested_splits]


def _coordinates(levels: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """The index of each value, and the smallest dense shape that holds them all."""
    indices = np.arange(len(levels[0]), dtype=np.int64)[:, None]
    for lengths in levels:
        places = positions(lengths)
        indices = np.column_stack([indices[places[:, 0]], places[:, 1]])
    return indices, [len(levels[0]), *(int(lengths.max(initial=0)) for lengths in levels)]


def _levels(partitions: Sequence[np.ndarray], types: Sequence[str], count: int) -> list[np.ndarray]:
    levels: list[np.ndarray] = []
    rows = None
    for partition, kind in zip(partitions, types, strict=True):
        if kind == "FIRST_DIM_SIZE":
            rows = int(partition)
            continue
        if kind == "VALUE_ROWIDS":
            expect(rows is not None and bool((np.diff(partition) >= 0).all()), "Bad value_rowids.")
            partition = np.searchsorted(partition, np.arange((rows or 0) + 1))
        else:
            expect(kind == "ROW_SPLITS", f"The partition type {kind} is not supported.")
        levels.append(partition)
        rows = int(partition[-1]) if partition.size else 0
    return _lengths(levels, count)


@op("RaggedTensorToTensor", needs_structure=True, limits=KNOWN_STRUCTURE)
def to_tensor(
    shape: Static, values: Value, default: Value, partitions: list[Static], *,
    row_partition_types: tuple[str, ...],
) -> Any:  # fmt: skip
    indices, bounds = _coordinates(_levels(partitions, row_partition_types, values.shape[0]))
    natural = [*bounds, *values.shape[1:]]
    wanted = shape.tolist() if shape.ndim else [-1] * len(natural)
    expect(len(wanted) == len(natural), f"The shape {wanted} must have {len(natural)} axes.")
    sizes = [own if size < 0 else size for size, own in zip(wanted, natural, strict=True)]
    outer, inner = sizes[: len(bounds)], sizes[len(bounds) :]
    rows, is_inside = np.full(outer, len(indices)), (indices < outer).all(1)
    rows[tuple(indices[is_inside].T)] = np.flatnonzero(is_inside)
    expect(tuple(inner) == values.shape[1:], f"The shape {wanted} does not fit the values.")
    return take([values, as_row(default, inner)], rows)


@op("RaggedTensorToSparse", needs_structure=True, limits=KNOWN_STRUCTURE)
def to_sparse(nested_splits: list[Static], values: Value) -> list[Any]:
    indices, bounds = _coordinates(_lengths(nested_splits, values.shape[0]))
    inner = values.shape[1:]
    if inner:
        within = np.indices(inner).reshape(len(inner), -1).T
        indices = np.hstack([indices.repeat(len(within), 0), np.tile(within, (len(indices), 1))])
        values = (values if isinstance(values, np.ndarray) else to_device(values)).ravel()
    return [indices, values, np.array([*bounds, *inner], np.int64)]


@op("RaggedGather", needs_structure=True, limits=KNOWN_STRUCTURE)
def gather(nested_splits: list[Static], values: Value, indices: Static) -> list[Any]:
    levels, rows = _lengths(nested_splits, values.shape[0]), indices.ravel()
    expect(bool(((rows >= 0) & (rows < len(levels[0]))).all()), "An index is out of range.")
    result = [
        np.arange(np.prod(indices.shape[:axis]) + 1) * indices.shape[axis]
        for axis in range(1, indices.ndim)
    ]
    for splits, lengths in zip(nested_splits, levels, strict=True):
        result.append(splits_of(lengths[rows]))
        places = positions(lengths[rows])
        rows = splits[rows][places[:, 0]] + places[:, 1]
    return [result, take([values], rows)]


@op(
    "RaggedRange",
    needs_structure=True,
    limits="Under `jit`, the inputs must be known at trace time.",
)
def range_(starts: Static, limits: Static, deltas: Static) -> list[np.ndarray]:
    expect(max(x.ndim for x in (starts, limits, deltas)) <= 1, "They must be scalars or vectors.")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, (starts, limits, deltas)))
    expect(bool(deltas.all()), "A delta is 0.")
    is_float = starts.dtype.kind == "f"
    counts = np.ceil((limits - starts) / deltas) if is_float else -((starts - limits) // deltas)
    counts = np.maximum(counts, 0).astype(np.int64)
    # TensorFlow adds the delta again and again, which rounds at each step.
    rows = [
        np.cumsum(np.array([start, *[delta] * count], starts.dtype), dtype=starts.dtype)[:count]
        for start, delta, count in zip(starts, deltas, counts, strict=True)
    ]
    return [splits_of(counts), np.concatenate([starts[:0], *rows])]
