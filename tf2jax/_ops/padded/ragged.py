"""Ops on ragged tensors whose indices are traced.

Some come in two halves, so that the host can work on the indices, and the core on the values.
"""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, is_padded, makes_padded, takes_padded
from tf2jax._eval.registry import Array, Static, host_op, op
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.segments import SORTED_REDUCTIONS, count_of_sorted, rows_of
from tf2jax._ops.padded.common import array_of, dims_of
from tf2jax._ops.padded.segments import rows_and_ids
from tf2jax._ops.sparse import ragged
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import to_device

SEGMENT_IDS, SEGMENTS = f"{INTERNAL_PREFIX}SegmentIds", f"{INTERNAL_PREFIX}Segments"
DENSE_ROWS, TAKE_ROWS = f"{INTERNAL_PREFIX}DenseRows", f"{INTERNAL_PREFIX}TakeRows"
_BAD_COUNT = "The row splits do not fit the values."


@host_op(SEGMENT_IDS)
def segment_ids(ids: Static) -> list[Any]:
    count = count_of_sorted(ids)
    expect(count < 2**31, f"The segment id {count - 1} is too large.")
    return [ids, count]


@op(SEGMENTS)
def segments(data: Array, ids: Array, count: Static, *, kind: str) -> Array:
    expect(data.shape[:1] == ids.shape, "Each row must have one segment id.")
    return SORTED_REDUCTIONS[kind](data, ids, count.item())


@takes_padded(SEGMENTS)
def padded_segments(call: PaddedCall) -> Any:
    return call.run(*rows_and_ids(call, *call.inputs[:2]), call.inputs[2])


@host_op(DENSE_ROWS)
def dense_rows(
    shape: Static, *partitions: Static, row_partition_types: tuple[str, ...]
) -> list[Any]:
    """Also the number of values, and the sizes that each must have."""
    is_split = row_partition_types[-1] == "ROW_SPLITS" and partitions[-1].size
    count = partitions[-1][-1] if is_split else partitions[-1].size
    levels = ragged.levels_of(partitions, row_partition_types, count)
    rank = len(levels) + 1
    wanted = shape.tolist() if shape.ndim else [-1] * rank
    expect(len(wanted) >= rank, f"The shape {wanted} must have at least {rank} axes.")
    return [ragged.dense_rows(levels, wanted[:rank]), count, np.array(wanted[rank:], np.int32)]


@op(TAKE_ROWS)
def take_rows(values: Array, default: Array, rows: Array, count: Array, inner: Static) -> Array:
    shape = values.shape[1:]
    wanted = inner.tolist() or shape
    is_fitting = len(wanted) == len(shape) and all(
        size < 0 or size == own for size, own in zip(wanted, shape, strict=True)
    )
    expect(is_fitting, f"The sizes {wanted} do not fit the values.")
    require(count == len(values), _BAD_COUNT)
    is_there = (rows >= 0).reshape(rows.shape + (1,) * len(shape))
    return jnp.where(is_there, rows_of(values, rows), jnp.broadcast_to(default, shape))


@takes_padded(TAKE_ROWS)
def take_padded_rows(call: PaddedCall) -> Any:
    call.only(0, 2)
    values, default, rows, count, inner = call.inputs
    call.expect(not is_padded(values) or values.axis == 0)
    require(count == sizes.value_of(dims_of(values)[0]), _BAD_COUNT)
    places = rows.filled(-1) if is_padded(rows) else rows
    (result,) = call.run(array_of(values), default, places, np.array(values.shape[0]), inner)
    return rows.like(result) if is_padded(rows) else result


def _splits(call: PaddedCall, count: Any) -> Array:
    """Of a RaggedTensorToTensor with one ragged axis and a known number of rows."""
    kinds, last = call.node.attrs["row_partition_types"], call.inputs[-1]
    if kinds == (b"ROW_SPLITS",):
        call.expect(not is_padded(last) and len(last.shape) == 1 and last.shape[0] != 0)
        splits = to_device(last)
    else:
        call.expect(kinds == (b"FIRST_DIM_SIZE", b"VALUE_ROWIDS"))
        rows = call.static(3)
        ids = last.filled(rows) if is_padded(last) else to_device(last)
        require(ids[1:] >= ids[:-1], "Bad value_rowids.")
        splits = jnp.searchsorted(ids, jnp.arange(rows + 1))
    require((splits[0] == 0) & (splits[-1] == count) & (jnp.diff(splits) >= 0).all(), _BAD_COUNT)
    return splits


@takes_padded("RaggedTensorToTensor", also_makes=True)
def to_tensor(call: PaddedCall) -> Any:
    shape, values, default = call.inputs[:3]
    call.expect(values.dtype != STRING and (not is_padded(values) or values.axis == 0))
    splits = _splits(call, sizes.value_of(dims_of(values)[0]))
    rows, width, *inner = sizes.sizes_in(shape) if shape.shape else [-1, -1]
    call.expect(all(map(is_number, [rows, *inner])) and (shape.shape or call.static(0) == -1))
    starts, ends = (
        padded.resized(x, 0, len(x) if rows == -1 else rows) for x in (splits[:-1], splits[1:])
    )
    longest = sizes.ranged((splits[1:] - splits[:-1]).max(initial=0), 0, math.inf)
    # A mask has mostly made such values, of a dense tensor with as many rows.
    guess = -(-values.bound // max(len(splits) - 1, 1)) if is_padded(values) else None
    size, bound = call.bounded(longest if width == -1 else width, guess)
    places = starts[:, None] + jnp.arange(bound)
    places = jnp.where(places < ends[:, None], places, -1)
    array, count = array_of(values), jnp.asarray(values.shape[0])
    result = take_rows(array, to_device(default), places, count, np.array(inner, np.int32))
    return padded.make(result, 1, size, call.origin)


@makes_padded("RaggedRange")
def range_(call: PaddedCall) -> list[Any]:
    given = list(map(to_device, call.inputs))
    call.expect(given[0].dtype.kind == "i" and max(x.ndim for x in given) <= 1)
    starts, limits, deltas = jnp.broadcast_arrays(*map(jnp.atleast_1d, given))
    require(deltas != 0, "A delta is 0.")
    counts = jnp.maximum(-((starts - limits) // deltas), 0)
    splits = jnp.cumulative_sum(counts, include_initial=True)
    size, bound = call.bounded(sizes.ranged(splits[-1], 0, math.inf))
    rows = jnp.searchsorted(splits, places := jnp.arange(bound, dtype=splits.dtype), "right") - 1
    values = rows_of(starts, rows) + (places - splits[rows]) * rows_of(deltas, rows)
    return [splits.astype(call.node.attrs["Tsplits"]), padded.make(values, 0, size, call.origin)]
