"""Joining, repeating, padding and reversing along an axis whose size is traced."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._ops.padded.common import array_of, dims_of, rows_at
from tf2jax._values import padded, sizes, symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import UNKNOWN, is_number
from tf2jax._values.tensors import host_tensor, to_device


def _sum(a: Any, b: Any) -> Any:
    if (total := symbolic_ints.add(a, b)) is not UNKNOWN:
        return total
    limits = sizes.RANGE_RULES["add"](sizes.range_of(a), sizes.range_of(b))
    return sizes.ranged(sizes.value_of(a) + sizes.value_of(b), *limits)


@takes_padded("Concat ConcatV2")
def concat(call: PaddedCall) -> Any:
    count = len(call.inputs)
    where, parts = (0, range(1, count)) if call.node.op == "Concat" else (-1, range(count - 1))
    (axis,) = call.axes(where, len(call.first.shape))
    if axis != call.first.axis:
        return call.row_by_row(dict.fromkeys(parts, call.first.axis))
    tensors = [call.inputs[position] for position in parts]
    call.expect(all(x.axis == axis for x in tensors if is_padded(x)))
    arrays, size = list(map(array_of, tensors)), 0
    # Each part overwrites the padding of the one before it.
    result = jnp.zeros_like(jnp.concatenate(arrays, axis))
    for tensor, array in zip(tensors, arrays, strict=True):
        result = lax.dynamic_update_slice_in_dim(result, array, sizes.value_of(size), axis)
        size = _sum(size, dims_of(tensor)[axis])
    return padded.make(result, axis, size, call.origin)


def _dynamic_axis(call: PaddedCall, per_axis: list[list[Any]]) -> int:
    """The one axis on which the first input is padded, or for which an argument is traced."""
    call.only(0)
    axes = {axis for axis, given in enumerate(per_axis) if not all(map(is_number, given))}
    axes |= {call.first.axis} if is_padded(call.inputs[0]) else set()
    call.expect(len(axes) == 1 and len(per_axis) == len(call.inputs[0].shape))
    return axes.pop()


@takes_padded("Tile", also_makes=True)
def tile(call: PaddedCall) -> Any:
    x, multiples = call.inputs[0], sizes.sizes_in(call.inputs[1])
    axis = _dynamic_axis(call, [[n] for n in multiples])
    own, (times, most) = dims_of(x)[axis], call.bounded(multiples[axis])
    multiples[axis] = 1
    array = to_device(*call.run(array_of(x), host_tensor(multiples, np.int64)))
    bound = x.shape[axis] * most
    if (size := symbolic_ints.multiply(own, times)) is UNKNOWN:
        size = sizes.ranged(sizes.value_of(own) * sizes.value_of(times), 0, bound)
    if times != 1:
        array = rows_at(array, axis, jnp.arange(bound) % jnp.maximum(sizes.value_of(own), 1))
    return padded.make(array, axis, size, call.origin)


@takes_padded("Pad PadV2", also_makes=True)
def pad(call: PaddedCall) -> Any:
    x, flat, rest = call.inputs[0], sizes.sizes_in(call.inputs[1]), call.inputs[2:]
    widths = [flat[i : i + 2] for i in range(0, len(flat), 2)]
    axis = _dynamic_axis(call, widths)
    (before, after), widths[axis] = widths[axis], [0, 0]
    start, own = sizes.value_of(before), dims_of(x)[axis]
    require((start >= 0) & (sizes.value_of(after) >= 0), "A padding is negative.")
    array = to_device(*call.run(array_of(x), host_tensor(widths, np.int64), *rest))
    wanted = _sum(_sum(own, after), before)
    size, bound = call.bounded(wanted)
    positions = jnp.arange(bound) - start
    is_own = (positions >= 0) & (positions < sizes.value_of(own))
    is_own = is_own.reshape(-1, *[1] * (array.ndim - axis - 1))
    filler = to_device(rest[0]) if rest else jnp.zeros((), array.dtype)
    result = jnp.where(is_own, rows_at(array, axis, positions), filler)
    return padded.make(result, axis, size, call.origin)


@takes_padded("ReverseV2")
def reverse(call: PaddedCall) -> Any:
    call.only(0)
    x = call.first
    array = to_device(*call.run(x.harmless(), call.inputs[1]))
    if x.axis in call.axes(1, len(x.shape)):
        array = rows_at(array, x.axis, jnp.arange(x.bound) + (x.bound - x.length))
    return x.like(array)
