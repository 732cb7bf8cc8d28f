"""Traced 64-bit integers while x64 is off: they keep all of their bits, or there is a warning."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tf2jax import errors

SEED = np.int32([1, 2])
LARGE = np.uint32([3_000_000_000, 7])


def keys_from(seed):
    return tf.random.stateless_uniform([3, 2], seed, None, None, tf.int64)


def draw(key):
    return tf.random.stateless_uniform([2], key)


def scattered(keys):
    array = tf.TensorArray(tf.int64, 4, element_shape=[2]).scatter([2, 0, 3], keys)
    return array.gather([3, 1, 2])


def written(keys):
    return tf.TensorArray(tf.int64, 3).write(0, keys[2]).write(1, keys[0]).write(2, keys[1]).stack()


def split(keys):
    return tf.TensorArray(tf.int64, 2, infer_shape=False).split(keys, [1, 2]).concat()


def sparse(keys):
    tensor = tf.SparseTensor([[5], [4], [3], [2], [1], [0]], tf.reshape(keys, [-1]), [6])
    return tf.reshape(tf.sparse.reorder(tensor).values, [3, 2])


MOVES = {
    "a loop that reads": lambda keys: tf.map_fn(draw, keys, fn_output_signature=tf.float32),
    "a loop that writes": lambda keys: draw(tf.map_fn(lambda key: key[::-1], keys)[2]),
    **{
        move.__name__: lambda keys, move=move: draw(move(keys)[2])
        for move in (scattered, written, split, sparse)
    },
}


@pytest.mark.filterwarnings("error::tf2jax.errors.PrecisionWarning")
@pytest.mark.parametrize("name", MOVES)
def test_random_keys_stay_whole_in_lists_and_sparse_tensors(name):
    function = tf.function(lambda seed: MOVES[name](keys_from(seed)), autograph=False)
    fn = tf2jax.convert_functional(function, SEED)
    np.testing.assert_array_equal(jax.jit(fn)(SEED), function(SEED))


def looked_up(x):
    with tf.init_scope():
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(np.int64(LARGE), [1.0, 2.0]), 0.0
        )
    return table.lookup(tf.cast(x, tf.int64))


USES = {
    "a sum": lambda x: tf.add_n([tf.cast(x, tf.int64)] * 2) > 0,
    "a table": looked_up,
    "a mask": lambda x: tf.cast(tf.boolean_mask(x, x > 0), tf.int64) > 0,
}


@pytest.mark.parametrize("name", USES)
def test_losing_the_high_bits_warns(name):
    fn = tf2jax.convert_functional(tf.function(USES[name], autograph=False), LARGE)
    with pytest.warns(errors.PrecisionWarning, match=r"\((AddN|LookupTableFindV2|Cast)\).*x64"):
        jax.eval_shape(fn, LARGE)
