"""Arithmetic, logic and comparison, element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.registry import Array, elementwise, op
from tf2jax._stablehlo.records import Fields
from tf2jax._stablehlo.rewriting.idioms import RELU
from tf2jax._stablehlo.semantics.sorting import total_order
from tf2jax._values.precision import kind_of

Function = Callable[..., Any]


def _or_on_bools(on_numbers: Function, on_bools: Function) -> Function:
    return lambda a, b: (on_bools if a.dtype == bool else on_numbers)(a, b)


def _power(base: Array, exponent: Array) -> Array:
    if kind_of(base.dtype) != "i":
        return lax.pow(base, exponent)
    result = jnp.where((exponent < 0) & (abs(base) != 1), 0, 1).astype(base.dtype)
    for bit in range(jnp.iinfo(base.dtype).bits):
        result, base = jnp.where(exponent >> bit & 1, result * base, result), base * base
    return result


def _newer(name: str) -> Function:
    """For an op that only a jaxlib can read whose JAX has this function."""
    return lambda *args, **options: getattr(lax, name)(*args, **options)


PLAIN: dict[str, Function] = {
    "abs": lambda x: x if x.dtype.kind == "u" else lax.abs(x),
    "add": _or_on_bools(lax.add, lax.bitwise_or),
    "and": lax.bitwise_and,
    "atan2": lax.atan2,
    "ceil": lax.ceil,
    "clamp": lax.clamp,
    "complex": lax.complex,
    "count_leading_zeros": lax.clz,
    "divide": lax.div,
    "floor": lax.floor,
    "fma": _newer("fma"),
    "imag": jnp.imag,
    "is_finite": lax.is_finite,
    "maximum": _or_on_bools(lax.max, lax.bitwise_or),
    "minimum": _or_on_bools(lax.min, lax.bitwise_and),
    "multiply": _or_on_bools(lax.mul, lax.bitwise_and),
    "negate": lax.neg,
    "not": lax.bitwise_not,
    "or": lax.bitwise_or,
    "popcnt": lax.population_count,
    "power": _power,
    "real": jnp.real,
    "remainder": lax.rem,
    "round_nearest_afz": lambda x: lax.round(x, lax.RoundingMethod.AWAY_FROM_ZERO),
    "round_nearest_even": lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    "select": lax.select,
    "shift_left": lax.shift_left,
    "shift_right_arithmetic": lax.shift_right_arithmetic,
    "shift_right_logical": lax.shift_right_logical,
    "sign": lax.sign,
    "subtract": lax.sub,
    "xor": lax.bitwise_xor,
}
_APPROXIMATED: dict[str, Function] = {
    "cbrt": lax.cbrt,
    "cosine": lax.cos,
    "exp2": lax.exp2,
    "exponential": lax.exp,
    "exponential_minus_one": lax.expm1,
    "log": lax.log,
    "log2": _newer("log2"),
    "log_plus_one": lax.log1p,
    "logistic": lax.logistic,
    "rsqrt": lax.rsqrt,
    "sine": lax.sin,
    "sqrt": lax.sqrt,
    "tan": lax.tan,
    "tanh": lax.tanh,
}
_COMPARISONS = {"EQ": lax.eq, "NE": lax.ne, "LT": lax.lt, "LE": lax.le, "GT": lax.gt, "GE": lax.ge}


def _approximated(function: Function, x: Array, *, result_accuracy: Fields | None = None) -> Array:
    # A tolerance picks among one platform's kernels, and the best is within it on any.
    is_default = result_accuracy is None or result_accuracy["mode"] == "DEFAULT"
    return function(x) if is_default else function(x, accuracy=lax.AccuracyMode.HIGHEST)


for _name, _function in PLAIN.items():
    elementwise(**{f"stablehlo.{_name}": _function})
for _name, _function in _APPROXIMATED.items():
    op(f"stablehlo.{_name}")(functools.partial(_approximated, _function))


@op("stablehlo.compare")
def compare(a: Array, b: Array, *, comparison_direction: str, compare_type: str = "") -> Array:
    if compare_type == "TOTALORDER":
        a, b = total_order(a), total_order(b)
    return _COMPARISONS[comparison_direction](a, b)


@op("stablehlo.reduce_precision")
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    return lax.reduce_precision(x, exponent_bits, mantissa_bits)


@op("stablehlo.convert")
def convert(x: Array, *, result_dtype: np.dtype) -> Array:
    drops_imaginary_part = x.dtype.kind == "c" and result_dtype.kind != "c"
    return lax.convert_element_type(x.real if drops_imaginary_part else x, result_dtype)


@op(RELU)
def relu(x: Array) -> Array:
    return jax.nn.relu(x) if get_config("infer_relu_from_jax2tf") else jnp.maximum(x, 0)
