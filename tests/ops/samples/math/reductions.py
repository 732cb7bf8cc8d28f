import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, complex_normal, f32, graph, i32, normal, sample

NUMERIC = ["Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm"]
X = normal(2, 3, 2) / 2
EDGES = f32(
    [[3, 1, 3, 1], [0, 2, -1, 5], [0, 0, 2, 3], [0, 0, 0, 0], [1, NAN, 3, 2], [-INF, -INF, 1, INF]]
)
TIES = f32(
    [[3, 1, 3, 1], [NAN, 1, 2, 0], [NAN, -INF, NAN, -INF], [NAN, INF, 0, -INF], [0, -0.0, 0, 0]]
)
LARGE = i32([[2**31 - 1, 2**31 - 2, 5], [-(2**31), -(2**31), 1], [-1, -2, 1], [4, -9, -1]])


def reduced(x, axis, ops=NUMERIC, **options):
    def function(*xs):
        return [getattr(tf.raw_ops, op)(input=x, axis=axis) for op, x in zip(ops, xs, strict=True)]

    return graph(ops, function, *[x] * len(ops), **options)


SAMPLES = [
    *(sample(op, np.append(normal(4999), f32(NAN)), [0]) for op in ("Max", "Min")),
    *(sample(op, X, [-1, 0], keep_dims=True) for op in NUMERIC),
    reduced(EDGES, 1),
    reduced(normal(0, 2), 0),
    reduced(normal(0, 2), 1),
    reduced(np.zeros((0, 2), np.int32), 0),
    reduced(X, i32([])),
    reduced(f32(-2), i32([])),
    reduced(complex_normal(2, 3), 1, ["Sum", "Prod", "Mean"]),
    sample("EuclideanNorm", complex_normal(2, 3), 1, post=tf.math.real),
    reduced(np.ones((1, 3000), tf.bfloat16.as_numpy_dtype), 1, ["Sum", "Mean"]),
    reduced(np.full(3000, 20, np.float16), 0, ["Sum", "Mean"]),
    reduced(np.array([[True, False], [True, True], [False, False]]), -1, ["All", "Any"]),
    reduced(np.zeros((2, 0), bool), 1, ["All", "Any"]),
    sample("Mean", LARGE, 1),
    sample("Mean", LARGE.astype(np.uint32), 1),
    sample("Mean", np.full((2, 300), -100, np.int8), 1),
    sample("Sum", X, 3, raises=True),
    sample("Sum", X, [2, -1], raises=True),
    *(sample(op, X, -2) for op in ("ArgMax", "ArgMin")),
    *(sample(op, TIES, 1, output_type=tf.int32) for op in ("ArgMax", "ArgMin")),
    sample("ArgMax", X, 0, output_type=tf.uint16),
    sample("ArgMin", normal(0, 2), 1),
    sample("ArgMax", normal(2, 0), 1, raises=True),
    *(sample(op, X > 0, [0, 2]) for op in ("All", "Any")),
]
