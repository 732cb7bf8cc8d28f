"""Isotonic regression, by pooling adjacent violators."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.nn.arithmetic import with_derivative_of


def _pools(row: Array) -> tuple[Array, Array, Array]:
    """For each element: the sum and the size of its pool, and that pool's number."""

    def push(stack: Any, x: Array) -> tuple[Any, None]:
        sums, sizes, top = stack

        def rises(pool: Any) -> Array:
            top, total, size = pool
            before = sums[top - 1] / sizes[top - 1].astype(row.dtype)
            return (top > 0) & (total / size.astype(row.dtype) > before)

        def merged(pool: Any) -> Any:
            top, total, size = pool
            return top - 1, sums[top - 1] + total, sizes[top - 1] + size

        top, total, size = manual_axes.while_loop(rises, merged, (top, x, jnp.ones_like(top)))
        return (sums.at[top].set(total), sizes.at[top].set(size), top + 1), None

    ones, places = jnp.ones_like(row, np.int32), jnp.arange(row.shape[0], dtype=np.int32)
    (sums, sizes, _), _ = manual_axes.scan(push, (row, ones, 0 * ones[0]), row)
    pools = jnp.searchsorted(jnp.cumsum(sizes), places, side="right").astype(np.int32)
    return sums[pools], sizes[pools].astype(row.dtype), pools


def _decreasing(row: Array) -> tuple[Array, Array]:
    sums, sizes, pools = _pools(lax.stop_gradient(row))
    means = jax.ops.segment_sum(row, pools, row.shape[0])[pools] / sizes
    return with_derivative_of(sums / sizes, means), pools


@op("IsotonicRegression")
def isotonic_regression(x: Array, *, output_dtype: np.dtype) -> tuple[Array, Array]:
    if x.size == 0 or x.ndim == 0:
        return x.astype(output_dtype), jnp.zeros(x.shape, np.int32)
    fitted, pools = jax.vmap(_decreasing)(x.astype(output_dtype).reshape(-1, x.shape[-1]))
    return fitted.reshape(x.shape), pools.reshape(x.shape)
