"""Running sums and products."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_axis, expect
from tf2jax._ops.math.common import (
    TRUE_COMPLEX_GRADIENT,
    Function,
    finite_limits,
    is_empty,
    widened,
    with_slopes,
)


def _cumulative(scan: Function, identity: Any) -> Function:
    def rule(x: Array, axis: Static, *, exclusive: bool, reverse: bool) -> Array:
        expect(axis.ndim == 0, f"The axis must be a scalar, not of shape {axis.shape}.")
        position = as_axis(axis, x.ndim)
        if is_empty(x.shape):
            return x
        if exclusive:
            shift = (-1, 1, 0) if reverse else (1, -1, 0)
            padding = [shift if i == position else (0, 0, 0) for i in range(x.ndim)]
            x = lax.pad(x, jnp.array(identity, x.dtype), padding)
        return scan(widened(x), position, reverse).astype(x.dtype)

    return rule


_undefined_at_infinity = with_slopes(
    lambda x, largest: x,
    lambda _, x, largest: jnp.where(jnp.isinf(x) & (x == largest), np.nan, 1),
    None,
)


def _log_sum_exp(x: Array, axis: int, reverse: bool) -> Array:
    largest = lax.cummax(lax.stop_gradient(x), axis, reverse)
    # An infinity that decides a result has a gradient of NaN, and gives that to no other element.
    x = _undefined_at_infinity(x, largest)
    result = lax.cumlogsumexp(jnp.where(jnp.isinf(x), finite_limits(x.dtype)[0], x), axis, reverse)
    return jnp.where(jnp.isinf(largest) & ~jnp.isnan(result), largest, result)


op("Cumsum", reduces=lambda _: 0)(_cumulative(lax.cumsum, 0))
op("Cumprod", reduces=lambda _: 1, limits=TRUE_COMPLEX_GRADIENT)(_cumulative(lax.cumprod, 1))
op("CumulativeLogsumexp", reduces=lambda _: -np.inf)(_cumulative(_log_sum_exp, -np.inf))
