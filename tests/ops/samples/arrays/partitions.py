import numpy as np
import tensorflow as tf

from tests.ops.kernels import HALVES
from tests.ops.sample import NAN, const, f32, i32, i64, normal, sample

SHAPE_IS_DATA = {"jit": "the result's shape depends on the values"}
REPEATS = f32([2, NAN, -0.0, 2, 0, NAN, 5])
MATRIX = i32([[1, 0, 1], [2, 0, 2], [1, 0, 1]])
BOTH_ZEROS = {
    "except_in": (HALVES, "TF hashes their bits, and so tells -0 from 0"),
    **SHAPE_IS_DATA,
}

SAMPLES = [
    sample("DynamicStitch", [2, [[0, 3], [1, 2]]], [normal(3), normal(2, 2, 3)]),
    sample("DynamicStitch", [const(i32([]))], [normal(0, 2)]),
    sample("DynamicStitch", [[0, 1]], [normal(3)], raises=True),
    sample("ParallelDynamicStitch", [[2, 0], [1]], [normal(2), normal(1)]),
    sample("DynamicPartition", normal(2, 2, 3), [[2, 0], [0, 2]], num_partitions=3),
    sample("DynamicPartition", normal(2), 1, num_partitions=2),
    sample("DynamicPartition", normal(3), i32([1, 0, 1]), num_partitions=2, **SHAPE_IS_DATA),
    sample("DynamicPartition", normal(2), i32([0, 2]), num_partitions=2, raises=True),
    sample(
        "Where",
        f32([[0, NAN, -0.0], [1, 0, -2]]),
        **SHAPE_IS_DATA,
    ),
    sample("Where", const(np.zeros((2, 2), bool))),
    sample("Where", np.array([True]), **SHAPE_IS_DATA),
    sample("Unique", REPEATS, **BOTH_ZEROS),
    sample("Unique", f32([]), **SHAPE_IS_DATA),
    sample("Unique", MATRIX, raises=True),
    sample("UniqueV2", MATRIX, [-1], out_idx=tf.int64, **SHAPE_IS_DATA),
    sample("UniqueWithCounts", f32([3, 1, 3, 2, 1, 3]), **SHAPE_IS_DATA),
    sample("UniqueWithCountsV2", MATRIX, const(i64([0])), **SHAPE_IS_DATA),
    sample("UniqueWithCountsV2", REPEATS, const(i32([])), **BOTH_ZEROS),
    sample("ListDiff", REPEATS, f32([NAN, 0, 5]), **BOTH_ZEROS),
    sample("Unique", f32([2, NAN, 2, NAN, 0]), **SHAPE_IS_DATA),
    sample("ListDiff", [0, 1, 2, 3], [2, 0], out_idx=tf.int64),
    sample("DynamicStitch", [[0, 1], [1]], [normal(2), normal(1)]),
]
