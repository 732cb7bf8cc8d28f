"""Drawing the outlines of boxes on images."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
_COLOURS = np.array([
    [2, 2, 0, 2], [0, 0, 2, 2], [2, 0, 0, 2], [0, 2, 0, 2], [1, 0, 1, 2],
    [1, 1, 0, 2], [1, 0, 0, 2], [0, 0, 1, 2], [0, 2, 2, 2], [2, 0, 2, 2],
], np.float32) / 2  # fmt: skip


def _along(ends: Array, size: int) -> tuple[Array, Array]:
    """Which pixels of an axis lie between two ends, and which on one, for each image."""
    ends = jnp.trunc(ends * (size - 1))
    # What int64 cannot hold becomes its least value in TensorFlow.
    ends = jnp.where(jnp.abs(ends) < 2.0**63, ends, -np.inf)
    first, last, pixels = ends[:, :1], ends[:, 1:], jnp.arange(size, dtype=np.float32)[None]
    return (pixels >= first) & (pixels <= last), (pixels == first) | (pixels == last)


@op("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_boxes(images: Array, boxes: Array, colours: Array | None = None) -> Array:
    expect(
        images.ndim == 4 and boxes.ndim == 3 and boxes.shape[::2] == (images.shape[0], 4),
        f"Boxes of shape {boxes.shape} do not fit images of shape {images.shape}.",
    )
    _, height, width, depth = images.shape
    expect(depth in (1, 3, 4), f"An image cannot have {depth} channels.")
    if colours is not None:
        expect(colours.ndim == 2 and colours.shape[1] >= depth, "The colours lack channels.")
    if colours is None or colours.size == 0:
        colours = jnp.asarray(np.ones_like(_COLOURS) if depth == 1 else _COLOURS)
    chosen = colours[jnp.arange(boxes.shape[1]) % colours.shape[0], :depth].astype(images.dtype)

    def draw(canvas: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        box, colour = step
        in_rows, on_row = (x[:, :, None, None] for x in _along(box[:, 0::2], height))
        in_columns, on_column = (x[:, None, :, None] for x in _along(box[:, 1::2], width))
        is_drawn = in_rows & in_columns & (on_row | on_column)
        return jnp.where(is_drawn, colour[None, None, None], canvas), None

    return lax.stop_gradient(manual_axes.scan(draw, images, (boxes.swapaxes(0, 1), chosen))[0])
