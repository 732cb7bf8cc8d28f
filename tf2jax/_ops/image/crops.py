"""Cutting boxes and glimpses out of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.image.taps import output_size, take_pixels
from tf2jax._ops.nn.arithmetic import quotient, round_half_away, rounded, with_derivative_of
from tf2jax._ops.nn.common import check_rank, check_shape, is_fixed
from tf2jax._values.checks import require
from tf2jax._values.tensors import is_traced, known


def _grid(start: Array, end: Array, old: Any, new: Any, ratio_first: bool) -> tuple[Array, Array]:
    """Where each box samples one axis, and whether that is inside the image."""
    last = jnp.asarray(old - 1, np.float32)
    if is_fixed(new) and new == 1:
        positions = 0.5 * (start + end) * last
    else:
        span, gaps = end - start, jnp.asarray(new - 1, np.float32)
        step = rounded(span * quotient(last, gaps)) if ratio_first else quotient(span * last, gaps)
        counts = jnp.arange(new, dtype=np.int32).astype(np.float32)
        positions = rounded(start * last) + rounded(counts * step)
    inside = (positions >= 0) & (positions <= last)
    return jnp.where(inside, positions, 0), inside


def _crop(
    images: Array,
    boxes: Array,
    owners: Array,
    size: Sequence[Any],
    method: str,
    outside: float = 0,
    ratio_first: bool = False,
) -> Array:
    y, y_inside = _grid(boxes[:, 0:1], boxes[:, 2:3], images.shape[1], size[0], ratio_first)
    x, x_inside = _grid(boxes[:, 1:2], boxes[:, 3:4], images.shape[2], size[1], ratio_first)
    y, x = y[:, :, None], x[:, None, :]

    def read(rows: Array, columns: Array) -> Array:
        return take_pixels(images, owners, rows, columns).astype(np.float32)

    def between(low: Array, high: Array, position: Array) -> Array:
        return low + (high - low) * (position - jnp.floor(position))[..., None]

    if method == "bilinear":
        top, bottom = (
            between(read(rows, jnp.floor(x)), read(rows, jnp.ceil(x)), x)
            for rows in (jnp.floor(y), jnp.ceil(y))
        )
        crops = between(top, bottom, y)
    else:
        crops = read(round_half_away(y), round_half_away(x))
    return jnp.where((y_inside[:, :, None] & x_inside[:, None, :])[..., None], crops, outside)


def _crop_for_boxes(images: Array, boxes: Array, owners: Array, size: Sequence[Any]) -> Array:
    """What the boxes' gradient differentiates: always bilinear, and rounded in its own way."""
    return _crop(images, boxes, owners, size, "bilinear", ratio_first=True)


def _checked_boxes(boxes: Array, owners: Array, batch: Any) -> tuple[Array, Array]:
    if boxes.size == 0 and owners.size == 0:
        return boxes.reshape(0, 4), owners.reshape(0)
    check_rank(owners, 1, "box_ind")
    check_shape(boxes, (owners.shape[0], 4), "boxes")
    require((owners >= 0) & (owners < batch), "box_ind has values outside the batch.")
    return boxes, owners


@op("CropAndResize")
def crop_and_resize(
    images: Array,
    boxes: Array,
    owners: Array,
    size: Static,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    new = output_size(images, size)
    require(jnp.isfinite(boxes), "The boxes must be finite.")
    boxes, owners = _checked_boxes(boxes, owners, images.shape[0])
    crops = _crop(images, lax.stop_gradient(boxes), owners, new, method, extrapolation_value)
    if not is_traced(boxes):
        return crops
    moving = _crop_for_boxes(lax.stop_gradient(images), boxes, owners, new)
    return with_derivative_of(crops, crops + moving)


@op("CropAndResizeGradImage")
def crop_and_resize_grad_image(
    grad: Array, boxes: Array, owners: Array, shape: Static, *, method: str, T: np.dtype
) -> Array:
    check_rank(grad, 4, "grads")
    check_shape(shape, [4], "image_size")
    zeros = jnp.zeros(shape.tolist(), jnp.promote_types(T, np.float32))
    boxes, owners = _checked_boxes(boxes, owners, zeros.shape[0])
    return jax.vjp(lambda x: _crop(x, boxes, owners, grad.shape[1:3], method), zeros)[1](grad)[0]


@op("CropAndResizeGradBoxes")
def crop_and_resize_grad_boxes(
    grad: Array, images: Array, boxes: Array, owners: Array, *, method: str
) -> Array:
    expect(method == "bilinear", f"The method must be 'bilinear', not {method!r}.")
    check_rank(grad, 4, "grads")
    check_rank(images, 4, "image")
    boxes, owners = _checked_boxes(boxes, owners, images.shape[0])
    return jax.vjp(lambda x: _crop_for_boxes(images, x, owners, grad.shape[1:3]), boxes)[1](grad)[0]


def _noise(key: Array, kind: str, images: Array, shape: Sequence[Any]) -> Array:
    axes = (1, 2, 3) if kind == "uniform" else (1, 2)
    low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
    if kind == "uniform":
        return low + jax.random.uniform(key, shape, images.dtype) * (high - low)
    spread = jax.random.normal(key, shape, images.dtype) * images.std(axes, keepdims=True)
    return jnp.clip(images.mean(axes, keepdims=True) + spread, low, high)


@op("ExtractGlimpse", "ExtractGlimpseV2")
def extract_glimpse(
    ctx: Context,
    images: Array,
    size: Static,
    offsets: Array,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
) -> Array:
    check_rank(images, 4, "input")
    check_shape(size, [2], "size")
    check_shape(offsets, (images.shape[0], 2), "offsets")
    expect(noise in ("", "uniform", "gaussian", "zero"), f"The noise {noise!r} is unknown.")
    expect(not uniform_noise or noise in ("", "uniform"), f"uniform_noise rules out {noise!r}.")
    noise = noise or ("uniform" if uniform_noise else "gaussian")
    is_v1 = ctx.node.op == "ExtractGlimpse"

    def lines(start: Array, old: Any, new: Any) -> tuple[Array, Array]:
        if normalized:
            start = rounded(start * old)
        if centered:
            start = rounded((start / 2 if normalized or is_v1 else start) + old / 2)
        if is_v1 or (normalized and centered):
            start -= new / 2
        indices = start.astype(np.int32)[:, None] + jnp.arange(new, dtype=np.int32)
        return indices, (indices >= 0) & (indices < old)

    height, width = size.tolist()
    rows, rows_inside = lines(offsets[:, 0], images.shape[1], height)
    columns, columns_inside = lines(offsets[:, 1], images.shape[2], width)
    owners = jnp.arange(images.shape[0], dtype=np.int32)
    glimpses = take_pixels(images, owners, rows[:, :, None], columns[:, None, :])
    inside = (rows_inside[:, :, None] & columns_inside[:, None, :])[..., None]
    if noise == "zero":
        glimpses = jnp.where(inside, glimpses, 0)
    elif (given := known(inside)) is None or not given.all():
        filler = _noise(ctx.key(), noise, lax.stop_gradient(images), glimpses.shape)
        glimpses = jnp.where(inside, glimpses, filler)
    # TensorFlow declares that no gradient flows through the first version.
    return lax.stop_gradient(glimpses) if is_v1 else glimpses
