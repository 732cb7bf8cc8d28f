"""Random crops that keep enough of an object in view."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.random import streams
from tf2jax._ops.random.distributions import FLOAT32, to_uniform
from tf2jax._ops.random.streams import Stream
from tf2jax._values.checks import require

Range = tuple[float, ...]


def _nearest(x: Array) -> Array:
    return jnp.round(x).astype(np.int32)


def _area(box: Array) -> Array:
    """Boxes are top, left, bottom and right, in pixels."""
    return ((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])).astype(FLOAT32)


def _propose(words: Array, size: Array, aspects: Range, areas: Range) -> tuple[Array, Array, Array]:
    """A crop from up to four random words, whether it is allowed, and how many words it took."""
    rows, columns = size[0], size[1]
    low, high = np.array(aspects, FLOAT32)
    aspect = to_uniform(words[0], FLOAT32) * (high - low) + low
    least, most = (np.float32(share) * columns * rows for share in areas)

    def width_at(height: Array) -> Array:
        return _nearest(height * aspect)

    def below(limit: Array, is_drawn: Array, used: Any) -> tuple[Array, Array]:
        number = words[used] % jnp.maximum(limit, 1).astype(np.uint32)
        return jnp.where(is_drawn, number.astype(np.int32), 0), used + is_drawn

    tallest = _nearest(jnp.sqrt(most / aspect))
    fitting = ((columns.astype(FLOAT32) + 0.5) / aspect).astype(np.int32)
    fitting -= width_at(fitting) > columns
    tallest = jnp.minimum(jnp.where(width_at(tallest) > columns, fitting, tallest), rows)
    height = jnp.minimum(_nearest(jnp.sqrt(least / aspect)), tallest)
    extra, used = below(tallest - height + 1, height < tallest, np.int32(1))
    height += extra
    # Rounding may have left the area just outside its range.
    height += width_at(height) * height < least
    height -= width_at(height) * height > most
    width = width_at(height)
    is_allowed = (least <= width * height) & (width * height <= most)
    is_allowed &= (width > 0) & (width <= columns) & (height > 0) & (height <= rows)
    top, used = below(rows - height, is_allowed & (height < rows), used)
    left, used = below(columns - width, is_allowed & (width < columns), used)
    return jnp.stack([top, left, top + height, left + width]), is_allowed, used


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _search(
    stream: Stream,
    size: Array,
    boxes: Array,
    coverage: Array,
    aspects: Range,
    areas: Range,
    attempts: int,
) -> Array:
    objects = (boxes * jnp.tile(size, (1, 2))).astype(np.int32)
    whole = jnp.pad(size, (2, 0))

    def attempt(state: Any) -> Any:
        number, position, _, _ = state
        words = lax.dynamic_slice(stream.skip(position // 4).words(8), [position % 4], [4])
        crop, is_allowed, used = _propose(words, size, aspects, areas)
        ends = jnp.minimum(objects[:, 2:], crop[None, 2:])
        sides = ends - jnp.maximum(objects[:, :2], crop[None, :2])
        shared = jnp.prod(jnp.maximum(sides, 0), 1).astype(FLOAT32)
        is_found = is_allowed & jnp.any(
            (_area(objects) >= 1) & (shared / _area(objects) >= coverage)
        )
        return number + 1, position + used, is_found, jnp.where(is_found, crop, whole)

    start = 0, np.int32(0), False, whole
    return manual_axes.while_loop(lambda state: (state[0] < attempts) & ~state[2], attempt, start)[
        3
    ]


def _distorted_box(
    stream: Stream, image_size: Array, boxes: Array, coverage: Array,
    aspects: Range, areas: Range, attempts: int, may_use_image: bool,
) -> list[Array]:  # fmt: skip
    expect(
        image_size.shape == (3,) and boxes.ndim == 3 and boxes.shape[2] == 4 and coverage.ndim == 0,
        f"The shapes {image_size.shape}, {boxes.shape} and {coverage.shape} are not those of an"
        " image's size, a batch of boxes and a scalar.",
    )
    expect(
        len(aspects) == len(areas) == 2 and min(*aspects, *areas, attempts) > 0 and max(areas) <= 1,
        f"The aspect ratios {aspects}, areas {areas} or max_attempts={attempts} are out of range.",
    )
    expect(boxes.size != 0 or may_use_image, "Needs boxes, or use_image_if_no_bounding_boxes.")
    require((boxes >= 0) & (boxes <= 1), "The boxes must lie in [0, 1].")
    require((coverage >= 0) & (image_size[:2] >= 0), "The coverage and size must not be negative.")
    boxes = boxes.reshape(-1, 4) if boxes.size != 0 else jnp.array([[0, 0, 1, 1]], FLOAT32)
    size = image_size[:2].astype(np.int32)
    crop = _search(stream, size, *lax.stop_gradient((boxes, coverage)), aspects, areas, attempts)
    begin, extent = jnp.append(crop[:2], 0), jnp.append(crop[2:] - crop[:2], -1)
    box = crop.astype(FLOAT32) / jnp.tile(size, 2).astype(FLOAT32)
    return [begin.astype(image_size.dtype), extent.astype(image_size.dtype), box[None, None]]


@op("StatelessSampleDistortedBoundingBox")
def stateless_distorted_box(
    image_size: Array, boxes: Array, coverage: Array, seed: Value, *, aspect_ratio_range: Range,
    area_range: Range, max_attempts: int, use_image_if_no_bounding_boxes: bool,
) -> list[Array]:  # fmt: skip
    settings = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted_box(streams.from_seed(seed), image_size, boxes, coverage, *settings)


@op(
    "SampleDistortedBoundingBox",
    "SampleDistortedBoundingBoxV2",
    is_random=True,
    ignore=["seed", "seed2"],
)
def distorted_box(
    ctx: Context, image_size: Array, boxes: Array, coverage: Array | None = None, *,
    min_object_covered: float = 0.0, aspect_ratio_range: Range, area_range: Range,
    max_attempts: int, use_image_if_no_bounding_boxes: bool,
) -> list[Array]:  # fmt: skip
    coverage = jnp.asarray(min_object_covered, FLOAT32) if coverage is None else coverage
    settings = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted_box(streams.from_rng(ctx.key()), image_size, boxes, coverage, *settings)
