"""Array and random ops with a symbolic batch, and shapes that they must keep on the host."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.ops.conformance import assert_same
from tests.ops.sample import normal


def rearranging(x):
    batch = tf.shape(x)[0]
    return [
        tf.reshape(x, [-1, 2]),
        tf.reshape(x, tf.concat([tf.gather(tf.shape(x), [1, 0]), [-1]], 0)),
        tf.tile(tf.squeeze(x[:1, :1], 1), tf.stack([batch, 2])),
        tf.broadcast_to(x[:, :1], tf.broadcast_dynamic_shape(tf.shape(x), [1, 1])),
        *tf.split(tf.concat([x, tf.ones_like(x)], 0), 2),
        tf.roll(tf.reverse(x, [0]), 1, 0),
        tf.reverse_sequence(x, tf.fill([batch], 2), 1, 0),
        tf.pad(x, [[0, batch], [1, 0], [0, 0]]),
        tf.pad(x, [[1, 1], [0, 2], [0, 0]], "SYMMETRIC"),
        tf.batch_to_space(tf.space_to_batch(x, [2], [[0, 0]]) * 2, [2], [[1, 0]]),
        tf.nn.space_to_depth(x[..., None], 2),
    ]


def indexing(x):
    rows = tf.range(tf.shape(x)[0])
    pairs = tf.stack([rows, rows % 4], 1)
    return [
        tf.one_hot(rows, tf.shape(x)[0]),
        tf.gather(x, rows % 4, batch_dims=1),
        tf.scatter_nd(pairs, tf.gather_nd(x, pairs), tf.shape(x)),
        tf.tensor_scatter_nd_update(x, pairs, -x[:, 0]),
        tf.math.invert_permutation(rows[::-1]),
        tf.linalg.band_part(x, 1, 0),
        tf.linalg.set_diag(x, x[:, :, 0], k=1),
        tf.linalg.diag(tf.linalg.diag_part(x, k=(-1, 1)), k=(-1, 1)),
        tf.linalg.diag_part(tf.linalg.diag(x[:, 0, 0])),
    ]


def differentiating(x):
    """TensorFlow's gradients build shapes with DynamicStitch and BroadcastGradientArgs."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_mean(tf.concat([x, tf.transpose(x, [0, 1, 2])], 1) * x[:, :1], 1) ** 2
    return [tape.gradient(y, x)]


def drawing(x):
    shape, seed = tf.shape(x), [1, 2]
    return [
        tf.random.stateless_normal(shape, seed),
        tf.random.stateless_truncated_normal(shape, seed),
        tf.random.stateless_uniform(shape, seed, 0, shape[0], tf.int32),
        tf.random.stateless_categorical(x[:, 0], 2, seed),
        tf.random.stateless_poisson(shape, seed, x * x),
        tf.random.experimental.stateless_shuffle(x, seed),
    ]


@pytest.mark.parametrize("function", [rearranging, indexing, differentiating, drawing])
def test_symbolic_batch(function):
    traced = tf.function(function, input_signature=[tf.TensorSpec([None, 4, 6])], autograph=False)
    fn, params = tf2jax.convert(traced, tf.TensorSpec([None, 4, 6]))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4, 6"), np.float32)
    export = jax.export.export(
        jax.jit(lambda x: fn(params, x)[0]), platforms=["cpu", "cuda", "tpu"]
    )
    x = normal(3, 4, 6)
    assert_same(export(spec).call(x), traced(x))


def test_strings_at_one_index_are_not_joined():
    def scatter(words):
        return tf.scatter_nd([[1], [1]], words, [3])

    fn = tf2jax.convert_functional(scatter, tf.TensorSpec([2], tf.string))
    with pytest.raises(tf2jax.errors.UnsupportedError, match="same index"):
        fn(["a", "b"])
