"""The ops that `fn.train_mode` puts into an inference graph."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, op
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import widened

BATCH_NORM = f"{INTERNAL_PREFIX}BatchNormInTraining"
DROPOUT = f"{INTERNAL_PREFIX}Dropout"


def _split_over(x: Array) -> frozenset[Any]:
    """Inside `shard_map`, the mesh axes along which devices may hold other parts of a batch."""
    axes = jax.sharding.get_abstract_mesh().manual_axes
    # Under `check_vma=False`, as in `pmap`, types do not tell.
    is_typed = axes and manual_axes.axes_of(jax.typeof(lax.axis_index(axes[0])))
    return manual_axes.axes_of(jax.typeof(x)) if is_typed else frozenset(axes)


@op(BATCH_NORM)
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    moving_mean: Array,
    moving_variance: Array,
    *,
    epsilon: float,
    axis: int,
    momentum: float,
    is_unbiased: bool,
) -> list[Array]:
    """The output, and the new moving statistics."""
    x = widened(x)
    axes = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
    # Devices whose moving statistics differ hold different models.
    devices = tuple(sorted(_split_over(x) - manual_axes.axes_of(jax.typeof(moving_mean))))
    count = math.prod(x.shape[other] for other in axes) * math.prod(map(lax.axis_size, devices))

    def mean_of(values: Array) -> Array:
        total = values.sum(axes)
        return (lax.psum(total, devices) if devices else total) / jnp.asarray(count, x.dtype)

    def spread(vector: Array) -> Array:
        return jnp.expand_dims(vector.ravel().astype(x.dtype), axes)

    def moved(old: Array, new: Array) -> Array:
        new = lax.stop_gradient(new).reshape(old.shape)
        return (old * momentum + new * (1 - momentum)).astype(old.dtype)

    @jax.custom_jvp
    def variance_of(x: Array, mean: Array) -> Array:
        return mean_of(jnp.square(spread(mean) - x))

    # The variance has no slope in the mean. Its derivative spells the difference the other way
    # round, so that XLA computes it again instead of keeping a copy of each activation.
    @variance_of.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        x, mean = primals
        return variance_of(x, mean), 2 * mean_of((x - spread(mean)) * tangents[0])

    mean = mean_of(x)
    variance = variance_of(x, mean)
    factor = lax.rsqrt(variance + epsilon) * scale.ravel()
    y = x * spread(factor) + spread(bias.ravel() - mean * factor)
    if is_unbiased:
        size = jnp.asarray(count, x.dtype)
        variance *= size / jnp.maximum(size - 1, 1)
    return [y, moved(moving_mean, mean), moved(moving_variance, variance)]


@op(DROPOUT, is_random=True, elementwise=True)
def dropout(
    ctx: Context, x: Array, *, rate: float, noise_shape: tuple[int | None, ...] | None
) -> Array:
    given = x.shape if noise_shape is None else noise_shape
    expect(len(given) <= x.ndim, f"The noise shape {given} does not fit the shape {x.shape}.")
    sizes = zip(given, x.shape[x.ndim - len(given) :], strict=True)
    shape, key = [1 if drawn == 1 else size for drawn, size in sizes], ctx.key()
    for name in sorted(_split_over(x)):
        key = jax.random.fold_in(key, lax.axis_index(name))
    is_kept = jax.random.uniform(key, shape, jnp.float32) >= rate
    return jnp.where(is_kept, x * (1 / (1 - rate)), 0)
