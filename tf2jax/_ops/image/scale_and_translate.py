"""Resampling with a choice of kernels, as `tf.image.resize` does to antialias."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.image.taps import output_size, weighted_lines
from tf2jax._ops.nn.arithmetic import quotient, rounded
from tf2jax._ops.nn.common import check_rank, check_shape, is_fixed, transposed
from tf2jax._values.checks import require
from tf2jax._values.tensors import known, to_device

_LEAST_TOTAL_WEIGHT = 1000 * np.finfo(np.float32).tiny


def _lanczos(radius: int, xp: Any, x: Any) -> Any:
    angle = np.pi * xp.maximum(x, 1e-3)
    wave = radius * xp.sin(angle) * xp.sin(angle / radius) / (angle * angle)
    return xp.where(x > radius, 0, xp.where(x <= 1e-3, 1, wave))


def _cubic(near: Sequence[float], far: Sequence[float], xp: Any, x: Any) -> Any:
    inner, outer = (xp.polyval(np.array(terms, np.float32), x) for terms in (near, far))
    return xp.where(x >= 2, 0, xp.where(x >= 1, outer, inner))


# Each kernel's radius, and its weight at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Any, Any], Any]]] = {
    **{f"lanczos{radius}": (radius, functools.partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda xp, x: xp.where(x >= 1.5, 0, xp.exp(-2 * x * x))),
    "box": (1, lambda xp, x: (xp.sign(0.5 - x) + 1) / 2),
    "triangle": (1, lambda xp, x: xp.maximum(1 - x, 0)),
    "keyscubic": (2, functools.partial(_cubic, (1.5, -2.5, 0, 1), (-0.5, 2.5, -4, 2))),
    "mitchellcubic": (
        2,
        functools.partial(_cubic, (7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9)),
    ),
}


def _taps(old: Any, new: Any, scale: Any, shift: Any, kernel: str, antialias: bool) -> Any:
    """The input lines that each output line sums, their weights, and which of them count."""
    is_known = isinstance(scale, np.generic) and isinstance(shift, np.generic)
    xp: Any = np if is_known and is_fixed(old, new) else jnp
    radius, weigh = _KERNELS[kernel]
    one, size = np.float32(1), xp.asarray(old, np.float32)
    step = quotient(one, scale)
    spread = xp.maximum(step, one) if antialias else one
    reach = rounded(radius * spread)
    centers = xp.arange(new, dtype=np.int32).astype(np.float32) + 0.5
    centers = rounded(rounded(centers * step) - rounded(step * shift))
    first = xp.clip(xp.ceil(rounded(centers - reach) - 0.5), 0, size - 1)
    last = xp.clip(xp.floor(rounded(centers + reach) - 0.5), 0, size - 1)
    count = 2 * math.ceil(reach) + 1 if isinstance(reach, np.generic) else old
    count = min(count, old) if is_fixed(count, old) else count
    lines = first + xp.arange(count, dtype=np.int32).astype(np.float32)[:, None]
    used = (lines <= last) & (centers >= 0) & (centers <= size)
    distances = rounded(abs((rounded(lines + 0.5) - centers) * quotient(one, spread)))
    weights = xp.where(used, weigh(xp, distances), 0)
    total = weights.sum(0)
    return lines, weights / xp.where(abs(total) >= _LEAST_TOTAL_WEIGHT, total, np.inf), used


def _resampler(
    size: Sequence[Any], scale: Value, translation: Value, kernel_type: str, antialias: bool
) -> Callable[[Array], Array]:
    kernel = kernel_type.lower()
    expect(kernel in _KERNELS, f"kernel_type must be one of {list(_KERNELS)}, not {kernel_type!r}.")
    check_shape(scale, [2], "scale")
    check_shape(translation, [2], "translation")
    scales, shifts = (
        lax.stop_gradient(to_device(value)) if (given := known(value)) is None else given
        for value in (scale, translation)
    )
    scales, shifts = scales.astype(np.float32), shifts.astype(np.float32)
    require(scales > 0, "The scale must be above zero.")

    def resample(x: Array) -> Array:
        for index, axis in enumerate((1, 2)):
            taps = _taps(
                x.shape[axis], size[index], scales[index], shifts[index], kernel, antialias
            )
            x = weighted_lines(x, axis, *taps)
        return x

    return resample


@op("ScaleAndTranslate")
def scale_and_translate(
    images: Array,
    size: Static,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str,
    antialias: bool,
) -> Array:
    resample = _resampler(output_size(images, size), scale, translation, kernel_type, antialias)
    return resample(images.astype(np.float32))


@op("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    grad: Array,
    images: Array,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str,
    antialias: bool,
) -> Array:
    check_rank(grad, 4, "grads")
    check_rank(images, 4, "original_image")
    resample = _resampler(grad.shape[1:3], scale, translation, kernel_type, antialias)
    return transposed(resample, (grad.shape[0], *images.shape[1:3], grad.shape[3]), grad)
