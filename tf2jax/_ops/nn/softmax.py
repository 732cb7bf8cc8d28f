"""Softmax and the losses."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import can_broadcast, expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._values.checks import require


def _shifted(logits: Array) -> Array:
    expect(logits.ndim >= 1, "logits must have at least one dimension.")
    logits = widened(logits)
    return logits - lax.stop_gradient(logits).max(-1, keepdims=True, initial=-np.inf)


@jax.custom_jvp
def _softmax(logits: Array) -> Array:
    powers = jnp.exp(_shifted(logits))
    return powers / powers.sum(-1, keepdims=True)


_softmax.defjvps(lambda tangent, y, _: y * (tangent - (y * tangent).sum(-1, keepdims=True)))


@op("Softmax")
def softmax(logits: Array) -> Array:
    return _softmax(widened(logits))


@op("LogSoftmax")
def log_softmax(logits: Array) -> Array:
    shifted = _shifted(logits)
    return shifted - jnp.log(jnp.exp(shifted).sum(-1, keepdims=True))


@jax.custom_jvp
def _cross_entropy(logits: Array, labels: Array) -> Array:
    return (labels * -log_softmax(logits)).sum(-1)


# TensorFlow's gradient takes each row of labels to sum to one, whether it does or not.
_cross_entropy.defjvps(
    lambda tangent, _, logits, labels: (tangent * (softmax(logits) - labels)).sum(-1),
    lambda tangent, _, logits, labels: (tangent * -log_softmax(logits)).sum(-1),
)


@op("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    expect(can_broadcast(logits, labels), f"The shapes {logits.shape} and {labels.shape} differ.")
    logits, labels = jnp.broadcast_arrays(widened(logits), widened(labels))
    check_rank(logits, 2, "logits and labels, once broadcast,")
    return _cross_entropy(logits, labels), softmax(logits) - lax.stop_gradient(labels)


@jax.custom_jvp
def _sparse_cross_entropy(logits: Array, is_label: Array) -> Array:
    return jnp.where(is_label, -log_softmax(logits), 0).sum(-1)


# Subtracting before the product keeps the digits of a small gradient, as TensorFlow does.
_sparse_cross_entropy.defjvps(
    lambda tangent, _, logits, is_label: (tangent * (softmax(logits) - is_label)).sum(-1), None
)


@op("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    check_rank(logits, 2, "logits")
    check_shape(labels, logits.shape[:1], "labels")
    expect(logits.shape[1] != 0, "There must be at least one class.")
    is_label = labels[:, None] == jnp.arange(logits.shape[1], dtype=labels.dtype)
    is_valid = is_label.any(-1)
    require(is_valid, f"A label is outside the valid range of [0, {logits.shape[1]}).")
    logits = widened(logits)
    poison = jnp.where(is_valid, 1, np.nan).astype(logits.dtype)
    loss = _sparse_cross_entropy(logits, is_label)
    return loss * poison, (softmax(logits) - is_label) * poison[:, None]


@op("L2Loss")
def l2_loss(x: Array) -> Array:
    return (jnp.square(widened(x)) * 0.5).sum()
