import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, NAN, f32, i32, i64, normal, sample

TIES = f32([[2, 5, 2, 5, 2], [-0.0, 0, -0.0, -INF, INF]])
SCORES = f32(
    [[1, 3, 3, 2], [1, 3, 3, 2], [1, 3, 3, 2], [1, NAN, 0, 0], [9, -INF, 0, 0], *[[1, 1, 1, 1]] * 2]
)
TARGETS = [2, 3, 1, 0, 0, 4, -1]
X = normal(6, 5)

SAMPLES = [
    sample("TopKV2", TIES, 4),
    sample("TopKV2", normal(2, 2, 5), 3),
    # The CPU's order of a NaN depends on its place and on k.
    sample("TopKV2", f32([1, NAN, 3]), 3, xla=True),
    sample("TopKV2", X, 0),
    sample("TopKV2", normal(0, 3), 2),
    sample("TopKV2", X, 2, index_type=tf.int16, grad="TF's needs int32 indices"),
    sample("TopKV2", X, 2, sorted=False, post=lambda values, indices: tf.sort(values)),
    sample("TopKV2", X, 6, raises=True),
    retired(sample("TopK", TIES, k=2), lambda x: tf.math.top_k(x, 2)),
    sample("ApproxTopK", X, k=2, xla=True),
    sample("ApproxTopK", X, k=3, reduction_dimension=0, is_max_k=False, xla=True),
    sample("InTopK", SCORES, i32(TARGETS), k=1),
    sample("InTopKV2", SCORES, i64(TARGETS), i64(3)),
    sample("InTopKV2", SCORES, i32([0]), i32(3), raises=True),
    sample("NthElement", TIES, i32(1)),
    sample("NthElement", X, i32(1), reverse=True),
    sample("NthElement", np.float32([1, 2]), i32(2), raises=True),
]
