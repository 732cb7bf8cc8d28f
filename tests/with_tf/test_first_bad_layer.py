"""`jax_fn=` names the first layer that a port gets wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

from tests.checking.support import planted
from tf2jax.test_util import compare

X, *KERNELS = np.random.default_rng(0).standard_normal((4, 5, 5), np.float32)
NAMES = ("first", "second", "third")


class Model(tf.Module):
    def __init__(self):
        pairs = zip(KERNELS, NAMES, strict=True)
        self.kernels = [tf.Variable(x, name=f"{name}/kernel") for x, name in pairs]

    def __call__(self, x):
        first, second, third = self.kernels
        return tf.sin(tf.sin(x @ first) @ second + x) @ third * 3.0


def by_hand(x, kernels=KERNELS, skip=1.0, scale=3.0):
    first, second, third = kernels
    return jnp.sin(jnp.sin(x @ first) @ second + skip * x) @ third * scale


@pytest.mark.parametrize("position", range(3))
def test_a_transposed_kernel(position):
    kernels = [x.T if i == position else x for i, x in enumerate(KERNELS)]
    report = compare(Model(), X, jax_fn=jax.jit(lambda x: by_hand(x, kernels)))
    assert report.first_bad_layer == NAMES[position]
    assert f"{NAMES[position]!r} (dense)" in str(report) and "Its inputs match" in str(report)


def test_a_fault_between_layers_or_after_them():
    report = compare(Model(), X, jax_fn=lambda x: by_hand(x, skip=0.0))
    assert report.first_bad_layer == "third" and "between layer 'second' and it" in str(report)
    report = compare(Model(), X, jax_fn=lambda x: by_hand(x, scale=2.0))
    assert report.first_bad_layer is None and "after the last, 'third'" in str(report)
    assert compare(Model(), X, jax_fn=by_hand).notes == ()


def test_another_layout_and_a_result_that_is_never_formed_are_no_faults():
    def port(x):
        first, second, third = KERNELS
        hidden = jnp.sin(2 * (0.5 * first.T @ x.T) + np.pi - np.pi)
        fused = jnp.concatenate([second.T, jnp.eye(5)], 1) @ jnp.concatenate([hidden, x.T])
        return (third @ jnp.sin(fused)).T * 3

    assert compare(Model(), X, jax_fn=port).first_bad_layer == "third"


def test_a_model_with_run_time_checks():
    table = tf.Variable(X, name="table/embeddings")
    ids = np.array([4, 0], np.int32)
    report = compare(lambda x: tf.sin(tf.gather(table, x)), ids, jax_fn=lambda x: jnp.array(X.T)[x])
    assert report.first_bad_layer == "table"


def test_no_layer_is_blamed_for_a_fault_of_ours():
    with planted("Sin", lambda x: x * 1.1):
        report = compare(Model(), X, jax_fn=lambda x: by_hand(x, scale=2.0))
    assert report.first_bad_layer is None and "converted model differs" in str(report)
