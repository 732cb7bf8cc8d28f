"""Converting between floats and the integers that stand for a range of them."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.arithmetic import quotient, round_half_away, round_half_up, rounded
from tf2jax._ops.quantization.channels import along_axis
from tf2jax._ops.quantization.round_trip import largest_scale
from tf2jax._values.checks import require

# The largest float32 that fits an int32.
_BELOW_INT32_MAX = 2147483520.0


def _levels(dtype: np.dtype) -> tuple[float, float]:
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def _range(x: Array, low: Array, high: Array, mode: str, axis: int) -> tuple[Array, Array]:
    expect(mode != "MIN_FIRST" or axis == -1, "The mode MIN_FIRST takes no axis.")
    return along_axis(low, x.shape, axis, "min_range"), along_axis(high, x.shape, axis, "max_range")


@op("QuantizeV2")
def quantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    T: np.dtype,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Array]:
    expect(mode == "SCALED" or round_mode != "HALF_TO_EVEN", "HALF_TO_EVEN needs the mode SCALED.")
    x, low, high = lax.stop_gradient((x, *_range(x, low, high, mode, axis)))
    require(~(high < low), "max_range must not be below min_range.")
    least_width = rounded(jnp.maximum(jnp.maximum(abs(low), abs(high)), 1) * ensure_minimum_range)
    low = jnp.minimum(low, 0)
    high = jnp.maximum(jnp.maximum(high, low + least_width), 0)
    first, last = _levels(T)
    if mode == "SCALED":
        first += narrow_range
        scale = jnp.minimum(largest_scale(first, low), largest_scale(last, high))
        low, high = quotient(first, scale), quotient(last, scale)
        scaled = jnp.clip(x, low, high) * scale
        levels = jnp.round(scaled) if round_mode == "HALF_TO_EVEN" else round_half_away(scaled)
    elif mode == "MIN_FIRST":
        scale = jnp.where(high == low, 0, quotient(last - first, high - low))
        levels = round_half_away(x * scale) - rounded(round_half_away(low * scale) - first)
        levels = jnp.clip(levels, first, min(last, _BELOW_INT32_MAX))
    else:
        scaled = rounded(rounded(jnp.clip(x, low, high) - low) * quotient(last - first, high - low))
        levels = round_half_away(scaled + first) if first else round_half_up(scaled)
    return [levels.astype(T), *(end if axis == -1 else end.ravel() for end in (low, high))]


@op("Dequantize")
def dequantize(
    x: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int
) -> Array:
    low, high = _range(x, low, high, mode, axis)
    first, last = _levels(x.dtype)
    levels = x.astype(np.float32)
    if mode == "SCALED":
        step = quotient(high, last)
        return levels * (jnp.maximum(quotient(low, first + narrow_range), step) if first else step)
    step = quotient(high - low, last - first)
    if mode == "MIN_COMBINED":
        return rounded(rounded(levels - first) * step) + low
    start = jnp.where(high == low, low, rounded(round_half_away(quotient(low, step)) * step))
    return rounded(start - rounded(first * step)) + rounded(levels * step)
