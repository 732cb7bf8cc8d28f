"""Comparisons, logic, choices, and the bits of integers."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Value, elementwise, op
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import can_broadcast, expect
from tf2jax._ops.math.half_sums import broadcasting
from tf2jax._values.tensors import is_host, to_device, to_static


def _distance(y: Array) -> Array:
    return jnp.clip(y, 0, 8 * y.dtype.itemsize - 1)


elementwise({"moves_data": True}, SelectV2=broadcasting(jnp.where))
elementwise(
    Less=jnp.less,
    LessEqual=jnp.less_equal,
    Greater=jnp.greater,
    GreaterEqual=jnp.greater_equal,
    LogicalAnd=jnp.logical_and,
    LogicalOr=jnp.logical_or,
    LogicalNot=jnp.logical_not,
    BitwiseAnd=jnp.bitwise_and,
    BitwiseOr=jnp.bitwise_or,
    BitwiseXor=jnp.bitwise_xor,
    Invert=jnp.invert,
    LeftShift=lambda x, y: jnp.left_shift(x, _distance(y)),
    RightShift=lambda x, y: jnp.right_shift(x, _distance(y)),
    PopulationCount=lambda x: lax.population_count(x).astype(np.uint8),
)


@op("Equal", elementwise=True, compares=True)
def equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    return x == y if incompatible_shape_error or can_broadcast(x, y) else False


@op("NotEqual", elementwise=True, compares=True)
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    return x != y if incompatible_shape_error or can_broadcast(x, y) else True


@op("ApproximateEqual", elementwise=True, broadcasts=False)
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Array:
    expect(x.shape == y.shape, f"The shapes {x.shape} and {y.shape} must be equal.")
    return jnp.abs(x - y) <= tolerance


@op("Select", moves_data=True)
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
    return to_device(x) != 0
