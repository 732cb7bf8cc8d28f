"""Making arrays from one or two values."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.partial_eval import MAX_HOST_SIZE, fits
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._formats.budgets import enforce
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import Dims, as_shape, expect
from tf2jax._ops.math.half_sums import broadcast
from tf2jax._values import variants
from tf2jax._values.tensors import is_tensor


@op("Fill", moves_data=True)
def fill(dims: Static, value: Array) -> Array:
    # Old graphs give the value as a vector of one element.
    expect(value.shape in ((), (1,)), f"The value must be a scalar, not of shape {value.shape}.")
    return broadcast(value.reshape(()), as_shape(dims))


def full(shape: Dims, number: int, dtype: np.dtype) -> Any:
    if dtype == STRING:
        size = math.prod(shape) * STRING.itemsize
        enforce("max_expanded_bytes", size, "The strings would take {} bytes on the host.")
        return np.full(shape, b"", STRING)
    if fits(shape, MAX_HOST_SIZE):
        return np.full(shape, number, dtype)
    return jnp.full(shape, number, dtype)


@op("Empty", ignore=["init"])
def empty(shape: Static, *, dtype: np.dtype) -> Any:
    return full(as_shape(shape), 0, dtype)


@op("ZerosLike", elementwise=True, moves_data=True)
def zeros_like(x: Value) -> Any:
    return full(x.shape, 0, x.dtype) if is_tensor(x) else variants.zeros_like(x)


@op("OnesLike", elementwise=True)
def ones_like(x: Value) -> Any:
    expect(is_tensor(x) and x.dtype != STRING, "This op needs a tensor of numbers.")
    return full(x.shape, 1, x.dtype)


@op("OneHot", moves_data=True)
def one_hot(indices: Array, depth: Static, on: Array, off: Array, *, axis: int) -> Array:
    expect(-1 <= axis <= indices.ndim, f"The axis {axis} is not in [-1, {indices.ndim}].")
    expect(depth.ndim == on.ndim == off.ndim == 0, "The depth and the values must be scalars.")
    axis %= indices.ndim + 1
    shape = (*indices.shape[:axis], *as_shape(depth), *indices.shape[axis:])
    indices = lax.expand_dims(indices, [axis]).astype(jnp.promote_types(indices.dtype, np.int32))
    is_hot = indices == lax.broadcasted_iota(indices.dtype, shape, axis)
    return lax.stop_gradient(jnp.where(is_hot, on, off))
