"""Rounding floats to a grid that holds zero, for quantization-aware training."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.arithmetic import (
    quotient,
    round_half_away,
    round_half_up,
    rounded,
    with_derivative_of,
)
from tf2jax._ops.nn.common import check_shape


class _Grid(NamedTuple):
    low: Array
    high: Array
    step: Array
    inverse_step: Array
    # A range of [0, 0] is one that training has not yet set.
    is_unset: Array


def _nudged(low: Array, high: Array, num_bits: int, narrow_range: bool) -> _Grid:
    expect(2 <= num_bits <= 16, f"num_bits must be from 2 to 16, not {num_bits}.")
    low, high = lax.stop_gradient((low.astype(np.float32), high.astype(np.float32)))
    first, last = int(narrow_range), 2**num_bits - 1
    step, inverse_step = quotient(high - low, last - first), quotient(last - first, high - low)
    zero = round_half_away(jnp.clip(first - quotient(low, step), first, last))
    ends = rounded((first - zero) * step), rounded((last - zero) * step)
    return _Grid(*ends, step, inverse_step, (low == 0) & (high == 0))


def _regions(x: Array, grid: _Grid) -> tuple[Array, Array, Array]:
    """Where the gradient goes to the input, to the minimum, and to the maximum."""
    inside = grid.is_unset | ((x >= grid.low) & (x <= grid.high))
    return inside, ~grid.is_unset & (x < grid.low), ~grid.is_unset & (x > grid.high)


def _fake_quant(
    x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool, divides: bool = False
) -> Array:
    x, grid = x.astype(np.float32), _nudged(low, high, num_bits, narrow_range)
    zero = round_half_up(-grid.low * grid.inverse_step)
    shifted = rounded(
        jnp.maximum(jnp.minimum(lax.stop_gradient(x), grid.high), grid.low) - grid.low
    )
    # One of TensorFlow's kernels divides and two multiply, so they break ties differently.
    levels = quotient(shifted, grid.step) if divides else rounded(shifted * grid.inverse_step)
    y = jnp.where(grid.is_unset, 0, rounded(round_half_up(levels - zero) * grid.step))
    inside, below, above = _regions(x, grid)
    ends = jnp.where(below, low, 0) + jnp.where(above, high, 0)
    return with_derivative_of(y, jnp.where(inside, x, ends))


def _gradients(
    grad: Array, x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool
) -> list[Array]:
    check_shape(grad, x.shape, "gradients")
    regions = _regions(x, _nudged(low, high, num_bits, narrow_range))
    of_input, of_low, of_high = (
        jnp.where(region, lax.stop_gradient(grad), 0) for region in regions
    )
    axes = tuple(range(x.ndim - low.ndim))
    return [of_input, of_low.sum(axes), of_high.sum(axes)]


def _fixed_range(low: float, high: float) -> tuple[Array, Array]:
    expect(low < high, f"min must be below max, but they are {low} and {high}.")
    return jnp.float32(low), jnp.float32(high)


def _check_range(low: Array, high: Array, shape: tuple[int, ...]) -> None:
    check_shape(low, shape, "min")
    check_shape(high, shape, "max")


@op("FakeQuantWithMinMaxArgs", elementwise=True)
def with_args(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
    return _fake_quant(x, *_fixed_range(min, max), num_bits, narrow_range)


@op("FakeQuantWithMinMaxArgsGradient")
def with_args_gradient(
    grad: Array, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Array:
    return _gradients(grad, x, *_fixed_range(min, max), num_bits, narrow_range)[0]


@op("FakeQuantWithMinMaxVars", elementwise=True)
def with_vars(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
    _check_range(low, high, ())
    return _fake_quant(x, low, high, num_bits, narrow_range, divides=True)


@op("FakeQuantWithMinMaxVarsGradient")
def with_vars_gradient(
    grad: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> list[Array]:
    _check_range(low, high, ())
    return _gradients(grad, x, low, high, num_bits, narrow_range)


@op("FakeQuantWithMinMaxVarsPerChannel")
def per_channel(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
    _check_range(low, high, (x.shape[-1],))
    return _fake_quant(x, low, high, num_bits, narrow_range)


@op("FakeQuantWithMinMaxVarsPerChannelGradient")
def per_channel_gradient(
    grad: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> list[Array]:
    _check_range(low, high, (x.shape[-1],))
    return _gradients(grad, x, low, high, num_bits, narrow_range)
