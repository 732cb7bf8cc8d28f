"""Quantizing by a scale alone, and straight back to floats."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.arithmetic import quotient, round_half_up, rounded, with_derivative_of
from tf2jax._ops.nn.common import check_shape
from tf2jax._ops.quantization.channels import along_axis
from tf2jax._values.checks import require

_MOST_BITS = 62


def largest_scale(level: Any, bound: Array) -> Array:
    """The scale that takes one end of a range to its level, if both lie on one side of zero."""
    return jnp.where(level * bound > 0, quotient(level, bound), jnp.finfo(bound.dtype).max)


def _round_trip(
    x: Array,
    low: Array,
    high: Array,
    bits: Any,
    signed: bool,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Array:
    expect(-1 <= axis < x.ndim, f"The axis {axis} is out of range for shape {x.shape}.")
    require((bits > 0) & (bits < _MOST_BITS + (not signed)), "num_bits is out of range.")
    x, low, high = lax.stop_gradient((x, low, high))
    if range_given:
        low, high = (
            along_axis(low, x.shape, axis, "input_min"),
            along_axis(high, x.shape, axis, "input_max"),
        )
        require(~(low > high), "input_min must not exceed input_max.")
    else:
        others = tuple(other for other in range(x.ndim) if other != axis)
        low = x.min(others, keepdims=True, initial=np.inf)
        high = x.max(others, keepdims=True, initial=-np.inf)
    # A product of twos is exact, which `pow` need not be.
    span = jnp.where(np.arange(_MOST_BITS) < bits - signed, 2, 1).astype(x.dtype).prod()
    first, last = (narrow_range - span) * signed, span - 1
    by_low, by_high = largest_scale(first, low), largest_scale(last, high)
    low_decides = by_low < by_high
    step = jnp.where(low_decides, quotient(low, first), quotient(high, last))
    if range_given:
        x = jnp.minimum(x, jnp.where(low_decides, last * step, high))
        x = jnp.maximum(x, jnp.where(low_decides, low, first * step))
    scaled = x * jnp.minimum(by_low, by_high)
    return rounded((round_half_up(scaled) if round_mode == "HALF_UP" else jnp.round(scaled)) * step)


@op("QuantizeAndDequantize")
def round_trip_v1(
    x: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> Array:
    low, high = jnp.asarray(input_min, x.dtype), jnp.asarray(input_max, x.dtype)
    y = _round_trip(x, low, high, num_bits, signed_input, range_given, "HALF_TO_EVEN", False, -1)
    return with_derivative_of(y, x)


@op("QuantizeAndDequantizeV2")
def round_trip_v2(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Array:
    y = _round_trip(
        x, low, high, num_bits, signed_input, range_given, round_mode, narrow_range, axis
    )
    return with_derivative_of(y, x)


@op("QuantizeAndDequantizeV3")
def round_trip_v3(
    x: Array,
    low: Array,
    high: Array,
    bits: Array,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Array:
    check_shape(bits, (), "num_bits")
    y = _round_trip(
        x, low, high, bits, signed_input, range_given, "HALF_TO_EVEN", narrow_range, axis
    )
    return with_derivative_of(y, x)


def _within_range(values: Array, x: Array, low: Array, high: Array, axis: int) -> Array:
    low, high = (
        along_axis(end, x.shape, axis if end.ndim else -1, "Each end of the range")
        for end in (low, high)
    )
    return jnp.where((x >= low) & (x <= high), values, 0)


@op("QuantizeAndDequantizeV4")
def round_trip_v4(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Array:
    y = _round_trip(
        x, low, high, num_bits, signed_input, range_given, round_mode, narrow_range, axis
    )
    # TensorFlow's gradient goes by the range's inputs, even without `range_given`.
    return with_derivative_of(y, _within_range(x, x, low, high, axis))


@op("QuantizeAndDequantizeV4Grad")
def round_trip_v4_grad(grad: Array, x: Array, low: Array, high: Array, *, axis: int) -> list[Array]:
    check_shape(grad, x.shape, "gradients")
    return [_within_range(grad, x, low, high, axis), jnp.zeros_like(low), jnp.zeros_like(high)]
