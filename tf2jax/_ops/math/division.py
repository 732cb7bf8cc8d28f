"""Quotients and remainders."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import Array, elementwise, op
from tf2jax._ops.math.common import (
    TRUE_COMPLEX_GRADIENT,
    Function,
    is_complex,
    is_empty,
    is_integer,
    rounding_once,
    widened,
    with_slopes,
    with_tangents,
)
from tf2jax._ops.math.half_sums import broadcasting
from tf2jax._values.checks import require


def _require_divisor(x: Array, y: Array) -> None:
    if is_integer(y) and not is_empty(x.shape):
        require(y != 0, "Integer division by zero.")


# Dividing twice stays finite where the divisor's square would underflow.
divide = with_tangents(
    jnp.true_divide,
    lambda t, _, x, y: t / y,
    lambda t, quotient, x, y: t * (-quotient / y),
)


def exact_quotient(x: Array, y: Array) -> Array:
    """A correctly rounded x / y, for results that jump at whole numbers.

    XLA would multiply by the reciprocal of a constant or broadcast divisor, which makes
    41 / 41 less than 1. A divisor that depends on `x` is neither, even under `vmap`.
    """
    x, y = lax.stop_gradient((x, y))
    return (widened(x) / widened(jnp.where(x != x, x, y))).astype(x.dtype)


@op("Div", "RealDiv", elementwise=True)
def div(x: Array, y: Array) -> Array:
    _require_divisor(x, y)
    return lax.div(*jnp.broadcast_arrays(x, y)) if is_integer(x) else broadcasting(divide)(x, y)


@op("TruncateDiv", elementwise=True)
def truncate_div(x: Array, y: Array) -> Array:
    return div(x, y) if is_integer(x) else jnp.trunc(exact_quotient(x, y))


@op("FloorDiv", elementwise=True, interval="floor_divide")
def floor_div(x: Array, y: Array) -> Array:
    if not is_integer(x):
        return lax.floor(exact_quotient(x, y))
    quotient = div(x, y)
    was_rounded_up = ((x < 0) != (y < 0)) & (quotient * y != x)
    return jnp.where(was_rounded_up, quotient - 1, quotient)


@op("Mod", "TruncateMod", elementwise=True)
def truncate_mod(x: Array, y: Array) -> Array:
    _require_divisor(x, y)
    return lax.rem(*jnp.broadcast_arrays(x, y))


def _floor_mod(x: Array, y: Array) -> Array:
    remainder = truncate_mod(x, y)
    return jnp.where(((remainder < 0) != (y < 0)) & (remainder != 0), remainder + y, remainder)


elementwise(
    FloorMod=broadcasting(
        with_tangents(_floor_mod, lambda t, *_: t, lambda t, _, x, y: t * -floor_div(x, y))
    ),
)


def _divide_or_zero(x: Array, y: Array) -> Array:
    is_zero = (y == 0) | (x * jnp.conj(y) == 0) if is_complex(x) else y == 0
    return jnp.where(is_zero, 0, x / y)


div_no_nan: Function = with_tangents(
    _divide_or_zero,
    lambda t, _, x, y: jnp.where(y == 0, 0, t) / jnp.where(y == 0, 1, y),
    lambda t, quotient, x, y: t * div_no_nan(-quotient, y),
)

xdivy: Function = with_slopes(
    lambda x, y: jnp.where(x == 0, 0, x / y),
    lambda _, x, y: xdivy((x != 0).astype(x.dtype), y),
    lambda quotient, x, y: xdivy(-quotient, y),
)

elementwise(DivNoNan=rounding_once(div_no_nan))
op("Xdivy", elementwise=True, limits=TRUE_COMPLEX_GRADIENT)(rounding_once(xdivy))
