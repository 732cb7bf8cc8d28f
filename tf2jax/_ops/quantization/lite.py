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
