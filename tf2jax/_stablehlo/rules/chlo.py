"""The ops of the `chlo` dialect, which a module holds as themselves or as composites."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, elementwise, op
from tf2jax._stablehlo.records import Fields
from tf2jax._stablehlo.rules.elementwise import PLAIN, compare
from tf2jax._stablehlo.semantics import products

_SAME_IN_LAX = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "bessel_i1e", "conj", "cosh", "digamma"),
    *("erf", "erf_inv", "erfc", "lgamma", "polygamma", "sinh", "square", "tan", "zeta"),
)
_FUNCTIONS: dict[str, Any] = {name: getattr(lax, name) for name in _SAME_IN_LAX} | {
    "is_inf": jnp.isinf,
    "is_neg_inf": jnp.isneginf,
    "is_pos_inf": jnp.isposinf,
    "next_after": lax.nextafter,
}
_BROADCASTING = (
    *("add", "and", "atan2", "complex", "divide", "maximum", "minimum", "multiply", "next_after"),
    *("or", "polygamma", "power", "remainder", "select", "shift_left", "shift_right_arithmetic"),
    *("shift_right_logical", "subtract", "xor", "zeta"),
)

elementwise(**{f"chlo.{name}": function for name, function in _FUNCTIONS.items()})
elementwise(**{"chlo.mulhi": lax.mulhi})
for _name in ("erf", "tan"):
    elementwise(**{f"custom_call.mhlo.{_name}": _FUNCTIONS[_name]})
for _platform in ("cpu", "cu", "hip"):
    for _name in ("digamma", "lgamma"):
        elementwise(**{f"custom_call.{_platform}_{_name}_ffi": _FUNCTIONS[_name]})


def _aligned(arrays: tuple[Array, ...], axes: tuple[int, ...]) -> list[Array]:
    """`axes` places the axes of the operand with fewer; by default they are the last."""
    rank = max(x.ndim for x in arrays)
    added = [axis for axis in range(rank) if axis not in axes]
    return jnp.broadcast_arrays(
        *(lax.expand_dims(x, added) if axes and x.ndim < rank else x for x in arrays)
    )


def _broadcasting(
    function: Callable[..., Any], *arrays: Array, broadcast_dimensions: tuple[int, ...] = ()
) -> Array:
    return function(*_aligned(arrays, broadcast_dimensions))


for _name in _BROADCASTING:
    op(f"chlo.broadcast_{_name}")(functools.partial(_broadcasting, (PLAIN | _FUNCTIONS)[_name]))


@op("chlo.broadcast_compare")
def broadcast_compare(
    *arrays: Array,
    comparison_direction: str,
    compare_type: str = "",
    broadcast_dimensions: tuple[int, ...] = (),
) -> Array:
    a, b = _aligned(arrays, broadcast_dimensions)
    return compare(a, b, comparison_direction=comparison_direction, compare_type=compare_type)


@op("chlo.constant_like")
def constant_like(x: Array, *, value: float) -> Array:
    return jnp.full_like(x, value)


@op("chlo.ragged_dot")
def ragged_dot(
    a: Array,
    b: Array,
    group_sizes: Array,
    *,
    ragged_dot_dimension_numbers: Fields,
    precision_config: tuple[str, ...] = (),
    result_dtype: np.dtype,
) -> Array:
    given = ragged_dot_dimension_numbers
    numbers = lax.RaggedDotDimensionNumbers(
        products.dot_dimensions(given),
        given.get("lhs_ragged_dimensions", ()),
        given.get("rhs_group_dimensions", ()),
    )
    precision = products.precision_of(precision_config)
    return lax.ragged_dot_general(a, b, group_sizes, numbers, precision, result_dtype)
