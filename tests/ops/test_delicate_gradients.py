"""Gradients that the plain formula gets wrong."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax


@pytest.mark.parametrize("op", [tf.asin, tf.acos])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_slope_on_a_branch_cut(op, dtype):
    z = tf.constant([complex(real, imag) for real in (2.5, -2.5) for imag in (0.0, -0.0)], dtype)
    with tf.GradientTape() as tape:
        tape.watch(z)
        value = op(z)
    fn, z32 = tf2jax.convert_functional(op, z), np.complex64(z)
    # TensorFlow's gradient of a complex function is the conjugate of JAX's.
    want = tape.gradient(value, z).numpy().conj()
    gradient = jax.grad(lambda z: fn(z).sum(), holomorphic=True)
    for got in (gradient(z32), jax.jit(gradient)(z32)):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_the_gradient_of_a_confident_prediction_keeps_its_digits():
    def loss(logits):
        return tf.nn.sparse_softmax_cross_entropy_with_logits([1], logits)[0] * -0.36358815

    logits = tf.constant([[30.0, 48.0, 34.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        value = loss(logits)
    gradient = jax.grad(tf2jax.convert_functional(loss, logits))(logits.numpy())
    np.testing.assert_allclose(gradient, tape.gradient(value, logits), rtol=1e-5)
