"""Grayscale dilation and its gradients."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import finite_limits
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.arithmetic import with_derivative_of
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._ops.nn.windows import Ints


class _Winners(NamedTuple):
    """For each output, the indices of the pixel and the filter tap with the first largest sum."""

    pixels: tuple[Array, ...]
    taps: tuple[Array, ...]
    found: Array


def _winners(x: Array, kernel: Array, strides: Ints, rates: Ints, padding: str) -> _Winners:
    check_rank(x, 4, "input")
    check_rank(kernel, 3, "filter")
    expect(x.shape[3] == kernel.shape[2], f"A filter {kernel.shape} does not fit {x.shape}.")
    x, kernel = lax.stop_gradient((x, kernel))
    steps = windows.spatial_part(strides, (1, 2), "strides")
    rates = windows.spatial_part(rates, (1, 2), "rates")
    extent = windows.dilated(kernel.shape[:2], rates)
    pads = windows.window_pads(x.shape, (1, 2), extent, steps, padding)
    padded = [size + sum(pad) for size, pad in zip(x.shape[1:3], pads, strict=True)]
    height, width = windows.window_counts(padded, extent, steps)
    shape = (x.shape[0], height, width, x.shape[3])
    tops = jnp.arange(height, dtype=np.int32) * steps[0] - pads[0][0]
    lefts = jnp.arange(width, dtype=np.int32) * steps[1] - pads[1][0]

    def visit(best: tuple[Array, Array], tap: Array) -> tuple[tuple[Array, Array], None]:
        down, across = jnp.divmod(tap, kernel.shape[1])
        rows, columns = tops + down * rates[0], lefts + across * rates[1]
        inside = (
            ((rows >= 0) & (rows < x.shape[1]))[:, None] & (columns >= 0) & (columns < x.shape[2])
        )
        sums = x.take(rows, 1, mode="clip").take(columns, 2, mode="clip") + kernel[down, across]
        wins = inside[..., None] & (sums > best[0])
        return (jnp.where(wins, sums, best[0]), jnp.where(wins, tap, best[1])), None

    start = jnp.full(shape, finite_limits(x.dtype)[0]), jnp.full(shape, -1, np.int32)
    taps = jnp.arange(kernel.shape[0] * kernel.shape[1], dtype=np.int32)
    tap = manual_axes.scan(visit, start, taps)[0][1]
    down, across = jnp.divmod(jnp.maximum(tap, 0), kernel.shape[1])
    rows = jnp.maximum(tops[:, None, None] + down * rates[0], 0)
    columns = jnp.maximum(lefts[:, None] + across * rates[1], 0)
    examples, channels = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 3))
    return _Winners((examples, rows, columns, channels), (down, across, channels), tap >= 0)


@op("Dilation2D")
def dilation(x: Array, kernel: Array, *, strides: Ints, rates: Ints, padding: str) -> Array:
    winners = _winners(x, kernel, strides, rates, padding)
    sums = x.at[winners.pixels].get(mode="fill", fill_value=0) + kernel[winners.taps]
    y = jnp.where(winners.found, sums, finite_limits(x.dtype)[0])
    # Where nothing wins, TensorFlow still sends the gradient to the window's first corner.
    return with_derivative_of(y, sums) if jnp.issubdtype(x.dtype, jnp.floating) else y


@op("Dilation2DBackpropInput")
def dilation_backprop_input(
    x: Array, kernel: Array, grad: Array, *, strides: Ints, rates: Ints, padding: str
) -> Array:
    winners = _winners(x, kernel, strides, rates, padding)
    check_shape(grad, winners.found.shape, "out_backprop")
    return jnp.zeros_like(x).at[winners.pixels].add(grad)


@op("Dilation2DBackpropFilter")
def dilation_backprop_filter(
    x: Array, kernel: Array, grad: Array, *, strides: Ints, rates: Ints, padding: str
) -> Array:
    winners = _winners(x, kernel, strides, rates, padding)
    check_shape(grad, winners.found.shape, "out_backprop")
    return jnp.zeros_like(kernel).at[winners.taps].add(grad)
