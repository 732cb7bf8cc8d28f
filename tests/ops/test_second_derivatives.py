"""Derivatives that are written out by hand must be differentiable in turn."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax


def _hessian(function, x):
    fn, params = tf2jax.convert(tf.function(function, autograph=False), x)
    return jax.jit(jax.hessian(lambda x: fn(params, x)[0]))(x)


@pytest.mark.parametrize("matrix", [[[1, 0], [0, 1]], [[1, 2], [2, 4]]], ids=["equal", "singular"])
def test_determinant(matrix):
    want = np.fliplr(np.diag([1, -1, -1, 1]))
    got = _hessian(tf.linalg.det, np.float32(matrix))
    np.testing.assert_allclose(got.reshape(4, 4), want, atol=2e-6)


@pytest.mark.parametrize(("exponent", "want"), [(0, 0), (1, 0), (2, 2), (3, 0)])
def test_power_at_zero(exponent, want):
    assert _hessian(lambda x: x ** float(exponent), np.float32(0)) == want


@tf.custom_gradient
def _tripled_slope(x):
    return tf.sin(x), lambda upstream: 3 * upstream * tf.cos(x)


# The derivative of each differs from that of the JAX code that computes it.
STEPS = {
    "custom gradient": lambda y, x: _tripled_slope(y) * x,
    "rule at a tie": lambda y, x: tf.maximum(y, tf.stop_gradient(y)) * x,
    "rule inside a rule": lambda y, x: (
        tf.math.bessel_i0e(y - tf.stop_gradient(y) + 0.0 * x) * y * x
    ),
    "in a branch": lambda y, x: tf.cond(x > 0, lambda: _tripled_slope(y) * x, lambda: y),
}
SECOND_ORDERS = {
    "reverse twice": lambda f: jax.grad(lambda w, x: jax.grad(f)(w, x)),
    "batched": lambda f: lambda w, x: jax.vmap(jax.grad(jax.grad(f)))(w[None], x[None])[0],
    # The first derivative does not move what the step computes from `w`.
    "mixed": lambda f: jax.grad(lambda w, x: jax.grad(lambda s: f(w, x, s))(np.float32(1))),
}


@pytest.mark.parametrize("order", SECOND_ORDERS)
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_counted", [True, False], ids=["counted", "bounded"])
def test_a_loop_has_the_second_derivative_of_its_steps(step, order, is_counted):
    def body(i, y, total, w, x, scale):
        y = STEPS[step](y, w * x)
        return i + 1, y, total + scale * y * y, w, x, scale

    def looped(w, x, scale):
        count = 3 if is_counted else tf.cast(x * 2, tf.int32)
        state = (0, w, 0.0, w, x, scale)
        return tf.while_loop(lambda i, *_: i < count, body, state, maximum_iterations=4)[2]

    def unrolled(w, x, scale):
        return body(*body(*body(0, w, 0.0, w, x, scale)))[2]

    def second_derivative(function):
        w, x, one = np.float32([0.7, 1.5, 1])
        fn = tf2jax.convert_functional(tf.function(function, autograph=False), w, x, one)
        return jax.jit(SECOND_ORDERS[order](lambda w, x, scale=one: fn(w, x, scale)))(w, x)

    np.testing.assert_allclose(second_derivative(looped), second_derivative(unrolled), rtol=1e-5)
