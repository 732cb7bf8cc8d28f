"""The geometry of sliding windows, as TensorFlow's attributes give it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import is_fixed

Ints = tuple[int, ...]
Pads = list[tuple[Any, Any]]

FIRST_WINDOW_LIMIT = (
    "SAME padding is as TensorFlow documents it, and as its gradients, XLA and oneDNN have it. Its"
    " other CPU kernel shifts the windows by mistake if they leave 2 or more lines unread."
)


def spatial_axes(rank: int, data_format: str) -> tuple[int, ...]:
    channels_first = data_format.startswith("NC") or data_format == "CHANNELS_FIRST"
    return tuple(range(2, rank) if channels_first else range(1, rank - 1))


def spatial_part(values: Sequence[int], axes: Sequence[int], name: str) -> tuple[int, ...]:
    """The spatial entries of an attribute that must be 1 for the batch and the channels."""
    expect(len(values) == len(axes) + 2, f"{name} needs {len(axes) + 2} entries, not {values}.")
    expect(min(values) > 0, f"{name} must be positive, not {values}.")
    others = [value for axis, value in enumerate(values) if axis not in axes]
    expect(others == [1, 1], f"{name} must be 1 for the batch and the channels, not {values}.")
    return tuple(values[axis] for axis in axes)


def explicit_pads(flat: Sequence[int], axes: Sequence[int]) -> Pads:
    expect(len(flat) == 2 * len(axes) + 4, f"explicit_paddings has the wrong length: {flat}.")
    pads = [(flat[2 * axis], flat[2 * axis + 1]) for axis in axes]
    expect(
        min(flat) >= 0 and sum(flat) == sum(map(sum, pads)),
        f"explicit_paddings must not be negative, nor pad the batch or the channels: {flat}.",
    )
    return pads


def dilated(window: Sequence[Any], rates: Sequence[int]) -> list[Any]:
    return [(size - 1) * rate + 1 for size, rate in zip(window, rates, strict=True)]


def window_counts(sizes: Sequence[Any], window: Sequence[Any], strides: Sequence[int]) -> list[Any]:
    """How many windows fit along axes that are already padded."""
    triples = zip(sizes, window, strides, strict=True)
    return [jax.core.max_dim((size - extent) // stride + 1, 0) for size, extent, stride in triples]


def centered_pads(
    sizes: Sequence[Any], window: Sequence[Any], strides: Sequence[int], padding: str
) -> Pads:
    """Padding that centers the windows, and is negative where they do not reach the borders."""
    pads = []
    for size, extent, stride in zip(sizes, window, strides, strict=True):
        span = (size - (1 if padding == "SAME" else extent)) // stride * stride
        excess = span + extent - size
        halved = excess + (padding == "VALID")
        before = jax.core.max_dim(halved, 0) // 2 - jax.core.max_dim(-halved, 0) // 2
        pads.append((before, excess - before))
    return pads


def padded(x: Array, axes: Sequence[int], pads: Pads) -> Array:
    """Zeros around these axes. Unlike in `jnp.pad`, a negative width crops."""
    widths = dict(zip(axes, pads, strict=True))
    config = [(*widths.get(axis, (0, 0)), 0) for axis in range(x.ndim)]
    return lax.pad(x, np.zeros((), x.dtype), config)


def tiles(x: Array, axes: Sequence[int], window: Sequence[int]) -> Array:
    """Replace each axis with two: the windows that fit side by side, and the places in one."""
    for axis, size in reversed(list(zip(axes, window, strict=True))):
        count = x.shape[axis] // size
        x = lax.slice_in_dim(x, 0, count * size, axis=axis)
        x = x.reshape(*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    return x


def dimension_numbers(axes: Ints) -> lax.ConvDimensionNumbers:
    """For an input and an output with these spatial axes, and a kernel of [*window, in, out]."""
    rank = len(axes) + 2
    layout = (0, 1 if axes[0] == 2 else rank - 1, *axes)
    return lax.ConvDimensionNumbers(layout, (rank - 1, rank - 2, *range(rank - 2)), layout)


def window_pads(
    shape: Sequence[Any],
    axes: Sequence[int],
    window: Sequence[Any],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Pads:
    """The padding before and after each of `axes`, for a window that is already dilated."""
    sizes = [shape[axis] for axis in axes]
    if padding == "EXPLICIT":
        pads = explicit_pads(explicit_paddings, axes)
    else:
        expect(not explicit_paddings, f"explicit_paddings must be empty with {padding} padding.")
        pads = list(lax.padtype_to_pads(sizes, window, strides, padding))
    for size, extent, stride, pad in zip(sizes, window, strides, pads, strict=True):
        # TensorFlow gives an empty result for a window that is only a little too large.
        expect(
            not is_fixed(size, extent) or size + sum(pad) - extent > -2 * stride,
            f"A window of {tuple(window)} does not fit an input of shape {tuple(shape)}.",
        )
    return pads
