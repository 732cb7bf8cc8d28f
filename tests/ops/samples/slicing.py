import numpy as np
import tensorflow as tf

from tests.ops.sample import graph, i32, i64, normal, sample, variable

X = normal(4, 5, 3)
INT64_MAX = np.iinfo(np.int64).max


SAMPLES = [
    sample("Slice", X, [1, 0, 2], [2, -1, 1]),
    sample("Slice", X, i32([1, 2, 0]), [2, 3, 3]),
    sample("Slice", X, [4, 0, 0], [0, 5, -1]),
    sample("Slice", X, [3, 0, 0], [2, 5, 3], raises=True),
    sample("Slice", X, i32([3, 0, -1]), [2, 5, 2], raises=True),
    sample("StridedSlice", X, [-1, 4], [0, -9], [-2, -1], end_mask=1),
    sample("StridedSlice", X, [4], [5], [1], shrink_axis_mask=1, raises=True),
    sample("StridedSlice", X, [0], [1], [0], raises=True),
    sample("StridedSlice", X, [0] * 4, [1] * 4, [1] * 4, raises=True),
    graph("StridedSlice", lambda x: x[tf.constant(1, tf.int64) : tf.constant(INT64_MAX)], X),
    graph("StridedSlice", lambda x, i: (x[i], x[:, i, None, ::-1], x[..., i + 1]), X, i32(-2)),
    graph(
        "StridedSlice",
        lambda x, i: (x[i : i + 2], x[:, 2 * i : 2 * i + 3 : 2], x[:, i + 2 : i - 1 : -1], x[i:i]),
        X,
        i32(1),
    ),
    graph("StridedSlice", lambda x, i: x[i - 2 : i], X, i64(-1)),
    sample(
        "StridedSliceGrad",
        [4, 5, 3],
        [3, 1],
        [0, 2],
        [-2, 1],
        normal(2, 3),
        shrink_axis_mask=2,
    ),
    sample("StridedSliceGrad", [4, 5], [0], [2], [1], normal(3, 5), raises=True),
    sample("TensorStridedSliceUpdate", X, [3, 1], [0, 5], [-2, 3], normal(2, 2, 3)),
    sample(
        "TensorStridedSliceUpdate",
        X,
        [1],
        [3],
        [1],
        normal(1, 5, 1),
        grad="TF's has the broadcast shape",
    ),
    sample("TensorStridedSliceUpdate", X, [1], [3], [1], normal(3, 5, 3), raises=True),
    sample(
        "ResourceStridedSliceAssign",
        variable(X),
        i32([-1]),
        i32([0]),
        [1],
        normal(5, 3),
        shrink_axis_mask=1,
    ),
    sample("StridedSliceAssign", normal(4), [3], [0], [-2], normal(2)),
]
