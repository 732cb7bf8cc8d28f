"""Pooling axis by axis. On a CPU, XLA's windows are slow, and so above all are their gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.common import lowest
from tf2jax._ops.nn.windows import Ints


def _identity(combine: Callable[..., Any], dtype: Any) -> np.ndarray:
    return lowest(dtype) if combine is lax.max else np.zeros((), dtype)


def by_windows(
    x: Array, combine: Callable[..., Any], window: Ints, strides: Ints, pads: Sequence[Any]
) -> Array:
    return lax.reduce_window(x, _identity(combine, x.dtype), combine, window, strides, pads)


def _places(x: Array, axis: int, width: int, stride: int) -> Sequence[Array]:
    """For each place along the window, the lines that it meets."""
    count = (x.shape[axis] - width) // stride + 1
    # The gradient of a strided slice is slow, so the lines are first dealt out into phases.
    rounds = count + (width - 1) // stride
    x = windows.padded(x, [axis], [(0, rounds * stride - x.shape[axis])])
    phases = jnp.unstack(windows.tiles(x, [axis], [stride]), axis=axis + 1)
    starts = (divmod(place, stride) for place in range(width))
    return [lax.slice_in_dim(phases[phase], at, at + count, axis=axis) for at, phase in starts]


def _first_maximum(best: Array, other: Array) -> Array:
    return lax.select((other > best) | (other != other), other, best)


def _by_axes(
    x: Array, combine: Callable[..., Any], window: Ints, strides: Ints, pads: Sequence[Any]
) -> Array:
    x = lax.pad(x, _identity(combine, x.dtype), [(before, after, 0) for before, after in pads])
    merge: Callable[..., Array] = _first_maximum if combine is lax.max else combine
    # The last axis goes first, so that of equal elements the first one wins, as in TensorFlow.
    for axis in reversed(range(x.ndim)):
        if (window[axis], strides[axis]) != (1, 1):
            parts = _places(x, axis, window[axis], strides[axis])
            x = functools.reduce(merge, parts)
    return x


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def by_platform(x: Array, *how: Any) -> Array:
    """The `lax.max` or the `lax.add` of each window. There must be no NaN for a maximum."""
    return lax.platform_dependent(
        x, cpu=lambda x: _by_axes(x, *how), default=lambda x: by_windows(x, *how)
    )
