"""Integers at the ends of their range: sums that wrap around, and indices beyond 32 bits."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tf2jax import errors

MAX = 2**31 - 1
X = np.float32([1, 2, 3])


def both(function, *examples):
    traced = tf.function(function, autograph=False)
    return traced, tf2jax.convert_functional(traced, *examples)


def wide(x):
    return tf.cast(x, tf.int64)


def summed(first, stride, steps, goes_on=lambda y: True):
    return tf.while_loop(
        lambda y, i: (i < steps) & goes_on(y), lambda y, i: (y + stride, i + 1), (first, 0)
    )


WRAPPING = {
    "a comparison": lambda i: i + 1 > i,
    "a maximum": lambda i: tf.maximum(i + 1, i) - i,
    "a widened sum": lambda i: wide(i + 1) - wide(i) < 0,
    "a narrowed sum": lambda i: (lambda t: wide(tf.cast(t, tf.int32)) - t < 0)(wide(i) * 3),
    "a known neighbour": lambda i: (tf.stack([i, MAX]) + 1 < 0)[1],
    "a loop's condition": lambda i: summed(MAX - 7, 3, 6, lambda y: y > 0),
    "a loop's result": lambda i: summed(wide(0), 2**62, 5)[0] // 2**61,
    "a slice's end": lambda i: tf.reduce_sum(tf.constant(X)[: wide(i) + 1]),
}


@pytest.mark.parametrize("name", WRAPPING)
def test_what_is_followed_at_trace_time_wraps_around(name):
    theirs, ours = both(WRAPPING[name], np.int32(0))
    np.testing.assert_array_equal(jax.jit(ours)(np.int32(MAX)), theirs(np.int32(MAX)))


def test_a_range_whose_limit_wraps_around():
    fn = jax.jit(both(lambda i: tf.range(i, i + 2), np.int32(0))[1])
    assert fn(MAX - 2).tolist() == [MAX - 2, MAX - 1]
    assert_raises_when_compiled(fn, MAX - 1, kind=errors.InvalidArgumentError, match="Range")


def ragged_counts(ids):
    splits, size = np.int64([0, 3]), np.int64(3)
    return tf.raw_ops.RaggedBincount(splits=splits, values=ids + 2**32, size=size, weights=X)


DROPPING = {
    "segments": lambda ids: tf.math.unsorted_segment_sum(X, ids - 2**32, 3),
    "bins": lambda ids: tf.raw_ops.DenseBincount(input=ids + 2**32, size=wide(3), weights=X),
    "ragged bins": ragged_counts,
}


@pytest.mark.parametrize("name", DROPPING)
def test_an_id_beyond_32_bits_is_not_taken_for_its_low_bits(name):
    ids = np.int32([0, 1, 1])
    theirs, ours = both(lambda ids: DROPPING[name](wide(ids)), ids)
    np.testing.assert_array_equal(jax.jit(ours)(ids), theirs(ids))


@pytest.mark.parametrize("shifts", [[2**32, 0], [1, MAX]])
def test_roll_adds_its_shifts_in_32_bits(shifts):
    shifts = np.int64(shifts)
    theirs, ours = both(lambda shifts: tf.roll(X, shifts, [0, 0]), shifts)
    np.testing.assert_array_equal(ours(shifts), theirs(shifts))
    compiled = jax.jit(ours.core)({}, ours.preprocess(shifts))[0]
    np.testing.assert_array_equal(compiled, theirs(shifts))


def test_two_bitcasts_in_a_row():
    words = np.uint32([[1, 2], [3, 4]])
    _, fn = both(lambda x: tf.bitcast(tf.bitcast(x, tf.int64), tf.uint8), words)
    np.testing.assert_array_equal(jax.jit(fn)(words), words.view(np.uint8))


def test_vmap_over_numpy_arrays_outside_jit():
    theirs, ours = both(lambda x: tf.tensor_scatter_nd_min(x, np.int64([[0]]), [1.5]), X)
    rows = np.stack([X, X + 1])
    np.testing.assert_array_equal(jax.vmap(ours)(rows), list(map(theirs, rows)))


START = 1_700_000_000_000


def handed_on(t):
    indices = tf.stack([tf.zeros_like(t), t], 1)
    return tf.sparse.concat(0, [tf.SparseTensor(indices, X, [1, 2**50])] * 2).indices % 1000


# Each has an input, and a function that would give a wrong number for its low bits.
LOOKS_LIKE_AN_INDEX = {
    "an offset": (START, lambda t: tf.one_hot(t - START, 3)),
    "a computed offset": (START, lambda t: tf.one_hot(t + wide(-1000) * (START // 1000), 3)),
    "a difference": (START + 2**31 - START % 2**32 - 1, lambda t: tf.one_hot(t - t[0], 3)),
    "a flag": (2**40, lambda t: tf.bitwise.bitwise_and(t, 2**40) != 0),
    "a range of ids": (START, lambda t: t == tf.range(START, START + 3, dtype=tf.int64)),
    "distinct ids": (np.int64([2**32, -1, -2]), lambda t: tf.gather(X, tf.unique(t).idx)),
    "a sparse column": (START, handed_on),
}


@pytest.mark.parametrize("name", LOOKS_LIKE_AN_INDEX)
def test_jit_refuses_an_input_that_only_becomes_an_index(name):
    offset, function = LOOKS_LIKE_AN_INDEX[name]
    times = np.arange(3) + offset
    theirs, ours = both(function, times)
    np.testing.assert_array_equal(ours(times), theirs(times))
    assert_raises_when_compiled(jax.jit(ours), times, kind=errors.PrecisionError, match="'t'")


STAYS_AN_INDEX = {
    "a small offset": lambda t: tf.one_hot(t - 1, 3),
    "a flat index": lambda t: tf.one_hot(t * 3 + t[::-1], 9),
    "a small difference": lambda t: tf.one_hot(t - t[0], 3),
    "distinct rows": lambda t: (lambda u: tf.gather(tf.gather(X, u.y), u.idx))(tf.unique(t)),
    "a permutation": lambda t: tf.gather(X, tf.math.invert_permutation(t)),
    "a narrowed offset": lambda t: tf.cast(t - START, tf.int32),
}


@pytest.mark.parametrize("name", STAYS_AN_INDEX)
def test_jit_takes_arithmetic_on_indices(name):
    ids = np.int64([1, 2, 0])
    theirs, ours = both(STAYS_AN_INDEX[name], ids)
    np.testing.assert_array_equal(jax.jit(ours)(ids), theirs(ids))
