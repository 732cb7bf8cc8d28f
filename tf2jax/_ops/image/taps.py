"""Resampling one axis of an image as a weighted sum of a few of its lines."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, Static
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_rank, is_fixed

_MOST_UNROLLED_TAPS = 8


def numpy_for(*sizes: Any) -> Any:
    """NumPy where the sizes are plain numbers.

    It rounds each step as TensorFlow's kernels do, whereas XLA may fuse a product with a
    sum, and so move a position that lies on the border between two pixels.
    """
    return np if is_fixed(*sizes) else jnp


def output_size(images: Any, size: Static) -> list[Any]:
    check_rank(images, 4, "images")
    expect(size.shape == (2,), f"The size must hold a height and a width, not {size.tolist()}.")
    expect(
        all(not is_fixed(dim) or dim > 0 for dim in [*size.tolist(), *images.shape[1:3]]),
        f"Images of shape {images.shape} cannot be resized to {size.tolist()}.",
    )
    return size.tolist()


def take_lines(x: Array, indices: Any, axis: int) -> Array:
    return jnp.take(x, indices.astype(np.int32), axis, mode="clip")


def take_pixels(images: Array, examples: Array, rows: Array, columns: Array) -> Array:
    """A grid of pixels from each of `examples`; indices beyond the border read the border."""
    indices = [jnp.maximum(x, 0).astype(np.int32) for x in (examples[:, None, None], rows, columns)]
    return images.at[tuple(indices)].get(mode="clip")


def along(vector: Any, axis: int) -> Array:
    """A vector shaped to broadcast along one axis of a batch of images."""
    return jnp.expand_dims(vector, [other for other in range(4) if other != axis])


def weighted_lines(x: Array, axis: int, indices: Any, weights: Any, used: Any = None) -> Array:
    """Sum lines over taps. `indices`, `weights` and `used` are [taps, output size].

    A tap that is not `used` adds nothing, even where its line is NaN or infinite.
    """

    def term(index: Any, weight: Any, is_used: Any) -> Array:
        lines = take_lines(x, index, axis)
        if is_used is not None:
            lines = jnp.where(along(is_used, axis), lines, 0)
        return lines * along(weight.astype(x.dtype), axis)

    count = indices.shape[0]
    shape = (*x.shape[:axis], indices.shape[1], *x.shape[axis + 1 :])
    total = jnp.zeros(shape, x.dtype)
    if is_fixed(count) and count <= _MOST_UNROLLED_TAPS:
        for tap in range(count):
            total += term(indices[tap], weights[tap], None if used is None else used[tap])
        return total
    return manual_axes.scan(
        lambda sum_, tap: (sum_ + term(*tap), None), total, (indices, weights, used)
    )[0]
