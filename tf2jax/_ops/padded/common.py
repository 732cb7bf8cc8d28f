"""What the handlers share, for tensors that may or may not be padded."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, is_padded
from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._values import padded
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import host_tensor, to_device


def dims_of(x: Any) -> list[Any]:
    return [x.size if is_padded(x) and axis == x.axis else n for axis, n in enumerate(x.shape)]


def array_of(x: Any) -> jax.Array:
    return x.harmless() if is_padded(x) else to_device(x)


def bounded_shape(call: PaddedCall, dims: list[Any]) -> tuple[np.ndarray, int, Any]:
    """A shape with one traced size: the shape at its bound, that axis, and its size."""
    axes = [axis for axis, size in enumerate(dims) if not is_number(size)]
    call.expect(len(axes) <= 1 and dims)
    expect(not any(map(is_negative, dims)), "A size is negative.")
    axis = axes[0] if axes else 0
    size, bound = call.bounded(dims[axis])
    shape: Any = host_tensor([*dims[:axis], bound, *dims[axis + 1 :]], np.int64)
    return shape, axis, size


def real_places(x: Any) -> jax.Array:
    """True for each element that is not padding."""
    everywhere = jnp.ones(x.shape, bool)
    return x.like(everywhere).filled(False) if is_padded(x) else everywhere


def rows_at(array: jax.Array, axis: int, positions: jax.Array) -> jax.Array:
    if array.shape[axis] == 0:
        return padded.resized(array, axis, positions.shape[0])
    return array.take(positions, axis, mode="clip")


def paired(call: PaddedCall, data: Any, ids: Any, rank: int) -> tuple[jax.Array, Any]:
    """The data as an array, and its ids with the size that both have on one of `rank` axes."""
    pair = PaddedCall(call.ctx, [data, ids])
    if not any(map(is_padded, pair.inputs)):
        return to_device(data), ids
    axis = pair.first.axis
    call.expect(axis < rank)
    (data, ids), size = pair.aligned({0: axis, 1: axis})
    return to_device(data), padded.make(ids, axis, size, call.origin)
