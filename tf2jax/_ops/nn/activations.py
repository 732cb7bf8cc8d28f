"""Activation functions and the ops that compute their gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.common import check_shape

_SELU_SCALE = 1.0507009873554805
_SELU_SCALE_ALPHA = 1.7580993408473768


def _with_slope(
    chain: Callable[[Array, Array], Array], *, from_result: bool = False
) -> Callable[..., Callable[..., Array]]:
    """Give a function the derivative `chain(tangent, x)`.

    With `from_result`, `chain` gets the result instead, so that a gradient need not keep `x`.
    """

    def decorate(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        wrapped = jax.custom_jvp(function)
        wrapped.defjvps(
            lambda tangent, y, x: chain(tangent, y if from_result else x).astype(x.dtype)
        )
        return functools.wraps(function)(
            lambda x: (wrapped if jnp.issubdtype(x.dtype, jnp.floating) else function)(x)
        )

    return decorate


def _choose(condition: Array, gradients: Array, otherwise: Array) -> Array:
    check_shape(gradients, condition.shape, "gradients")
    return jnp.where(condition, gradients, otherwise)


def _masked(condition: Array, gradients: Array) -> Array:
    """A product, so that a gradient that is not finite gives NaN, as in TensorFlow."""
    check_shape(gradients, condition.shape, "gradients")
    return gradients * jnp.where(condition, 1, 0).astype(gradients.dtype)


@op("ReluGrad", elementwise=True, broadcasts=False)
def relu_grad(gradients: Array, features: Array) -> Array:
    return _masked(features > 0, gradients)


@op("Relu", elementwise=True)
@_with_slope(relu_grad, from_result=True)
def relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


@op("Relu6Grad", elementwise=True, broadcasts=False)
def relu6_grad(gradients: Array, features: Array) -> Array:
    return _masked((features > 0) & (features < 6), gradients)


@op("Relu6", elementwise=True)
@_with_slope(relu6_grad, from_result=True)
def relu6(x: Array) -> Array:
    return jnp.clip(x, 0, 6)


@op("LeakyReluGrad", elementwise=True, broadcasts=False)
def leaky_relu_grad(gradients: Array, features: Array, *, alpha: float) -> Array:
    return _choose(features > 0, gradients, gradients * np.array(alpha).astype(gradients.dtype))


@op("LeakyRelu", elementwise=True)
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return leaky_relu_grad(x, x, alpha=alpha)


def _exponential_unit(x: Array, below: float, above: float) -> Array:
    x = widened(x)
    return jnp.where(x < 0, below * jnp.expm1(x), above * x)


def _exponential_unit_slope(x: Array, below: float, above: float) -> Array:
    x = widened(x)
    return jnp.where(x >= 0, above, below * jnp.exp(jnp.where(x >= 0, 0, x)))


@op("Elu", elementwise=True)
@_with_slope(lambda tangent, x: tangent * _exponential_unit_slope(x, 1, 1))
def elu(x: Array) -> Array:
    return _exponential_unit(x, 1, 1).astype(x.dtype)


@op("EluGrad", elementwise=True, broadcasts=False)
def elu_grad(gradients: Array, outputs: Array) -> Array:
    check_shape(gradients, outputs.shape, "gradients")
    return _choose(outputs < 0, gradients * (jnp.where(outputs < 0, outputs, 0) + 1), gradients)


@op("Selu", elementwise=True)
@_with_slope(
    lambda tangent, x: tangent * _exponential_unit_slope(x, _SELU_SCALE_ALPHA, _SELU_SCALE)
)
def selu(x: Array) -> Array:
    return _exponential_unit(x, _SELU_SCALE_ALPHA, _SELU_SCALE).astype(x.dtype)


@op("SeluGrad", elementwise=True, broadcasts=False)
def selu_grad(gradients: Array, outputs: Array) -> Array:
    check_shape(gradients, outputs.shape, "gradients")
    # The branch that is not taken must stay finite, yet a NaN comes through.
    negative = jnp.where(outputs < 0, outputs, lax.stop_gradient(jnp.minimum(outputs, 0)))
    below = gradients * (negative + _SELU_SCALE_ALPHA)
    return _choose(outputs >= 0, gradients * _SELU_SCALE, below)


# JAX's own slope has 1 - y in it, which keeps no digits for a large x.
_logistic = _with_slope(lambda t, x: t * (lax.logistic(x) * lax.logistic(-x)))(
    lambda x: lax.logistic(x)
)


@op("SoftplusGrad", elementwise=True, broadcasts=False)
def softplus_grad(gradients: Array, features: Array) -> Array:
    check_shape(gradients, features.shape, "gradients")
    return gradients * _logistic(widened(features))


@op("Softplus", elementwise=True)
@_with_slope(softplus_grad)
def softplus(x: Array) -> Array:
    wide = widened(x)
    return (jnp.maximum(wide, 0) + jnp.log1p(jnp.exp(-jnp.abs(wide)))).astype(x.dtype)


@op("SoftsignGrad", elementwise=True, broadcasts=False)
def softsign_grad(gradients: Array, features: Array) -> Array:
    check_shape(gradients, features.shape, "gradients")
    # Unlike `abs`, this product has TensorFlow's slope of 0 at 0.
    magnitude = widened(features) * jnp.sign(features)
    return gradients / (1 + magnitude) / (1 + magnitude)


@op("Softsign", elementwise=True)
@_with_slope(softsign_grad)
def softsign(x: Array) -> Array:
    return (x / (1 + jnp.abs(widened(x)))).astype(x.dtype)
