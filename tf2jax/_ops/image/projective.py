"""Warping images by projective transforms."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.image.taps import output_size, take_pixels
from tf2jax._ops.nn.arithmetic import quotient, round_half_away, rounded
from tf2jax._ops.nn.common import check_rank


def _fold_inside(x: Array, length: Any, fill_mode: str) -> Array:
    """Bring coordinates from beyond the border back into the image."""
    size = jnp.asarray(length, np.float32)
    if fill_mode == "CONSTANT":
        return x
    if fill_mode == "REFLECT":
        rest = x - 2 * size * jnp.trunc(quotient(x, 2 * size))
        below = jnp.where(rest < -size, rest + 2 * size, -rest - 1)
        x = jnp.where(x < 0, below, jnp.where(rest >= size, rounded(2 * size - rest) - 1, rest))
    elif fill_mode == "WRAP":
        turns = jnp.trunc(quotient(x, jnp.maximum(size - 1, 1)))
        x = jnp.where(x < 0, x + size * (1 - turns), jnp.where(x > size - 1, x - size * turns, x))
    return jnp.clip(x, 0, size - 1)


def _warp(
    images: Array,
    transforms: Array,
    fill: Any,
    size: Sequence[Any],
    interpolation: str,
    fill_mode: str,
) -> Array:
    batch, height, width, _ = images.shape
    down, across = (lax.broadcasted_iota(np.float32, (1, *size), axis) for axis in (1, 2))
    terms = transforms.T[..., None, None]

    def affine(of_x: Array, of_y: Array, constant: Any) -> Array:
        return rounded(rounded(of_x * across) + rounded(of_y * down)) + constant

    depth = affine(terms[6], terms[7], 1)
    divisor = jnp.where(depth == 0, 1, depth)
    x = _fold_inside(quotient(affine(*terms[0:3]), divisor), width, fill_mode)
    y = _fold_inside(quotient(affine(*terms[3:6]), divisor), height, fill_mode)

    def read(rows: Array, columns: Array) -> Array:
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        pixels = take_pixels(images, jnp.arange(batch, dtype=np.int32), rows, columns)
        return jnp.where(inside[..., None], pixels, fill)

    def between(low: Array, high: Array, position: Array) -> Array:
        position = position[..., None]
        below = jnp.floor(position)
        first = rounded((rounded(below + 1) - position) * low.astype(np.float32))
        return first + rounded((position - below) * high.astype(np.float32))

    if interpolation == "NEAREST":
        warped = read(round_half_away(y), round_half_away(x))
    else:
        top, left = jnp.floor(y), jnp.floor(x)
        upper, lower = (between(read(row, left), read(row, left + 1), x) for row in (top, top + 1))
        warped = between(upper, lower, y).astype(images.dtype)
    return jnp.where(depth[..., None] == 0, fill, warped)


def _inverse(transforms: Array) -> Array:
    rows = jnp.pad(transforms, [(0, 0), (0, 1)], constant_values=1).reshape(-1, 3, 3)
    adjugate = jnp.cross(jnp.roll(rows, -1, 1), jnp.roll(rows, -2, 1)).swapaxes(1, 2)
    return quotient(adjugate.reshape(-1, 9)[:, :8], adjugate[:, 2, 2:])


_transform = jax.custom_jvp(_warp, nondiff_argnums=(3, 4, 5))


@_transform.defjvp
def _transform_jvp(
    size: Sequence[Any], interpolation: str, fill_mode: str, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    """TensorFlow's gradient is the inverse warp, so the tangent is that warp's transpose."""
    images, transforms, _ = primals
    warped = _transform(*primals, size, interpolation, fill_mode)
    unwarp = functools.partial(
        _warp,
        transforms=_inverse(transforms),
        fill=0,
        size=images.shape[1:3],
        interpolation=interpolation,
        fill_mode=fill_mode,
    )
    return warped, jax.vjp(unwarp, jnp.zeros_like(warped))[1](tangents[0])[0]


@op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: Array,
    transforms: Array,
    size: Static,
    fill_value: Array | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    new = tuple(output_size(images, size))
    expect(interpolation in ("NEAREST", "BILINEAR"), f"Unknown interpolation {interpolation!r}.")
    expect(
        fill_mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"), f"Unknown fill_mode {fill_mode!r}."
    )
    expect(
        transforms.shape in ((1, 8), (images.shape[0], 8)),
        f"There must be 8 numbers for one transform, or for each image's: {transforms.shape}.",
    )
    fill = jnp.zeros((), images.dtype) if fill_value is None else fill_value.astype(images.dtype)
    check_rank(fill, 0, "fill_value")
    transforms, fill = lax.stop_gradient((transforms.astype(np.float32), fill))
    warp = _transform if jnp.issubdtype(images.dtype, jnp.floating) else _warp
    return warp(images, transforms, fill, new, interpolation, fill_mode)
