"""The buckets of tf.Transform's `bucketize`."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect


def _buckets(x: Array, limits: Array) -> Array:
    """A bucket ends with its limit, and the last one takes all that is greater too."""
    expect(limits.ndim == 1, f"The boundaries must be a vector, not of shape {limits.shape}.")
    expect(x.ndim and x.size == x.shape[0], f"A feature of shape {x.shape} is not one column.")
    x = x.ravel()
    found = jnp.searchsorted(limits[:-1], x) if limits.size > 1 else 0
    return jnp.where(jnp.isnan(x), 0, found).astype(np.int32)


@op("BoostedTreesBucketize")
def bucketize(features: list[Array], boundaries: list[Array]) -> list[Array]:
    return list(map(_buckets, features, boundaries))
