"""Sums, products, powers and extremes of tensors, element by element."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Rule, Static, Value, elementwise, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import (
    TRUE_COMPLEX_GRADIENT,
    Function,
    is_complex,
    is_integer,
    with_slopes,
    with_tangents,
)
from tf2jax._ops.math.division import xdivy
from tf2jax._ops.math.half_sums import broadcasting
from tf2jax._ops.math.strong_zero import scale_unless_zero
from tf2jax._values import variants
from tf2jax._values.checks import require
from tf2jax._values.tensors import (
    Symbolic,
    host_tensor,
    is_host,
    is_tensor,
    to_device,
    to_static,
)


def _extreme(function: Function, first_wins: Function) -> Function:
    """At a tie the whole gradient goes to the first argument."""
    return with_tangents(
        function,
        lambda t, _, x, y: jnp.where(first_wins(x, y), t, 0),
        lambda t, _, x, y: jnp.where(first_wins(x, y), 0, t),
    )


def _zero_where_second_is(x: Array, y: Array) -> Array:
    return jnp.where(y == 0, 0, x * y)


def _times_logarithm(logarithm: Function, offset: int) -> Function:
    return with_slopes(
        lambda x, y: jnp.where(x == 0, 0, x * logarithm(y)),
        lambda _, x, y: logarithm(y),
        lambda _, x, y: xdivy(x, y + offset if offset else y),
    )


xlogy = _times_logarithm(lax.log, 0)
xlog1py = _times_logarithm(lax.log1p, 1)
_mul_no_nan = with_tangents(
    _zero_where_second_is,
    lambda t, _, x, y: jnp.where(y == 0, 0, t) * y,
    lambda t, _, x, y: scale_unless_zero(t, x),
)

op("Xlogy", elementwise=True, limits=TRUE_COMPLEX_GRADIENT)(broadcasting(xlogy))
op("Xlog1py", elementwise=True, limits=TRUE_COMPLEX_GRADIENT)(broadcasting(xlog1py))
op("MulNoNan", elementwise=True, limits=TRUE_COMPLEX_GRADIENT)(broadcasting(_mul_no_nan))


def _concatenate(x: Static, y: Static) -> np.ndarray:
    return np.asarray(np.add(x, y), object)


_JOINING = Rule(_concatenate, on_host=True, fixed_shapes=True)
_add = broadcasting(jnp.add)
elementwise({"interval": "add", "on_strings": _JOINING}, Add=_add, AddV2=_add)
elementwise({"interval": "subtract"}, Sub=broadcasting(jnp.subtract))
elementwise({"interval": "multiply"}, Mul=broadcasting(jnp.multiply))
elementwise({"interval": "maximum"}, Maximum=broadcasting(_extreme(jnp.maximum, jnp.greater_equal)))
elementwise({"interval": "minimum"}, Minimum=broadcasting(_extreme(jnp.minimum, jnp.less_equal)))
elementwise(
    Atan2=broadcasting(jnp.arctan2),
    NextAfter=with_tangents(jnp.nextafter, lambda t, *_: t, None),
)


@op("SquaredDifference", elementwise=True)
def squared_difference(x: Array, y: Array) -> Array:
    difference = broadcasting(jnp.subtract)(x, y)
    return difference * jnp.conj(difference)


def _logarithm_or_zero(x: Array) -> Array:
    return lax.log(jnp.where(x != 0 if is_complex(x) else x > 0, x, 1))


def _power(x: Array, y: Array) -> Array:
    if not is_complex(x):
        return jnp.power(x, y)
    # TensorFlow takes exp(y * log(x)), so its complex 0 ** 0 is NaN.
    return jnp.where((x == 0) & (y.real > 0), 0, jnp.where((x == 0) & (y == 0), np.nan, x**y))


_inexact_power: Function = with_slopes(
    _power,
    # The base is guarded, not the exponent: XLA turns a constant one into products.
    lambda _, x, y: y * _inexact_power(jnp.where((y == 0) & (x == 0), 1, x), y - 1),
    lambda result, x, y: result * _logarithm_or_zero(x),
)


@op("Pow", elementwise=True)
def power(x: Array, y: Array) -> Array:
    if not is_integer(x):
        return broadcasting(_inexact_power)(x, y)
    x, y = jnp.broadcast_arrays(x, y)
    require(y >= 0, "Integers to negative integer powers are not allowed.")
    result, square = jnp.ones_like(x), x
    for bit in range(jnp.iinfo(y.dtype).max.bit_length()):
        result = jnp.where((y >> bit) & 1 == 1, result * square, result)
        square = square * square
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, result)


def _clip(x: Array, low: Array, high: Array) -> Array:
    if not is_complex(x):
        # A bound that is NaN does not clip.
        x = jnp.where(high < x, high, x)
        return jnp.where(x < low, low, x)
    return lax.complex(_clip(x.real, low.real, high.real), _clip(x.imag, low.imag, high.imag))


_clip_real = with_tangents(
    _clip,
    lambda t, _, x, low, high: jnp.where((x < low) | (x > high), 0, t),
    lambda t, _, x, low, high: jnp.where(x < low, t, 0),
    lambda t, _, x, low, high: jnp.where(x > high, t, 0),
)


@op("ClipByValue", elementwise=True, broadcasts=False)
def clip_by_value(x: Array, low: Array, high: Array) -> Array:
    expect(
        {low.shape, high.shape} <= {(), x.shape},
        f"The bounds must be scalars or have shape {x.shape}, not {low.shape} and {high.shape}.",
    )
    return (_clip if is_complex(x) else broadcasting(_clip_real))(x, low, high)


@op("AddN", elementwise=True, broadcasts=False)
@op("AccumulateNV2", elementwise=True, broadcasts=False, ignore=["shape"])
def add_n(terms: list[Value]) -> Any:
    if not all(map(is_tensor, terms)):
        return functools.reduce(variants.add, terms)
    shapes = [term.shape for term in terms]
    expect(all(shape == shapes[0] for shape in shapes), f"The shapes {shapes} must be equal.")
    if not all(map(is_host, terms)):
        return functools.reduce(jnp.add, map(to_device, terms))
    with np.errstate(all="ignore"):
        total = functools.reduce(np.add, (to_static(term, "inputs") for term in terms))
    is_symbolic = any(isinstance(term, Symbolic) for term in terms)
    return host_tensor(total, terms[0].dtype) if is_symbolic else np.asarray(total)


@op("Cross")
def cross(a: Array, b: Array) -> Array:
    expect(
        a.shape == b.shape and a.shape[-1:] == (3,),
        f"The shapes {a.shape} and {b.shape} must be equal and end in 3.",
    )
    return jnp.cross(a, b)
