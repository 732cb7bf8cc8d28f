"""The product of a loop's inputs with their weights leaves the loop."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.stored import assert_close


@pytest.mark.parametrize("reverse", [False, True])
def test_all_steps_are_multiplied_at_once_with_tensorflows_numbers(reverse):
    random = np.random.default_rng(0)
    args = [random.standard_normal(s, np.float32) / 2 for s in ((11, 2, 3), (3, 4), (4, 4))]

    @tf.function
    def loss(xs, kernel, recurrent):
        def step(state, x):
            return tf.tanh(x @ kernel + state @ recurrent)

        return tf.reduce_mean(tf.scan(step, xs, tf.zeros((2, 4)), reverse=reverse) ** 2)

    tensors = list(map(tf.constant, args))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        value = loss(*tensors)
    want = value, tuple(tape.gradient(value, tensors))
    fn = tf2jax.convert_functional(loss, *args)
    compiled = jax.jit(jax.value_and_grad(fn, (0, 1, 2)))

    def products_of_all_steps():
        lines = compiled.lower(*args).as_text().splitlines()
        return sum("dot_general" in line and "<11x" in line for line in lines)

    assert products_of_all_steps() == 3
    jax.tree.map(assert_close, compiled(*args), jax.tree.map(np.asarray, want))
    with tf2jax.override_config("optimize", False):
        assert products_of_all_steps() == 0
