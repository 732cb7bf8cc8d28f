"""The largest elements, and the place of an element in their order."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_axis, expect, is_negative
from tf2jax._ops.math.common import is_inexact
from tf2jax._values.checks import require


# With sorted=False any order is right, and the sorted one is XLA's.
@op("TopK", dynamic_size=True, ignore=["sorted"])
def top_k(x: Array, *, k: int) -> tuple[Array, Array]:
    expect(x.ndim >= 1, "The input must not be a scalar.")
    expect(
        not is_negative(k) and not is_negative(x.shape[-1] - k),
        f"k must be between 0 and the last size of {x.shape}, not {k}.",
    )
    # XLA would rank 0.0 above -0.0, where TensorFlow sees a tie.
    values, indices = lax.top_k(jnp.where(x == 0, 0, x) if is_inexact(x) else x, k)
    return (jnp.take_along_axis(x, indices, -1) if is_inexact(x) else values), indices


@op("TopKV2", dynamic_size=True, ignore=["sorted"])
def top_k_v2(x: Array, k: Static) -> tuple[Array, Array]:
    expect(k.ndim == 0, f"k must be a scalar, not of shape {k.shape}.")
    return top_k(x, k=k.item())


@op("ApproxTopK")
def approx_top_k(
    x: Array,
    *,
    k: int,
    reduction_dimension: int,
    recall_target: float,
    is_max_k: bool,
    reduction_input_size_override: int,
    aggregate_to_topk: bool,
) -> tuple[Array, Array]:
    search = lax.approx_max_k if is_max_k else lax.approx_min_k
    axis = as_axis(reduction_dimension, x.ndim)
    return search(x, k, axis, recall_target, reduction_input_size_override, aggregate_to_topk)


def _in_top_k(predictions: Array, targets: Array, k: Array | int) -> Array:
    expect(
        predictions.ndim == 2 and targets.shape == predictions.shape[:1],
        f"Predictions of shape {predictions.shape} do not fit targets of shape {targets.shape}.",
    )
    is_target = lax.broadcasted_iota(targets.dtype, predictions.shape, 1) == targets[:, None]
    score = jnp.sum(predictions, 1, keepdims=True, where=is_target)
    can_say = is_target.any(1) & jnp.isfinite(predictions).all(1)
    return can_say & (jnp.sum(predictions > score, 1) < k)


@op("InTopK")
def in_top_k(predictions: Array, targets: Array, *, k: int) -> Array:
    return _in_top_k(predictions, targets, k)


@op("InTopKV2")
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    expect(k.ndim == 0, f"k must be a scalar, not of shape {k.shape}.")
    return _in_top_k(predictions, targets, k)


@op("NthElement")
def nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    expect(x.ndim >= 1 and n.ndim == 0, "The input must have an axis, and n must be a scalar.")
    require((n >= 0) & (n < x.shape[-1]), f"n must be an index into the last axis of {x.shape}.")
    ordered = jnp.sort(lax.stop_gradient(x), -1, descending=reverse)
    chosen = lax.dynamic_index_in_dim(ordered, n, -1)
    if not is_inexact(x):
        return chosen[..., 0]
    # The maximum of equal elements shares the gradient among them.
    return jnp.max(jnp.where((x == chosen) | jnp.isnan(chosen), x, -np.inf), -1)
