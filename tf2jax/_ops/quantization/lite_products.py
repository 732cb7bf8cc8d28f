"""The integer sums of TFLite's quantised matrix products and convolutions."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_rank
from tf2jax._ops.nn.windows import Ints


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
    patches = x if groups == 1 else jnp.moveaxis(x.reshape(*x.shape[:3], groups, depth), 3, 0)
    for axis in (-2, -3):
        lines = _shifts(patches, axis, w.shape[axis], strides[axis + 1], dilations[axis + 1])
        patches = jnp.concatenate(lines, -1)
    if groups == 1:
        return matmul(patches, lax.collapse(w, 1), **settings)
    y = matmul(lax.collapse(patches, 1, 4), w.reshape(groups, len(w) // groups, -1), **settings)
    return jnp.moveaxis(y, 0, 1).reshape(*patches.shape[1:4], len(w))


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
    if not is_depthwise and w.shape[3] == 1 < x.shape[3]:  # Each channel is a group.
        w = w.swapaxes(0, 3)
    elif not is_depthwise:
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
