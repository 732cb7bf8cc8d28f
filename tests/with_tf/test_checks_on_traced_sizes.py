"""Compiled code raises for a traced size or index where TensorFlow does, and only there."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tf2jax import errors

raw = tf.raw_ops


def both(function):
    """The functions of four numbers with unknown shape, and an int32."""
    specs = tf.TensorSpec(None), tf.TensorSpec([], tf.int32)
    traced = tf.function(function, specs, autograph=False)
    ours = tf2jax.convert_functional(traced, *specs)
    return lambda n: traced(X, n), lambda n: jax.jit(ours)(X, np.int32(n))


def unknown(value, x):
    """A constant that TensorFlow's shape inference cannot read."""
    return np.int64(value) + 0 * tf.size(x, tf.int64)


X = np.float32([1, 2, 3, 4])
# The op that raises, a function, and the number for which it does.
FAILING = [
    ("Slice", lambda x, n: tf.slice(x, [1], [n]), 2**31 - 1),
    ("Slice", lambda x, n: tf.slice(x[:n], unknown([0], x), unknown([2**63 - 1], x)), 2),
    ("TopKV2", lambda x, n: tf.math.top_k(x[:n], 2**31 - 1)[0], 2),
    ("Tile", lambda x, n: tf.tile(x[:n], unknown([-2], x)), 2),
    ("Pad", lambda x, n: tf.pad(x[None, :n], unknown([[1 - 2**32, 0], [0, 0]], x)), 2),
    ("BroadcastTo", lambda x, n: tf.broadcast_to(x[:n], [1]), 2),
    ("BroadcastTo", lambda x, n: tf.broadcast_to(x, [tf.minimum(n, 4)]), 1),
    ("AddN", lambda x, n: raw.AddN(inputs=[x[:n], x]), 1),
    ("ClipByValue", lambda x, n: raw.ClipByValue(t=x, clip_value_min=x[:n], clip_value_max=x), 1),
    ("EluGrad", lambda x, n: raw.EluGrad(gradients=x[:1], outputs=x), 0),
    ("GatherV2", lambda x, n: tf.gather(tf.zeros(tf.shape(x) - 4, tf.int32), n), 0),
    ("GatherNd", lambda x, n: tf.gather_nd(x[:, None][:, :0], [[n]]), 0),
    ("ScatterNd", lambda x, n: tf.scatter_nd([[n]], x[None, :0], tf.shape(x[None, :0])), 0),
    ("MatrixBandPart", lambda x, n: tf.linalg.band_part(x[None, None][:0], n, 0), 2),
    ("UnravelIndex", lambda x, n: tf.unravel_index(tf.cast(x[:0], tf.int32), [n]), 2),
]


@pytest.mark.parametrize(("op", "function", "n"), FAILING)
def test_it_raises_where_tensorflow_does(op, function, n):
    theirs, ours = both(function)
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs(n)
    assert_raises_when_compiled(ours, n, kind=errors.InvalidArgumentError, match=rf"\({op}\)")


def whole(x):
    return tf.cast(x, tf.int32)


def cross_entropy(x, n):
    return raw.SoftmaxCrossEntropyWithLogits(features=x[:n, None], labels=[[1.0]])[0]


def gathered_or_zero(x, n):
    return raw.GatherNd(params=x[:n], indices=[[0], [3], [9]], bad_indices_policy="IGNORE")


def scattered_or_dropped(x, n):
    arguments = {"indices": [[0], [3], [9]], "updates": x[:3], "bad_indices_policy": "IGNORE"}
    return raw.TensorScatterAdd(tensor=x[:n], **arguments)


SOUND = {
    "no divisors": (lambda x, n: 7 // whole(x[:n]), 0),
    "nothing to divide": (lambda x, n: whole(x[:0]) // n, 0),
    "nothing to raise to a power": (lambda x, n: whole(x[:0]) ** n, -1),
    "no indices into nothing": (lambda x, n: tf.gather(x[:0], whole(x[:n])), 0),
    "nothing to stitch": (lambda x, n: tf.dynamic_stitch([whole(x[:0])], [x[:n]]), 0),
    "ids of empty rows": (lambda x, n: tf.math.unsorted_segment_sum(x[None, :0], [n], 2), 5),
    "NaNs in one bin": (lambda x, n: tf.histogram_fixed_width(x * np.nan, [0.0, 1.0], 1), 0),
    "one row to broadcast": (lambda x, n: tf.broadcast_to(x[:n], [3, 1]), 1),
    "labels that broadcast": (cross_entropy, 3),
    "a gather that ignores": (gathered_or_zero, 2),
    "a scatter that ignores": (scattered_or_dropped, 2),
}


@pytest.mark.parametrize("name", SOUND)
def test_it_does_not_raise_where_tensorflow_does_not(name):
    function, n = SOUND[name]
    theirs, ours = both(function)
    np.testing.assert_array_equal(tf2jax.trim(ours(n)), theirs(n))


def test_an_empty_tensor_with_a_traced_shape_is_refused():
    theirs, ours = both(lambda x, n: tf.reshape(x[:0], [n, 0]))
    assert theirs(3).shape == (3, 0)
    with pytest.raises(errors.DynamicShapeError):
        ours(3)
