"""Extracting the windows of an image or a volume."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.common import check_rank, is_fixed
from tf2jax._ops.nn.windows import Ints


def split_axis(x: Array, axis: int, count: Any, size: int, step: int, rate: int) -> Array:
    """Replace an axis with two: the windows, and the places within a window."""
    if step == size and rate == 1 and is_fixed(count):
        x = lax.slice_in_dim(x, 0, count * size, axis=axis)
        return x.reshape(*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    starts = jnp.arange(count, dtype=np.int32)[:, None] * step
    return jnp.take(x, starts + np.arange(size, dtype=np.int32) * rate, axis, mode="clip")


@op("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    x: Array, *, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()
) -> Array:
    check_rank(x, len(ksizes), "The input")
    axes = windows.spatial_axes(x.ndim, "NHWC")
    window = windows.spatial_part(ksizes, axes, "ksizes")
    steps = windows.spatial_part(strides, axes, "strides")
    rates = windows.spatial_part(rates or (1,) * x.ndim, axes, "rates")
    extent = windows.dilated(window, rates)
    pads = windows.window_pads(x.shape, axes, extent, steps, padding)
    if len(axes) == 3 and padding == "SAME":
        # The kernel for volumes centers its windows where they do not reach the far border.
        pads = windows.centered_pads(x.shape[1:-1], extent, steps, padding)
    x = windows.padded(x, axes, pads)
    counts = windows.window_counts(x.shape[1:-1], extent, steps)
    for axis, *geometry in reversed(list(zip(axes, counts, window, steps, rates, strict=True))):
        x = split_axis(x, axis, *geometry)
    last = x.ndim - 1
    x = x.transpose(0, *range(1, last, 2), *range(2, last, 2), last)
    return x.reshape(x.shape[0], *counts, math.prod(window) * x.shape[-1])
