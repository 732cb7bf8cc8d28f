import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import complex_normal, const, graph, i32, i64, normal, sample

X = normal(2, 3, 4)
raw = tf.raw_ops


def _gradient_axes(*pairs):
    return lambda: [raw.BroadcastGradientArgs(s0=i32(a), s1=i32(b)) for a, b in pairs]


SAMPLES = [
    sample("Reshape", X, [4, -1]),
    sample("Reshape", normal(1, 1), const(i64([]))),
    sample("Reshape", normal(0, 6), [0, -1, 2]),
    sample("Reshape", normal(0, 6), [-1, 2]),
    sample("Reshape", X, [5, -1], raises=True),
    sample("Reshape", X, i32([-1, -1]), raises=True),
    graph("ExpandDims", lambda x: [tf.expand_dims(x, a) for a in (0, -1, 3, -4, [1])], X),
    sample("ExpandDims", X, 4, raises=True),
    graph(
        "Squeeze", lambda x: [tf.squeeze(x, a) for a in (None, [0], [-2, 2])], normal(1, 2, 1, 3)
    ),
    sample("Squeeze", X, squeeze_dims=[1], raises=True),
    sample("Transpose", X, [2, 0, 1]),
    sample("Transpose", X, [0, 0, 1], raises=True),
    sample("ConjugateTranspose", complex_normal(2, 3), [1, 0]),
    graph("Tile", lambda x: [tf.tile(x, m) for m in ([2, 1, 3], i64([1, 0, 2]))], X),
    sample("Tile", normal(), const(i32([]))),
    sample("Tile", X, [2, 1], raises=True),
    retired(
        sample("TileGrad", X, [2, 1, 2]),
        lambda x: tf.reduce_sum(tf.reshape(x, [2, 1, 3, 2, 2]), [0, 3]),
    ),
    graph(
        "BroadcastTo", lambda x: [tf.broadcast_to(x, s) for s in ([2, 3, 4], [3, 0])], X[0, :, :1]
    ),
    sample("BroadcastTo", X, [3, 4], raises=True),
    sample("BroadcastArgs", i32([5, 1, 0, 1]), i32([3, 1, 1])),
    sample("BroadcastArgs", i64([]), i64([2])),
    sample("BroadcastArgs", i32([2]), i32([3]), raises=True),
    graph(
        "BroadcastGradientArgs",
        _gradient_axes(([2, 1, 3, 1], [4, 1, 1]), ([1, 2], [1, 2]), ([], [1]), ([0, 1], [1, 1])),
    ),
    sample("Reverse", X, [True, False, True]),
    graph("ReverseV2", lambda x: [tf.reverse(x, a) for a in ([-1, 0], i32([]))], X),
    sample("ReverseV2", X, [0, -3], raises=True),
    sample("ReverseSequence", X, i64([0, 3, 1, 2]), seq_dim=1, batch_dim=2),
    sample("ReverseSequence", np.ones((2, 0), bool), i32([0, 0]), seq_dim=1, batch_dim=0),
    sample("ReverseSequence", X, i32([1, 4]), seq_dim=1, batch_dim=0, raises=True),
    sample("ExpandDims", X, 1),
    sample("BroadcastTo", X[0, :, :1], [2, 3, 2]),
    sample("ReverseV2", X, [1]),
    sample("BroadcastGradientArgs", [2, 1], [3]),
]
