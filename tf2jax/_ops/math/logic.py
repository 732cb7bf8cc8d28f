"""Comparisons, logic, choices, and the bits of integers."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import expect
from tf2jax._runtime.registry import Array, TfDType, Value, elementwise, op
from tf2jax._runtime.values import Wide, is_host, to_static
from tf2jax._runtime.wide import as_array

elementwise(
    Less=jnp.less,
    LessEqual=jnp.less_equal,
    Greater=jnp.greater,
    GreaterEqual=jnp.greater_equal,
    LogicalAnd=jnp.logical_and,
    LogicalOr=jnp.logical_or,
    LogicalNot=jnp.logical_not,
    SelectV2=jnp.where,
    BitwiseAnd=jnp.bitwise_and,
)
elementwise(BitwiseXor=jnp.bitwise_xor, Invert=jnp.invert, may_overflow=True)


def _can_broadcast(x: Array, y: Array) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


@op("Equal")
def equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    return x == y if incompatible_shape_error or _can_broadcast(x, y) else False


@op("NotEqual")
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    return x != y if incompatible_shape_error or _can_broadcast(x, y) else True


@op("ApproximateEqual")
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Array:
    expect(x.shape == y.shape, f"The shapes {x.shape} and {y.shape} must be equal.")
    return jnp.abs(x - y) <= tolerance


@op("Select")
def select(condition: Array, x: Array, y: Array) -> Array:
    expect(x.shape == y.shape, f"The shapes {x.shape} and {y.shape} must be equal.")
    expect(
        condition.shape in ((), x.shape[:1], x.shape),
        f"A condition of shape {condition.shape} fits no rows or elements of {x.shape}.",
    )
    return jnp.where(lax.expand_dims(condition, range(condition.ndim, x.ndim)), x, y)


@op("ToBool")
def to_bool(x: Value) -> Any:
    if x.shape:
        return all(size != 0 for size in x.shape)
    if is_host(x):
        return bool(to_static(x, "input").item() != (b"" if x.dtype == STRING else 0))
    return as_array(x) != 0


def _distance(y: Array, dtype: np.dtype) -> Array:
    return jnp.clip(y, 0, 8 * dtype.itemsize - 1)


# It treats each word on its own, so like a rearrangement it keeps all 64 bits of a random key.
@op("BitwiseOr", moves_data=True)
def bitwise_or(x: Array, y: Array) -> Array:
    return x | y


@op("LeftShift", may_overflow=True)
def left_shift(x: Array, y: Array, *, T: TfDType) -> Array | Wide:
    distance = _distance(y, T)
    if np.uint64 == T and x.dtype == np.uint32:
        # TensorFlow joins the two words of a random key this way.
        high = jnp.where(distance < 32, x >> (32 - distance), x << (distance - 32))
        return Wide(jnp.stack([x << distance, high], -1), T)
    return jnp.left_shift(x, distance)


@op("RightShift", may_overflow=True)
def right_shift(x: Array, y: Array, *, T: TfDType) -> Array:
    return jnp.right_shift(x, _distance(y, T))


@op("PopulationCount")
def population_count(x: Array, *, T: TfDType) -> Array:
    # A negative int64 that is held in 32 bits has a high word of ones.
    hidden_bits = 8 * (T.itemsize - x.dtype.itemsize)
    return (lax.population_count(x) + jnp.where(x < 0, hidden_bits, 0)).astype(np.uint8)
