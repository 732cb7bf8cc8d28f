"""Reading, changing and using shapes in which one size is traced."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.padded_calls import PaddedCall, is_padded, makes_padded, takes_padded
from tf2jax._ops.arrays.arguments import expect, is_negative, replaced
from tf2jax._ops.math.sequences import fixed_distance
from tf2jax._ops.padded.common import bounded_shape, dims_of
from tf2jax._values import padded, sizes, symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.precision import kind_of
from tf2jax._values.symbolic_ints import Linear, is_number
from tf2jax._values.tensors import Symbolic, host_tensor, is_host, known, to_device

_MAX_EXPONENT = 8


@takes_padded("Shape ShapeN")
def shape(call: PaddedCall) -> list[Any]:
    dtype = call.node.attrs["out_type"]
    return [sizes.as_tensor(dims_of(x), (len(x.shape),), dtype) for x in call.inputs]


def _others(x: Any, axis: int) -> Any:
    return math.prod(n for i, n in enumerate(x.shape) if i != axis)


@takes_padded("Size")
def size_(call: PaddedCall) -> Any:
    total = symbolic_ints.multiply(call.first.size, _others(call.first, call.first.axis))
    call.expect(total is not symbolic_ints.UNKNOWN)
    return sizes.as_tensor([total], (), call.node.attrs["out_type"])


def _divided(size: Linear, divisor: int, bound: Any) -> Linear:
    if size.scale % divisor == 0 and size.offset % divisor == 0:
        return Linear(size.symbol, size.scale // divisor, size.offset // divisor)
    require(sizes.value_of(size) % divisor == 0, "The elements do not fill the new shape.")
    return sizes.ranged(sizes.value_of(size) // divisor, 0, bound)


def _regrouped(x: padded.PaddedTensor, shape: list[Any], axis: int, length: Any) -> jax.Array:
    """The real elements of `x`, in order, in an array whose `axis` has `length` real rows."""
    outer, new_outer = math.prod(x.shape[: x.axis]), math.prod(shape[:axis])
    rows = x.harmless().reshape(outer, math.prod(x.shape[x.axis :]))
    width, new_width = rows.shape[1], math.prod(shape[axis:])
    if outer == new_outer:
        return padded.resized(rows, 1, new_width).reshape(shape)
    used = jnp.maximum(x.length * math.prod(x.shape[x.axis + 1 :]), 1)
    places = jnp.arange(new_outer)[:, None] * (length * math.prod(shape[axis + 1 :]))
    places = places + jnp.arange(new_width)
    return rows.ravel().take(places // used * width + places % used, mode="clip").reshape(shape)


@takes_padded("Reshape", also_makes=True)
def reshape(call: PaddedCall) -> Any:
    call.only(0)
    x, dims = call.inputs[0], sizes.sizes_in(call.inputs[1])
    negatives = list(filter(is_negative, dims))
    expect(negatives in ([], [-1]), f"Only one size may be negative, and only -1, not {negatives}.")
    open_axes = [axis for axis, n in enumerate(dims) if not is_number(n) or n == -1]
    if is_padded(x) and len(open_axes) == 2:
        # One of two open sizes follows from the other if that is a multiple of the input's.
        given = next((dims[axis] for axis in open_axes if not is_number(dims[axis])), None)
        call.expect(-1 in dims and isinstance(given, Linear) and given.symbol == x.size.symbol)
        assert given is not None
        total = symbolic_ints.multiply(x.size, _others(x, x.axis))
        rest = symbolic_ints.multiply(given, math.prod(n for n in dims if is_number(n) and n != -1))
        call.expect(isinstance(total, Linear) and isinstance(rest, Linear))
        call.expect(symbolic_ints.multiply(rest, total.scale // rest.scale) == total)
        open_axes.remove(dims.index(-1))
        dims[dims.index(-1)] = total.scale // rest.scale
    call.expect(len(open_axes) <= 1)
    fixed = math.prod(n for axis, n in enumerate(dims) if axis not in open_axes)
    call.expect(fixed != 0)
    if not is_padded(x):
        (result,) = call.run(x, host_tensor([n if is_number(n) else -1 for n in dims], np.int64))
        for axis in open_axes:
            wanted = sizes.value_of(dims[axis])
            require((wanted == -1) | (wanted == result.shape[axis]), "The sizes differ.")
        return result
    others = _others(x, x.axis)
    call.expect(isinstance(others, int) and isinstance(fixed, int) and others)
    if not open_axes:
        require(fixed % others == 0, "The elements do not fill the new shape.")
        return call.fixed(x, fixed // others).reshape(dims)
    (axis,), bound = open_axes, x.bound * others // fixed
    size = _divided(symbolic_ints.multiply(x.size, others), fixed, bound)
    if dims[axis] not in (size, -1):
        wanted = sizes.value_of(dims[axis])
        require((wanted == -1) | (wanted == sizes.value_of(size)), "The sizes differ.")
    dims[axis] = bound
    return padded.make(_regrouped(x, dims, axis, sizes.value_of(size)), axis, size, x.origin)


def _is_power_of_a_dimension(call: PaddedCall) -> bool:
    x, y = call.inputs
    is_real = isinstance(y, np.ndarray) and y.shape == () and y.dtype.kind != "c"
    is_small = is_real and 0 <= y.item() <= _MAX_EXPONENT
    return isinstance(x, Symbolic) and is_host(x) and is_small


@makes_padded("Pow", when=_is_power_of_a_dimension)
def power_of_a_dimension(call: PaddedCall) -> Any:
    """It stays static, for `jax.export`."""
    x, exponent = call.inputs[0], call.static(1)
    powers = [math.prod([size] * exponent) for size in x.elements.flat]
    return sizes.as_tensor(powers, x.shape, x.dtype)


@makes_padded("Fill Empty RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal")
def of_a_shape(call: PaddedCall) -> Any:
    dims = list(map(call.bounded, sizes.sizes_in(call.inputs[0])))
    (result,) = call.run(host_tensor([bound for _, bound in dims], np.int64), *call.inputs[1:])
    traced = {axis: size for axis, (size, _) in enumerate(dims) if not is_number(size)}
    return padded.with_sizes(result, traced, call.origin)


@takes_padded("BroadcastTo", also_makes=True)
def broadcast_to(call: PaddedCall) -> Any:
    call.only(0)
    dims = sizes.sizes_in(call.inputs[1])
    shape, axis, size = bounded_shape(call, dims)
    target = jnp.zeros(shape.tolist(), bool)
    target = padded.make(target, axis, size, call.origin)
    x = call.inputs[0]
    expect(len(x.shape) <= len(dims), "The input has more axes than the shape.")
    if is_padded(x) and dims[x.axis - len(x.shape)] == 1:
        x = call.fixed(x, 1)
    if not is_padded(x) and not is_padded(target):
        return call.run(x, shape)
    (target, x), common, from_end = PaddedCall(call.ctx, [target, x]).broadcast()
    axis = len(dims) - from_end
    if common != dims[axis]:
        # The two may also broadcast the other way around.
        is_wanted = sizes.value_of(common) == sizes.value_of(dims[axis])
        require(is_wanted, "The input is longer than the shape.")
    result = jnp.broadcast_to(to_device(x), replaced(shape.tolist(), axis, target.shape[axis]))
    return padded.make(result, axis, common, call.origin)


def _has_traced_count(call: PaddedCall) -> bool:
    start, limit = (x if (found := known(x)) is None else found for x in call.inputs[:2])
    is_known = isinstance(start, np.ndarray) and isinstance(limit, np.ndarray)
    return not is_known and fixed_distance(start, limit) is None


@makes_padded("Range", when=_has_traced_count)
def range_(call: PaddedCall) -> Any:
    delta, dtype = call.static(2), (call.node.dtypes or ())[0]
    require(delta != 0, "delta must not be 0.")
    start, limit = (to_device(value).astype(dtype) for value in call.inputs[:2])
    require(start <= limit if delta > 0 else start >= limit, "The range runs the wrong way.")
    if kind_of(dtype) == "i":
        ends = [sizes.sizes_in(value)[0] for value in call.inputs[:2]][:: 1 if delta > 0 else -1]
        count, step = symbolic_ints.subtract(ends[1], ends[0]), abs(delta)
        if step != 1 or not isinstance(count, Linear):
            _, high = sizes.RANGE_RULES["subtract"](*map(sizes.range_of, ends[::-1]))
            high = -(-high // step) if sizes.is_finite(high) else high
            count = sizes.ranged(-(-abs(limit - start) // step), 0, high)
    else:
        count = sizes.ranged(jnp.ceil(abs((limit - start) / delta)).astype(np.int32), 0, math.inf)
    size, bound = call.bounded(count)
    result = start + lax.iota(dtype, bound) * jnp.asarray(delta, dtype)
    return padded.make(result, 0, size, call.origin)


@takes_padded("XlaSetDynamicDimensionSize", also_makes=True)
def set_dimension_size(call: PaddedCall) -> Any:
    x, (axis,) = call.inputs[0], call.axes(1, len(call.inputs[0].shape))
    call.expect(not is_padded(x) or x.axis == axis)
    length = sizes.value_of(sizes.sizes_in(call.inputs[2])[0])
    require((length >= 0) & (length <= x.shape[axis]), "The size exceeds the axis.")
    length = length if isinstance(length, int) else jnp.clip(length, 0, x.shape[axis])
    return padded.counted(x.array if is_padded(x) else to_device(x), axis, length, call.origin)
