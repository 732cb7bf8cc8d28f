"""Segment ops and bin counts, with padded rows or a traced number of segments."""

from __future__ import annotations

import math
import re
from typing import Any

import jax
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._ops.math.segments import SORTED_REDUCTIONS, check_rows
from tf2jax._ops.padded.common import array_of, paired, real_places
from tf2jax._ops.padded.indexing import gather
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.tensors import host_tensor, to_device

_KINDS = ("Sum", "Prod", "Max", "Min")
_OUTSIDE = "A sparse index is outside the shape."


def rows_and_ids(call: PaddedCall, data: Any, ids: Any, ignored: Any = -1) -> list[jax.Array]:
    """Both as arrays, with `ignored` as the id of each row of padding."""
    data, ids = paired(call, data, ids, len(ids.shape))
    return [data, ids.filled(ignored) if is_padded(ids) else to_device(ids)]


@takes_padded(" ".join(f"UnsortedSegment{k} Segment{k}V2" for k in _KINDS), also_makes=True)
def with_a_count(call: PaddedCall) -> Any:
    data, ids = rows_and_ids(call, *call.inputs[:2])
    (wanted,) = sizes.sizes_in(call.inputs[2])
    size, bound = call.bounded(wanted, guess=ids.size)
    if 0 not in data.shape:
        require(ids < sizes.value_of(size), "A segment id is out of range.")
    result = to_device(*call.run(data, ids, host_tensor(bound, np.int64)))
    return padded.make(result, 0, size, call.origin)


@takes_padded(
    " ".join(f"Segment{kind}" for kind in (*_KINDS, "Mean"))
    + "".join(
        f" SparseSegment{k} SparseSegment{k}WithNumSegments" for k in ("Sum", "Mean", "SqrtN")
    ),
    also_makes=True,
)
def with_sorted_ids(call: PaddedCall) -> Any:
    data, *rest = call.inputs
    if call.node.op.startswith("Sparse"):
        indices, *rest = rest
        if 0 in data.shape[1:] and not is_padded(data):  # A gather of nothing checks no index.
            is_inside = (array_of(indices) >= 0) & (array_of(indices) < data.shape[0])
            require(is_inside | ~real_places(indices), "An index is out of range.")
        node = call.node.replace(op="Gather", attrs={"validate_indices": True}, groups=None)
        inner = PaddedCall(call.ctx.at_node(node), [data, indices])
        is_plain = not any(map(is_padded, inner.inputs))
        (data,) = inner.run(data, indices) if is_plain else gather(inner)
    require(array_of(rest[0]) >= 0, "A segment id is negative.")
    data, ids = rows_and_ids(call, data, rest[0])
    require((ids[1:] >= ids[:-1]) | (ids[1:] < 0), "The segment ids are not increasing.")
    found = sizes.ranged(ids.max(initial=-1) + 1, 0, math.inf)
    wanted = sizes.sizes_in(rest[1])[0] if rest[1:] else found
    size, bound = call.bounded(wanted, guess=ids.size)
    if rest[1:]:
        require(ids < sizes.value_of(wanted), "A segment id is out of range.")

    check_rows(data, ids)
    kind = re.sub(".*Segment(?!s)|WithNumSegments", "", call.node.op)
    result = SORTED_REDUCTIONS[kind](data, ids, bound)
    return padded.make(result, 0, size, call.origin)


@takes_padded("Bincount DenseBincount", also_makes=True)
def bincount(call: PaddedCall) -> Any:
    values, count, weights = call.inputs
    (wanted,) = sizes.sizes_in(count)
    size, bound = call.bounded(wanted)
    if is_padded(values) or is_padded(weights):
        call.expect(call.node.op == "Bincount" or len(values.shape) == 1)
        if 0 in weights.shape:
            values = values.filled(bound)
        else:
            weights, values = rows_and_ids(call, weights, values, bound)
    result = to_device(*call.run(values, host_tensor(bound, count.dtype), weights))
    return padded.make(result, result.ndim - 1, size, call.origin)


@takes_padded("SparseTensorDenseMatMul")
def sparse_product(call: PaddedCall) -> Any:
    """The padding goes to one more row of the result."""
    call.only(0, 1)
    values, indices = paired(call, call.inputs[1], call.inputs[0], 1)
    shape, axis = call.static(2), int(call.node.attrs["adjoint_a"])
    call.expect(len(shape) == 2 and all(shape))
    require(~real_places(indices)[:, 0] | (array_of(indices)[:, axis] < shape[axis]), _OUTSIDE)
    spare = np.zeros(2, np.int64)
    spare[axis] = shape[axis]
    shape[axis] += 1
    indices = indices.filled(spare) if is_padded(indices) else indices
    return to_device(*call.run(indices, values, np.array(shape), call.inputs[3]))[:-1]
