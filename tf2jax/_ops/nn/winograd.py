"""Winograd's F(2x2, 3x3): a 3x3 convolution with 16 products for each 36 of the plain way."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array
from tf2jax._ops.nn.arithmetic import after


def _of_input(x: Array, axis: int) -> Array:
    """Tiles of four lines, two apart. Their transform lies on a new first axis."""
    a, b, c, d = (lax.slice_in_dim(x, i, x.shape[axis] - 3 + i, 2, axis) for i in range(4))
    return jnp.stack([a - c, b + c, c - b, b - d])


def _of_kernel(kernel: Array) -> Array:
    a, b, c = jnp.unstack(kernel, axis=1)
    return jnp.stack([a, (a + b + c) / 2, (a - b + c) / 2, c])


def _to_output(products: Array, axis: int) -> Array:
    a, b, c, d = jnp.unstack(products)
    return jnp.stack([a + b + c, b - c - d], axis)


def convolve(x: Array, kernel: Array, pads: Sequence[tuple[int, int]]) -> Array:
    """Of [batch, height, width, depth], with stride 1."""
    counts = [size + sum(pad) - 2 for size, pad in zip(x.shape[1:], pads, strict=False)]
    whole = [(low, high + count % 2, 0) for (low, high), count in zip(pads, counts, strict=True)]
    x = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *whole, (0, 0, 0)])
    tiles = _of_input(_of_input(x, 2), 2)
    products = jnp.einsum("ijnhwc,ijco->ijnhwo", tiles, _of_kernel(_of_kernel(after(kernel, x))))
    y = _to_output(_to_output(products, 3), 4)
    return lax.collapse(lax.collapse(y, 3, 5), 1, 3)[:, : counts[0], : counts[1]]
