"""The steps of TFLite's quantised kernels that no op of TensorFlow takes."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_rank
from tf2jax._ops.nn.windows import Ints
from tf2jax._ops.quantization import lite_arithmetic as fixed
from tf2jax._ops.quantization.fixed_point import as_fraction
from tf2jax._values.checks import require


def _signed(x: Array, zero: int) -> tuple[Array, int]:
    """In int8, with the zero point that then belongs to it."""
    return ((x ^ 128).astype(np.int8), zero - 128) if x.dtype == np.uint8 else (x, zero)


@op("tflite.MatMul", is_heavy=True)
def matmul(x: Array, w: Array, *, zero_points: Ints, dtype: np.dtype) -> Array:
    """`x @ w.mT`, where `w` has 8 bits and `x` has 8 or 16.

    XLA's fast integer product takes only int8 operands, and none that was just transposed.
    """
    size = w.shape[-1]
    expect(x.shape[-1] == size, f"The shapes {x.shape} and {w.shape} cannot be multiplied.")
    if x.dtype == np.int16:
        expect(size < 2**17, f"A sum of {size} products may not fit in 32 bits.")
        high, low = (
            matmul(part, w, zero_points=(0, zero_points[1]), dtype=dtype)
            for part in ((x >> 8).astype(np.int8), x.astype(np.uint8))
        )
        return high * 256 + low

    (x, x_zero), (w, w_zero) = _signed(x, zero_points[0]), _signed(w, zero_points[1])
    batch = jnp.broadcast_shapes(x.shape[:-2], w.shape[:-2]) if w.ndim > 2 else ()
    rows = x if batch else lax.collapse(x[None], 0, -1)
    rows, w = (jnp.broadcast_to(v, (*batch, *v.shape[-2:])) for v in (rows, w))
    # One more row, of the zero point, gives what that adds to each sum.
    padded = jnp.pad(rows, [*[(0, 0)] * len(batch), (0, 1), (0, 0)], constant_values=x_zero)
    shared, last = tuple(range(len(batch))), (w.ndim - 1,)
    numbers = (last, last), (shared, shared)
    y = lax.dot_general(padded, w, numbers, preferred_element_type=np.int32).astype(dtype)
    if w_zero:
        y -= w_zero * padded.sum(-1, dtype=dtype, keepdims=True)
    y = y[..., :-1, :] - y[..., -1:, :]
    return y if batch else y.reshape(*x.shape[:-1], len(w))


def _shifts(x: Array, axis: int, size: int, stride: int, rate: int) -> list[Array]:
    """For each place in a window along an axis, the elements that it meets."""
    span = x.shape[axis] - (size - 1) * rate
    expect(span > 0, f"A window of {size} is larger than the input {x.shape}.")
    return [lax.slice_in_dim(x, at, at + span, stride, axis) for at in range(0, size * rate, rate)]


def _convolved(x: Array, w: Array, strides: Ints, dilations: Ints, **settings: Any) -> Array:
    depth, given = w.shape[3], x.shape[3]
    groups = given // max(depth, 1)
    fits = groups and groups * depth == given and w.shape[0] % groups == 0
    expect(bool(fits), f"The kernel {w.shape} does not fit {given} channels.")
    results = []
    for patches, kernel in zip(jnp.split(x, groups, 3), jnp.split(w, groups), strict=True):
        for axis in (2, 1):
            lines = _shifts(patches, axis, w.shape[axis], strides[axis - 1], dilations[axis - 1])
            patches = jnp.concatenate(lines, 3)
        results.append(matmul(patches, lax.collapse(kernel, 1), **settings))
    return jnp.concatenate(results, 3)


@op("tflite.Convolution", is_heavy=True)
def convolution(
    x: Array,
    w: Array,
    *,
    strides: Ints,
    dilations: Ints,
    padding: str,
    is_depthwise: bool,
    zero_points: Ints,
    dtype: np.dtype,
) -> Array:
    check_rank(x, 4, "input")
    check_rank(w, 4, "filter")
    window = w.shape[1:3]
    spans = [(size - 1) * rate + 1 for size, rate in zip(window, dilations, strict=True)]
    pads = lax.padtype_to_pads(x.shape[1:3], spans, strides, padding)
    x = jnp.pad(x, [(0, 0), *pads, (0, 0)], constant_values=zero_points[0])
    if not is_depthwise:
        return _convolved(x, w, strides, dilations, zero_points=zero_points, dtype=dtype)
    x = jnp.repeat(x, w.shape[3] // max(x.shape[3], 1), 3)
    factors = w.reshape(-1, w.shape[3]).astype(dtype) - zero_points[1]
    rows = _shifts(x, 1, window[0], strides[0], dilations[0])
    taps = [tap for row in rows for tap in _shifts(row, 2, window[1], strides[1], dilations[1])]
    pairs = zip(taps, factors, strict=True)
    return jnp.asarray(sum((tap.astype(dtype) - zero_points[0]) * factor for tap, factor in pairs))


@op("tflite.TransposedConvolution", is_heavy=True)
def transposed_convolution(
    x: Array,
    w: Array,
    shape: Static,
    *,
    strides: Ints,
    padding: str,
    zero_points: Ints,
    dtype: np.dtype,
) -> Array:
    check_rank(x, 4, "input")
    check_rank(w, 4, "filter")
    window, sizes = w.shape[1:3], shape.tolist()[1:3]
    pads = lax.padtype_to_pads(sizes, window, strides, padding)
    spread = [
        (width - 1 - before, size + before - (given - 1) * stride - 1, stride - 1)
        for given, size, width, stride, (before, _) in zip(
            x.shape[1:3], sizes, window, strides, pads, strict=True
        )
    ]
    x = lax.pad(x, np.array(zero_points[0], x.dtype), [(0, 0, 0), *spread, (0, 0, 0)])
    return _convolved(x, w[:, ::-1, ::-1], (1, 1), (1, 1), zero_points=zero_points, dtype=dtype)


@op("tflite.Rescale", needs_x64=True)
def rescale(x: Array, *, factor: np.ndarray, rounding: str) -> Array:
    """`x * factor`, in one of the three ways of TFLite's kernels."""
    if rounding == "float64":
        y = fixed.rounded(x.astype(np.float64) * factor)
    elif rounding == "once":
        numerator, shift = fixed.short_fraction(factor)
        y = (x.astype(np.int64) * numerator + (1 << shift >> 1)) >> shift
    else:
        return fixed.times_fraction(x, *as_fraction(factor))
    return fixed.saturated(y, 32).astype(np.int32)


@op("tflite.LookUp")
def look_up(x: Array, *, table: np.ndarray) -> Array:
    """The table has an entry for each value of `x`'s dtype, from the least."""

    def entries(x: Array) -> Array:
        at = jnp.asarray(table).at[x.astype(np.int32) - np.iinfo(x.dtype).min]
        return at.get(mode="promise_in_bounds", wrap_negative_indices=False)

    # XLA would fuse the layer before into the gather, and then compute it one element at a time.
    # It fuses nothing into a branch.
    return lax.cond(x.ravel()[:1].any(), entries, entries, x)


@op("tflite.ShiftRight")
def shift_right(x: Array, *, count: int) -> Array:
    return fixed.shifted_right(x, count)


def _divided(x: Any, y: Any) -> Array:
    """XLA may multiply by a reciprocal instead, which in float32 changes the last bit."""
    return (jnp.asarray(x, np.float64) / jnp.asarray(y, np.float64)).astype(np.float32)


def _in_steps(x: Array, inverse_step: Array) -> Array:
    """The clip keeps XLA from fusing the product with a sum, which would skip its rounding."""
    return (x * inverse_step).clip(-512, 512)


@op("tflite.Quantize", needs_x64=True)
def quantize(x: Array, *, scale: np.ndarray) -> Array:
    return fixed.rounded(_divided(x, scale).clip(-(2**30), 2**30)).astype(np.int32)


@op("tflite.RoundToBytes", needs_x64=True)
def round_to_bytes(x: Array, *, is_symmetric: bool, by_row: bool) -> Array:
    """What is left of each row or example after a trip through int8, with a range of its own."""
    axes = (-1,) if by_row else tuple(range(1, x.ndim))
    low, high = x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)
    if is_symmetric:
        most = jnp.where(low == high, 127, jnp.maximum(-low, high))
        steps = fixed.rounded(_in_steps(x, _divided(127, most)))
        return steps.clip(-127, 127) * _divided(most, 127)
    step = jnp.where(low == high, 1, (high - low).astype(np.float64) / 255)
    is_from_low = 128 - low / step < 127 + high / step
    zero = jnp.where(is_from_low, -128 - low / step, 127 - high / step)
    zero, step = fixed.rounded(zero.clip(-128, 127)).astype(np.float32), step.astype(np.float32)
    return ((fixed.rounded(_in_steps(x, _divided(1, step))) + zero).clip(-128, 127) - zero) * step


@op("tflite.AveragePool", is_heavy=True)
def average_pool(x: Array, *, window: Ints, strides: Ints, padding: str) -> Array:
    check_rank(x, 4, "input")
    total, count = (
        lax.reduce_window(y, np.int32(0), lax.add, (1, *window, 1), (1, *strides, 1), padding)
        for y in (x.astype(np.int32), jnp.ones((1, *x.shape[1:3], 1), np.int32))
    )
    return jnp.sign(total) * ((abs(total) + count // 2) // count)


@op("tflite.Mean", needs_x64=True)
def mean(x: Array, axes: Static, *, keep_dims: bool, factor: np.ndarray) -> Array:
    """The division by the count goes into the fraction."""
    listed = axes.ravel().tolist()
    expect(all(-x.ndim <= axis < x.ndim for axis in listed), f"{x.shape} has no axes {listed}.")
    unique = tuple({axis % x.ndim for axis in listed})
    count = max(math.prod(x.shape[axis] for axis in unique), 1)
    numerator, shift = map(int, as_fraction(factor))
    more = min(count.bit_length() - 1, 32, 62 - shift)
    total = x.astype(np.int64).sum(unique, keepdims=keep_dims)
    return fixed.times_fraction(total, (numerator << more) // count, shift + more)


def _by_distance(x: Array, table: np.ndarray) -> Array:
    x = x.astype(np.int32)
    return jnp.asarray(table, np.int64).at[x.max(-1, keepdims=True) - x].get(mode="clip")


@op("tflite.LogSoftmax", needs_x64=True)
def log_softmax(x: Array, *, powers: np.ndarray, exps: np.ndarray) -> Array:
    """The result has four bits after the point."""
    total = fixed.shifted_right(_by_distance(x, exps), 12).sum(-1, keepdims=True)
    y = _by_distance(x, powers) - fixed.logarithm(total)
    return fixed.shifted_right(y, 22).astype(np.int32)


@op("tflite.Softmax", needs_x64=True)
def softmax(x: Array, *, exps: np.ndarray, bits: int) -> Array:
    """`exps` has the exponential for each distance from the largest input."""
    y = _by_distance(x, exps)
    total = fixed.shifted_right(y, 12).sum(-1, keepdims=True)
    zeros = lax.clz(total) - 32
    inverse = fixed.one_over_one_plus((total << zeros) - 2**31, 32)
    return fixed.shifted_right(fixed.product(inverse, y), 43 - bits - zeros).astype(np.int32)


@op("tflite.L2Normalize", needs_x64=True)
def l2_normalize(x: Array) -> Array:
    """The result has seven bits after the point."""
    x = x.astype(np.int64)
    numerator, shift = fixed.inverse_sqrt((x * x).sum(-1, keepdims=True))
    return fixed.times_fraction(x, numerator, shift - 7)


@op("tflite.NotNegative")
def not_negative(x: Array) -> Array:
    require(x >= 0, "A quantised root was given a negative number.")
    return x


@op("tflite.Divide", needs_x64=True)
def divide(x: Array, y: Array, *, factor: np.ndarray) -> Array:
    """`x`, shifted left as far as it goes, times the reciprocal of `y`."""
    require(y != 0, "A quantised tensor was divided by zero.")
    x, y = x * jnp.sign(y), abs(y)
    room, zeros = (lax.clz(jnp.where(x < 0, ~x, x)) - 1).astype(np.int64), lax.clz(y)
    inverse = fixed.one_over_one_plus((y.astype(np.int64) << zeros) - 2**31, 32)
    numerator, shift = as_fraction(factor)
    quotient = fixed.product(fixed.product(x << room, inverse), numerator)
    count = shift + room - zeros
    # For a tiny quotient TFLite shifts by more than 31, of which its CPU takes the low five bits.
    wrapped = (quotient >> (count & 31)) + (quotient >= 0)
    return jnp.where(count > 31, wrapped, fixed.shifted_right(quotient, count)).astype(np.int32)


@op("tflite.ResizeBilinear", needs_x64=True)
def resize_bilinear(x: Array, size: Static, *, align_corners: bool, half_pixels: bool) -> Array:
    """Positions have ten bits after the point."""
    check_rank(x, 4, "input")
    expect(size.shape == (2,) and bool(np.all(size > 0)), f"{size} is not the size of an image.")
    y = x.astype(np.int64)
    for axis, new in zip((1, 2), size.tolist(), strict=True):
        old, inset = x.shape[axis], int(align_corners and new > 1)
        step = (1024 * (old - inset) + (new - inset) // 2) // (new - inset)
        at = np.arange(new) * step + (step // 2 - 512) * half_pixels
        lower, upper = (at // 1024).clip(0, old - 1), ((at + 1023) // 1024).clip(0, old - 1)
        share = (at - 1024 * lower).reshape(-1, *[1] * (3 - axis))
        y = y.take(lower, axis) * (1024 - share) + y.take(upper, axis) * share
    return fixed.shifted_right(y, 20).astype(np.int32)
