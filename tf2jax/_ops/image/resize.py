"""Resizing images: bilinear, nearest-neighbor, bicubic and by area."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.image.taps import along, numpy_for, output_size, take_lines, weighted_lines
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.common import check_rank, is_fixed, transposed

# TensorFlow reads bicubic weights from a table with this many steps between two pixels.
_BICUBIC_STEPS = 1024
_HALF = np.float32(0.5)

Resample = Callable[[Array, int, Any, bool, bool], Array]


def _scale(old: Any, new: Any, corners: bool) -> Any:
    xp = numpy_for(old, new)
    old, new = xp.asarray(old, np.float32), xp.asarray(new, np.float32)
    trim = ((old > 1) & (new > 1) & corners).astype(np.float32)
    return (old - trim) / (new - trim)


def _positions(old: Any, new: Any, corners: bool, half_pixel: bool) -> Any:
    """Where each output pixel lies in the input, before any shift back by half a pixel."""
    expect(not (corners and half_pixel), "half_pixel_centers rules out align_corners.")
    steps = numpy_for(old, new).arange(new, dtype=np.int32).astype(np.float32)
    return (steps + _HALF if half_pixel else steps) * _scale(old, new, corners)


def _nearest(x: Array, axis: int, new: Any, corners: bool, half_pixel: bool) -> Array:
    xp = numpy_for(x.shape[axis], new)
    positions = _positions(x.shape[axis], new, corners, half_pixel)
    below = xp.floor(positions)
    indices = below + (positions - below >= 0.5) if corners else below
    # Plain upsampling is a broadcast, which is faster than a gather in both directions.
    if xp is np and np.array_equal(indices, np.arange(x.shape[axis]).repeat(new // x.shape[axis])):
        return jnp.repeat(x, new // x.shape[axis], axis)
    return take_lines(x, indices, axis)


def _linear(x: Array, axis: int, new: Any, corners: bool, half_pixel: bool) -> Array:
    xp = numpy_for(x.shape[axis], new)
    positions = _positions(x.shape[axis], new, corners, half_pixel) - _HALF * half_pixel
    low, high = take_lines(x, xp.floor(positions), axis), take_lines(x, xp.ceil(positions), axis)
    return low + (high - low) * along(positions - xp.floor(positions), axis).astype(x.dtype)


def _cubic(x: Array, axis: int, new: Any, corners: bool, half_pixel: bool) -> Array:
    old = x.shape[axis]
    xp = numpy_for(old, new)
    positions = _positions(old, new, corners, half_pixel) - _HALF * half_pixel
    offsets = np.arange(-1, 3, dtype=np.int32)[:, None]
    indices = xp.floor(positions).astype(np.int32) + offsets
    steps = xp.round((positions - xp.floor(positions)) * _BICUBIC_STEPS).astype(np.int32)
    a = -0.5 if half_pixel else -0.75
    t = np.arange(2 * _BICUBIC_STEPS + 1) / _BICUBIC_STEPS
    near, far = ((a + 2) * t - (a + 3)) * t * t + 1, a * (((t - 5) * t + 8) * t - 4)
    table = xp.asarray(np.where(t <= 1, near, far), np.float32)
    weights = table[abs(steps - offsets * _BICUBIC_STEPS)]
    if half_pixel:
        weights = xp.where((indices >= 0) & (indices < old), weights, 0)
        weights /= weights.sum(0)
    return weighted_lines(x, axis, indices, weights)


def _resize(
    resample: Resample, x: Array, size: Sequence[Any], corners: bool, half_pixel: bool
) -> Array:
    if resample is not _cubic and tuple(size) == x.shape[1:3] and not (corners and half_pixel):
        return x
    for axis in (2, 1) if resample is _linear else (1, 2):
        x = resample(x, axis, size[axis - 1], corners, half_pixel)
    return x


def _resize_grad(
    resample: Resample, grad: Array, size: Sequence[Any], corners: bool, half_pixel: bool
) -> Array:
    check_rank(grad, 4, "grads")
    shape = (grad.shape[0], *size, grad.shape[3])
    return transposed(
        lambda x: _resize(resample, x, grad.shape[1:3], corners, half_pixel), shape, grad
    )


def _as_wide_as(images: Array, grad: Array) -> Array:
    return grad.astype(jnp.promote_types(images.dtype, grad.dtype))


def interpolate(images: Array, size: Static, corners: bool, half_pixel: bool = False) -> Array:
    """A bilinear resize in the images' own precision."""
    return _resize(_linear, images, output_size(images, size), corners, half_pixel)


@op("ResizeBilinear")
def resize_bilinear(
    images: Array, size: Static, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    return interpolate(images.astype(np.float32), size, align_corners, half_pixel_centers)


@op("ResizeBicubic")
def resize_bicubic(
    images: Array, size: Static, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    new = output_size(images, size)
    return _resize(_cubic, images.astype(np.float32), new, align_corners, half_pixel_centers)


@op("ResizeNearestNeighbor")
def resize_nearest(
    images: Array, size: Static, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    return _resize(_nearest, images, output_size(images, size), align_corners, half_pixel_centers)


@op("ResizeBilinearGrad")
def resize_bilinear_grad(
    grad: Array, images: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    check_rank(images, 4, "original_image")
    # TensorFlow declares that no gradient flows through this op.
    grad = _as_wide_as(images, lax.stop_gradient(grad))
    return _resize_grad(_linear, grad, images.shape[1:3], align_corners, half_pixel_centers)


@op("ResizeBicubicGrad")
def resize_bicubic_grad(
    grad: Array, images: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    check_rank(images, 4, "original_image")
    grad = _as_wide_as(images, grad)
    return _resize_grad(_cubic, grad, images.shape[1:3], align_corners, half_pixel_centers)


@op("ResizeNearestNeighborGrad")
def resize_nearest_grad(
    grad: Array, size: Static, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    old = output_size(grad, size)
    return _resize_grad(_nearest, widened(grad), old, align_corners, half_pixel_centers)


def _area(x: Array, axis: int, new: Any, corners: bool) -> Array:
    old = x.shape[axis]
    xp, scale = numpy_for(old, new), _scale(old, new, corners)
    steps = xp.arange(new, dtype=np.int32).astype(np.float32)
    start, end = steps * scale, (steps + 1) * scale
    count = math.ceil(scale) + 2 if is_fixed(old, new) else old + 2
    lines = xp.floor(start) + xp.arange(count, dtype=np.int32).astype(np.float32)[:, None]
    weights = xp.where(
        lines < start,
        xp.where(lines + 1 > end, scale, lines + 1 - start),
        xp.minimum(end - lines, 1),
    )
    return weighted_lines(x, axis, lines, weights, lines < xp.ceil(end)) / scale


@op("ResizeArea")
def resize_area(images: Array, size: Static, *, align_corners: bool) -> Array:
    height, width = output_size(images, size)
    return _area(
        _area(images.astype(np.float32), 1, height, align_corners), 2, width, align_corners
    )
