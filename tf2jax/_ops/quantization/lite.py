"""The steps of TFLite's quantised kernels that no op of TensorFlow takes.

XLA multiplies integer matrices slowly. So products are taken in float32, a few hundred terms at a
time, which keeps every sum below 2 ** 24 and therefore exact.
"""

from __future__ import annotations

import itertools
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


@op("tflite.MatMul", is_heavy=True)
def matmul(x: Array, w: Array, *, zero_points: Ints, dtype: np.dtype) -> Array:
    """`w` has 8 bits, and `x` has 8 or 16."""
    centred, w = x.astype(np.int32) - zero_points[0], w.astype(np.float32) - zero_points[1]
    size, step = w.shape[-2], 2**24 // (256 * (255 if zero_points[1] else 128))
    step = 2**24 // 256**2 if x.dtype == np.uint8 else step
    expect(x.shape[-1] == size, f"The shapes {x.shape} and {w.shape} cannot be multiplied.")

    def exact(part: Array) -> Any:
        part = part.astype(np.float32)
        pieces = (
            jnp.matmul(part[..., i : i + step], w[..., i : i + step, :], precision="highest")
            for i in range(0, max(size, 1), step)
        )
        return sum(piece.astype(dtype) for piece in pieces)

    if x.dtype.itemsize == 1:
        return exact(centred)
    return exact(centred >> 8) * 256 + exact(centred & 255)


def _taps(x: Array, window: Ints, strides: Ints, dilations: Ints) -> list[Array]:
    """For each place in the window, the elements that it meets."""
    spans = [(size - 1) * rate for size, rate in zip(window, dilations, strict=True)]
    height, width = x.shape[1] - spans[0], x.shape[2] - spans[1]
    expect(height > 0 and width > 0, f"The window {window} is larger than the input {x.shape}.")
    starts = (range(0, span + 1, rate) for span, rate in zip(spans, dilations, strict=True))
    return [
        lax.slice(
            x, (0, i, j, 0), (x.shape[0], i + height, j + width, x.shape[3]), (1, *strides, 1)
        )
        for i, j in itertools.product(*starts)
    ]


def _convolved(taps: list[Array], w: Array, zero_points: Ints, dtype: np.dtype) -> Array:
    depth, given = w.shape[3], taps[0].shape[3]
    groups = given // max(depth, 1)
    fits = groups and groups * depth == given and w.shape[0] % groups == 0
    expect(bool(fits), f"The kernel {w.shape} does not fit {given} channels.")
    results = []
    for group, kernel in enumerate(jnp.split(w.reshape(w.shape[0], -1), groups)):
        patches = jnp.concatenate([x[..., group * depth : (group + 1) * depth] for x in taps], -1)
        results.append(matmul(patches, kernel.T, zero_points=zero_points, dtype=dtype))
    return jnp.concatenate(results, -1)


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
        return _convolved(_taps(x, window, strides, dilations), w, zero_points, dtype)
    x = jnp.repeat(x, w.shape[3] // max(x.shape[3], 1), 3)
    factors = w.reshape(-1, w.shape[3]).astype(dtype) - zero_points[1]
    pairs = zip(_taps(x, window, strides, dilations), factors, strict=True)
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
    return _convolved(_taps(x, window, (1, 1), (1, 1)), w[:, ::-1, ::-1], zero_points, dtype)


@op("tflite.Rescale", needs_x64=True)
def rescale(x: Array, *, factor: np.ndarray, rounding: str) -> Array:
    """`x * factor`, in one of the three ways of TFLite's kernels."""
    if rounding == "float64":
        y = fixed.rounded(x.astype(np.float64) * factor)
    elif rounding == "once":
        numerator, shift = fixed.short_fraction(factor)
        y = (x.astype(np.int64) * numerator + (1 << shift >> 1)) >> shift
    else:
        y = fixed.times_fraction(x.astype(np.int64), *as_fraction(factor))
    return fixed.saturated(y, 32).astype(np.int32)


@op("tflite.ShiftRight", needs_x64=True)
def shift_right(x: Array, *, count: int) -> Array:
    return fixed.shifted_right(x.astype(np.int64), count).astype(np.int32)


def _divided(x: Any, y: Any) -> Array:
    """XLA may multiply by a reciprocal instead, which in float32 changes the last bit."""
    return (jnp.asarray(x, np.float64) / jnp.asarray(y, np.float64)).astype(np.float32)


@op("tflite.Quantize", needs_x64=True)
def quantize(x: Array, *, scale: float) -> Array:
    return fixed.rounded(_divided(x, scale).clip(-(2**30), 2**30)).astype(np.int32)


@op("tflite.RoundToBytes", needs_x64=True)
def round_to_bytes(x: Array, *, is_symmetric: bool, by_row: bool) -> Array:
    """What is left of each row or example after a trip through int8, with a range of its own."""
    axes = (-1,) if by_row else tuple(range(1, x.ndim))
    low, high = x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)
    if is_symmetric:
        most = jnp.where(low == high, 127, jnp.maximum(-low, high))
        return fixed.rounded(x * _divided(127, most)).clip(-127, 127) * _divided(most, 127)
    step = jnp.where(low == high, 1, (high.astype(np.float64) - low) / 255)
    is_from_low = 128 - low / step < 127 + high / step
    zero = jnp.where(is_from_low, -128 - low / step, 127 - high / step)
    zero, step = fixed.rounded(zero.clip(-128, 127)).astype(np.float32), step.astype(np.float32)
    return (fixed.rounded(zero + x * _divided(1, step)).clip(-128, 127) - zero) * step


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
    return fixed.times_fraction(total, (numerator << more) // count, shift + more).astype(np.int32)


@op("tflite.Softmax", needs_x64=True)
def softmax(x: Array, *, exps: np.ndarray, bits: int) -> Array:
    """`exps` has the exponential for each distance from the largest input."""
    x = x.astype(np.int32)
    y = jnp.asarray(exps, np.int64).at[x.max(-1, keepdims=True) - x].get(mode="clip")
    total = fixed.shifted_right(y, 12).sum(-1, keepdims=True)
    zeros = lax.clz(total) - 32
    inverse = fixed.one_over_one_plus((total << zeros) - 2**31, 32)
    return fixed.shifted_right(fixed.product(inverse, y), 43 - bits - zeros).astype(np.int32)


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
