"""Arithmetic that rounds step by step, and values that borrow another value's derivative.

XLA fuses a product with a sum, regroups constants, and divides by way of a reciprocal. Each
moves the last bit, which decides the result when a `floor` or a comparison comes next.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array


def rounded(x: Any) -> Any:
    """The same value, which XLA does not merge with the next operation."""
    return jnp.where(jnp.isnan(x), np.nan, x) if isinstance(x, jax.Array) else x


def after(x: Array, other: Array) -> Array:
    """The same value, which XLA cannot compute before `other`, and so does not hold for long.

    On a CPU, XLA runs whatever it can as early as it can, and drops `optimization_barrier` first.
    """
    first = lax.stop_gradient(other)[(0,) * other.ndim]
    return x * jnp.where(first * 0 > 1, np.zeros((), x.dtype), np.ones((), x.dtype))


def quotient(a: Any, b: Any) -> Any:
    """`a / b`, correctly rounded."""
    if not isinstance(a, jax.Array) and not isinstance(b, jax.Array):
        return a / b
    dtype = jnp.result_type(a, b)
    a, b = jnp.broadcast_arrays(rounded(jnp.asarray(a, dtype)), jnp.asarray(b, dtype))
    return rounded(a / jnp.where(jnp.isnan(a) | jnp.isnan(b), np.nan, b))


def round_half_away(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.AWAY_FROM_ZERO)


def round_half_up(x: Array) -> Array:
    return jnp.floor(rounded(x) + 0.5)


@jax.custom_jvp
def _first(value: Array, surrogate: Array) -> Array:
    return value


@_first.defjvp
def _first_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _first(*primals), tangents[1]


def with_derivative_of(value: Array, surrogate: Array) -> Array:
    """`value`, differentiated as if it were `surrogate`."""
    return _first(lax.stop_gradient(value), surrogate)


def safe_sqrt(x: Array) -> Array:
    """A square root with a slope of 0, not infinity, at 0."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))
