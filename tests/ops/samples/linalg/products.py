import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, complex_normal, f32, integers, normal, sample

BFLOAT16 = tf.bfloat16.as_numpy_dtype

SAMPLES = [
    sample("MatMul", normal(2, 3), normal(3, 4)),
    sample(
        "MatMul", complex_normal(3, 2), complex_normal(4, 3), transpose_a=True, transpose_b=True
    ),
    sample("MatMul", normal(2, 0), normal(0, 3)),
    sample("MatMul", np.ones((2, 5000), np.float16), np.ones((5000, 2), np.float16)),
    sample("MatMul", np.ones((1, 600), BFLOAT16), np.ones((600, 2), BFLOAT16)),
    sample("MatMul", normal(2, 3), normal(2, 3), raises=True),
    sample("SparseMatMul", normal(3, 2), normal(3, 4), transpose_a=True, a_is_sparse=True),
    sample("SparseMatMul", normal(2, 3).astype(BFLOAT16), normal(4, 3), transpose_b=True),
    *(
        sample(
            "SparseMatMul",
            f32([[0, 1], [2, 0], [INF, 3]]),
            f32([[INF, 1], [0, NAN], [0, 2]]),
            transpose_b=True,
            a_is_sparse=a,
            b_is_sparse=b,
        )
        for a, b in ((True, False), (False, True), (True, True))
    ),
    sample("BatchMatMul", normal(2, 3, 2), normal(2, 3, 4), adj_x=True),
    sample("BatchMatMul", normal(1, 2, 3), normal(2, 3, 4), raises=True),
    sample("BatchMatMulV2", normal(2, 1, 2, 3), normal(3, 3, 4)),
    sample("BatchMatMulV2", complex_normal(2, 3, 2), complex_normal(4, 3), adj_x=True, adj_y=True),
    sample("BatchMatMulV2", normal(3), normal(3, 4), raises=True),
    sample("BatchMatMulV3", normal(2, 2, 3), normal(1, 3, 4), Tout=tf.float32),
    sample(
        "BatchMatMulV3",
        integers(2, 2, 3, high=255, dtype=np.uint8),
        integers(3, 2, low=-128, high=127, dtype=np.int8),
        Tout=tf.int32,
    ),
]
