import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, i32, i64, integers, normal, variable
from tests.ops.samples.xla.support import in_xla, message

ROWS = message(
    "GatherDimensionNumbers",
    offset_dims=[1],
    collapsed_slice_dims=[0],
    start_index_map=[0],
    index_vector_dim=1,
)
WINDOWS = message(
    "GatherDimensionNumbers", offset_dims=[0, 2], start_index_map=[1, 0], index_vector_dim=0
)
PACKED = integers(2, 3, high=2**32, dtype=np.uint32)
TILES = [normal(2, 3, seed=seed) for seed in range(6)]

SAMPLES = [
    in_xla("XlaBroadcastHelper", normal(2, 3, 4), normal(2, 4), [0, 2]),
    in_xla("XlaBroadcastHelper", normal(3), normal(2, 3), [1]),
    in_xla("XlaDynamicSlice", normal(4, 5), i32([-1, 4]), [2, 3]),
    in_xla("XlaDynamicSlice", normal(4, 5), [-2, 1], [2, 0]),
    in_xla("XlaDynamicUpdateSlice", normal(4, 5), normal(2, 3), i64([-1, 4])),
    in_xla("XlaPad", normal(3, 4), f32(7), [1, -1], [-2, 2], [2, 0]),
    in_xla(
        "XlaGather",
        normal(4, 3),
        i32([3, -1, 9, 0]),
        [1, 2],
        dimension_numbers=ROWS,
        indices_are_sorted=False,
    ),
    in_xla(
        "XlaGather",
        normal(4, 5),
        i32([[0, 4, 1], [2, 3, -1]]),
        [2, 3],
        dimension_numbers=WINDOWS,
        indices_are_sorted=False,
    ),
    in_xla("XlaOptimizationBarrier", [normal(2), integers(3)]),
    in_xla(
        "XlaReducePrecision",
        f32([1.2345, -7e4, 1e-6, NAN, INF]),
        exponent_bits=5,
        mantissa_bits=3,
        exact=True,
    ),
    in_xla(
        "XlaDequantize",
        PACKED,
        min_range=-1.3,
        max_range=2.7,
        mode="MIN_COMBINED",
        transpose_output=False,
    ),
    in_xla(
        "XlaDequantize",
        PACKED,
        min_range=0.0,
        max_range=255.0,
        mode="MIN_COMBINED",
        transpose_output=True,
        exact=True,
    ),
    in_xla("XlaSetBound", i32(3), 5),
    in_xla("XlaSetDynamicDimensionSize", normal(2, 5), 1, 3),
    in_xla("XlaSplitND", normal(3, 6), N=6, num_splits=[2, 3], paddings=[1, 0]),
    in_xla("XlaSplitND", normal(4, 2), N=2, num_splits=[2, 1]),
    in_xla("XlaConcatND", TILES, num_concats=[2, 3], paddings=[1, 2]),
    in_xla("XlaConcatND", TILES[:2], num_concats=[1, 2]),
    in_xla(
        "ReadVariableXlaSplitND",
        variable(normal(3, 4)),
        T=tf.float32,
        N=4,
        num_splits=[2, 2],
        paddings=[1, 0],
    ),
    in_xla(
        "AssignVariableXlaConcatND",
        variable(normal(3, 9)),
        TILES,
        num_concats=[2, 3],
        paddings=[1, 0],
    ),
]
