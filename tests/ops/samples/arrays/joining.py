import tensorflow as tf

from tests.ops.sample import const, graph, i32, i64, normal, sample

X, Y = normal(2, 3, 4), normal(2, 3, 4, seed=1)


def _parallel_concat(x, y):
    return tf.raw_ops.ParallelConcat(values=[x, y], shape=[2, 3, 4])


SAMPLES = [
    sample("Pack", [X, Y], axis=-1),
    sample("Pack", [normal()], axis=0),
    sample("Pack", [X, Y[:1]], raises=True),
    sample("Unpack", X, num=3, axis=-2),
    sample("Unpack", X, num=3, axis=0, raises=True),
    sample("ConcatV2", [X, Y[:, :0], Y[:, :2]], -2),
    sample("ConcatV2", [X, Y[:1]], 1, raises=True),
    sample("Concat", 2, [X, Y]),
    graph("ParallelConcat", _parallel_concat, X[:1], Y[:1], grad="TensorFlow rewrites the op"),
    sample("ConcatOffset", -2, [i32([2, 3, 4]), i32([2, 0, 4]), i32([2, 5, 4]), i32([2, 1, 4])]),
    sample("ConcatOffset", 0, [i32([2, 3]), i32([2, 4])], raises=True),
    sample("Split", -1, X, num_split=2),
    sample("Split", 0, normal(0, 2), num_split=3),
    sample("Split", 1, X, num_split=2, raises=True),
    sample("SplitV", X, const(i64([1, 0, -1])), -1, num_split=3),
    sample("SplitV", X, [1, 1], 2, num_split=2, raises=True),
    sample("Roll", X, [1, -6, 2], [-1, 1, 2]),
    sample("Roll", X, i32([-7, 2]), [2, 1]),
    sample("Roll", X, i64(5), 1),
    sample("Roll", normal(0, 2), 1, 0),
]
