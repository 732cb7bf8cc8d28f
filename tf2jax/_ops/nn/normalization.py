"""Batch normalization and local response normalization."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.activations import relu
from tf2jax._ops.nn.bias import channel_axis, other_axes, per_channel
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax.errors import UnsupportedError


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    mean = x.mean(axes, keepdims=True)
    return mean.squeeze(axes), jnp.square(x - mean).mean(axes)


def normalize(
    x: Array, scale: Array, offset: Array, mean: Array, variance: Array, epsilon: float, axis: int
) -> Array:
    check_shape(variance, scale.shape, "variance")
    factor = per_channel(lax.rsqrt(widened(variance) + epsilon) * scale, x, axis, "scale")
    centered = widened(x) - per_channel(mean, x, axis, "mean")
    return centered * factor + per_channel(offset, x, axis, "offset")


@op("FusedBatchNorm", "FusedBatchNormV2")
def fused_batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    expect(x.ndim in (4, 5), f"x must have rank 4 or 5, not shape {x.shape}.")
    x, axis = widened(x), channel_axis(x, data_format)
    # Only y has a gradient in TensorFlow, and none flows to the running statistics.
    mean, variance = lax.stop_gradient((mean, variance))
    if not is_training:
        y = normalize(x, scale, offset, mean, variance, epsilon, axis)
        return [y, mean, variance, mean, variance]
    axes = other_axes(x, axis)
    moments = _moments(x, axes)
    y = normalize(x, scale, offset, *moments, epsilon, axis)
    batch_mean, batch_variance = lax.stop_gradient(moments)
    count = jnp.asarray(math.prod(x.shape[other] for other in axes), x.dtype)
    running = [batch_mean, batch_variance * (count / jnp.maximum(count - 1, 1))]
    if exponential_avg_factor != 1:
        check_shape(mean, scale.shape, "mean")
        check_shape(variance, scale.shape, "variance")
        running = [
            (1 - exponential_avg_factor) * old + exponential_avg_factor * new
            for old, new in zip((mean, variance), running, strict=True)
        ]
    return [y, *running, batch_mean, batch_variance]


@op("_FusedBatchNormEx")
def fused_batch_norm_ex(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    side_inputs: list[Array] | None = None,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    activation_mode: str = "Identity",
) -> list[Array]:
    if activation_mode not in ("Identity", "Relu"):
        raise UnsupportedError(f"The activation_mode {activation_mode!r} is not supported.")
    y, *statistics = fused_batch_norm(
        *(x, scale, offset, mean, variance),
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    for side_input in side_inputs or ():
        check_shape(side_input, x.shape, "side_input")
        y += side_input
    return [relu(y) if activation_mode == "Relu" else y, *statistics, jnp.zeros((), scale.dtype)]


op("FusedBatchNormV3")(fused_batch_norm_ex)


@op("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def fused_batch_norm_grad(
    grad: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    reserve_space: Array | None = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    check_shape(grad, x.shape, "y_backprop")
    grad, x, axis = widened(grad), widened(x), channel_axis(x, data_format)
    axes = other_axes(x, axis)
    mean, variance = lax.stop_gradient((mean, variance))
    if is_training:
        # The saved moments are functions of x, which a second derivative must see.
        mean, variance = (
            saved + (live - lax.stop_gradient(live))
            for saved, live in zip((mean, variance), _moments(x, axes), strict=True)
        )
    inverse = per_channel(lax.rsqrt(variance + epsilon), x, axis, "variance")
    normal = (x - per_channel(mean, x, axis, "mean")) * inverse
    direct = grad
    if is_training:
        direct -= grad.mean(axes, keepdims=True) + normal * (grad * normal).mean(
            axes, keepdims=True
        )
    x_grad = direct * (per_channel(scale, x, axis, "scale") * inverse)
    unused = jnp.zeros(0, scale.dtype)
    return [x_grad, (grad * normal).sum(axes), grad.sum(axes), unused, unused]


@op("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    beta: Array,
    gamma: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    check_rank(x, 4, "t")
    scale = gamma if scale_after_normalization else jnp.ones_like(gamma)
    return normalize(x, scale, beta, mean, variance, variance_epsilon, 3)


@op("BatchNormWithGlobalNormalizationGrad")
def global_batch_norm_grad(
    x: Array,
    mean: Array,
    variance: Array,
    gamma: Array,
    grad: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> list[Array]:
    check_rank(x, 4, "t")
    check_shape(grad, x.shape, "backprop")
    grad, inverse = widened(grad), lax.rsqrt(widened(variance) + variance_epsilon)
    factor = inverse * gamma if scale_after_normalization else inverse
    total = grad.sum((0, 1, 2))
    centered = (grad * (widened(x) - per_channel(mean, x, 3, "m"))).sum((0, 1, 2))
    gamma_grad = centered * inverse if scale_after_normalization else jnp.zeros_like(gamma)
    variance_grad = -0.5 * centered * factor * jnp.square(inverse)
    return [grad * factor, -total * factor, variance_grad, total, gamma_grad]


def _sum_of_neighbors(x: Array, radius: int) -> Array:
    check_rank(x, 4, "The input")
    expect(radius >= 0, f"depth_radius must not be negative, but is {radius}.")
    pads = [(0, 0)] * 3 + [(radius, radius)]
    window = (1, 1, 1, 2 * radius + 1)
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, window, (1,) * 4, pads)


@op("LRN")
def lrn(x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    x = widened(x)
    return x * (bias + alpha * _sum_of_neighbors(x * x, depth_radius)) ** -beta


@op("LRNGrad")
def lrn_grad(
    grad: Array, x: Array, y: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    check_shape(grad, x.shape, "input_grads")
    check_shape(y, x.shape, "output_image")
    grad, x = widened(grad), widened(x)
    norm = bias + alpha * _sum_of_neighbors(x * x, depth_radius)
    through_norm = _sum_of_neighbors(grad * y / norm, depth_radius)
    return grad * norm**-beta - 2 * alpha * beta * x * through_norm
