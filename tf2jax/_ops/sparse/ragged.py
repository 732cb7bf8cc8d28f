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

_BAD_SPLITS = "The row splits are not valid."
_TRACED_PARTITIONS = (
    "Under `jit`, traced row splits serve one ragged axis, whose size must be given or else bounded"
    " by `max_dynamic_size`."
)


def _lengths(nested_splits: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """The lengths of the rows at each level, over `count` values."""
    totals, levels = [*(len(splits) - 1 for splits in nested_splits[1:]), count], []
    for splits, total in zip(nested_splits, totals, strict=True):
        is_sound = splits.ndim == 1 and splits.size and splits[0] == 0 and splits[-1] == total
        expect(is_sound, _BAD_SPLITS)
        levels.append(splits[1:] - splits[:-1])
        expect(levels[-1].min(initial=0) == 0, _BAD_SPLITS)
    return levels


def _coordinates(levels: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """The index of each value, and the smallest dense shape that holds them all."""
    indices = positions(levels[0])
    for lengths in levels[1:]:
        places = positions(lengths)
        indices = np.column_stack([indices[places[:, 0]], places[:, 1]])
    return indices, [len(levels[0]), *(int(lengths.max(initial=0)) for lengths in levels)]


def levels_of(
    partitions: Sequence[np.ndarray], types: Sequence[str], count: int
) -> list[np.ndarray]:
    levels: list[np.ndarray] = []
    rows = None
    for partition, kind in zip(partitions, types, strict=True):
        if kind == "FIRST_DIM_SIZE":
            rows = int(partition)
            continue
        if kind == "VALUE_ROWIDS":
            expect(
                rows is not None and (partition[1:] >= partition[:-1]).all(), "Bad value_rowids."
            )
            partition = partition.searchsorted(np.arange((rows or 0) + 1))
        else:
            expect(kind == "ROW_SPLITS", f"The partition type {kind} is not supported.")
        levels.append(partition)
        rows = int(partition[-1]) if partition.size else 0
    return _lengths(levels, count)


def dense_rows(levels: Sequence[np.ndarray], wanted: Sequence[int]) -> np.ndarray:
    """For each place of the dense tensor, the row of its value, or -1. A size of -1 fits all."""
    rows = np.arange(len(levels[0]) if wanted[0] < 0 else wanted[0])
    rows[len(levels[0]) :] = -1
    for lengths, size in zip(levels, wanted[1:], strict=True):
        places = np.arange(lengths.max(initial=0) if size < 0 else size)
        # Row -1 starts and ends after the last value.
        splits = splits_of(lengths)
        starts, ends = splits[rows][..., None], splits[rows + (rows >= 0)][..., None]
        rows = starts + places
        rows[rows >= ends] = -1
    return rows


@op("RaggedTensorToTensor", needs_structure=True, limits=_TRACED_PARTITIONS)
def to_tensor(
    shape: Static, values: Value, default: Value, partitions: list[Static], *,
    row_partition_types: tuple[str, ...],
) -> Any:  # fmt: skip
    levels = levels_of(partitions, row_partition_types, values.shape[0])
    count, inner = len(levels) + 1, values.shape[1:]
    wanted = shape.tolist() if shape.ndim else [-1] * (count + len(inner))
    expect(
        len(wanted) == count + len(inner),
        f"The shape {wanted} must have {count + len(inner)} axes.",
    )
    is_fitting = all(size < 0 or size == n for size, n in zip(wanted[count:], inner, strict=True))
    expect(is_fitting, f"The shape {wanted} does not fit the values.")
    return take([values, as_row(default, inner)], dense_rows(levels, wanted[:count]))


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
    limits="Under `jit`, traced inputs must be integers, and need `max_dynamic_size`.",
)
def range_(starts: Static, limits: Static, deltas: Static) -> list[np.ndarray]:
    expect(max(x.ndim for x in (starts, limits, deltas)) <= 1, "They must be scalars or vectors.")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, (starts, limits, deltas)))
    expect(bool(deltas.all()), "A delta is 0.")
    is_float = starts.dtype.kind == "f"
    counts = np.ceil((limits - starts) / deltas) if is_float else -((starts - limits) // deltas)
    counts = np.maximum(counts, 0).astype(np.int64)
    if not is_float:
        rows, places = positions(counts).T
        return [splits_of(counts), starts[rows] + places * deltas[rows]]
    # TensorFlow adds the delta again and again, which rounds at each step.
    sums = [
        np.cumsum(np.array([start, *[delta] * count], starts.dtype), dtype=starts.dtype)[:count]
        for start, delta, count in zip(starts, deltas, counts, strict=True)
    ]
    return [splits_of(counts), np.concatenate([starts[:0], *sums])]
