"""Adding a bias along the channel axis."""

from __future__ import annotations

import jax.numpy as jnp

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.math.half_sums import broadcasting
from tf2jax._ops.nn.common import check_shape


def channel_axis(x: Array, data_format: str) -> int:
    expect(x.ndim >= 2, f"The input must have at least rank 2, not shape {x.shape}.")
    return 1 if data_format.startswith("NC") else x.ndim - 1


def other_axes(x: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


def per_channel(vector: Array, x: Array, axis: int, name: str) -> Array:
    """A vector with one element for each channel of `x`, shaped to broadcast against it."""
    check_shape(vector, [x.shape[axis]], name)
    return jnp.expand_dims(vector, other_axes(x, axis))


@op("BiasAdd", "BiasAddV1")
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    bias = per_channel(bias, x, channel_axis(x, data_format), "bias")
    return broadcasting(jnp.add)(x, bias)


@op("BiasAddGrad")
def bias_add_grad(grad: Array, *, data_format: str) -> Array:
    grad = widened(grad)
    return grad.sum(other_axes(grad, channel_axis(grad, data_format)), dtype=grad.dtype)
