import tensorflow as tf

from tests.ops.sample import NAN, const, f32, i32, i64, integers, normal, sample

X, ROWS, REPEATED = normal(4, 3), normal(3, 3), i32([[2], [0], [2]])
OUTSIDE = i32([[4], [1], [-1]])
TIES = f32([1, 2, 3]), i32([[0], [0], [1], [2], [2]]), f32([1, 1, 5, 0, 0])

SAMPLES = [
    sample(
        "ScatterNd", REPEATED, ROWS, [4, 3], except_in=([tf.string], "we refuse to join strings")
    ),
    sample("ScatterNd", i64([[[1, 2]], [[0, 0]]]), normal(2, 1), const(i64([2, 3]))),
    sample("ScatterNd", integers(0, 1), normal(0, 3), [2, 3]),
    sample("ScatterNd", OUTSIDE, ROWS, [4, 3], raises=True, xla=True),
    sample(
        "ScatterNd",
        OUTSIDE,
        ROWS,
        [4, 3],
        bad_indices_policy="IGNORE",
        grad="TF's raises at these indices",
    ),
    sample("ScatterNd", REPEATED, ROWS, [4, 2], raises=True),
    sample("TensorScatterUpdate", X, REPEATED, ROWS),
    sample("TensorScatterUpdate", X, i64([[3, 1]]), f32([7])),
    sample("TensorScatterUpdate", X, OUTSIDE, ROWS, raises=True, xla=True),
    sample("TensorScatterAdd", X, REPEATED, ROWS),
    sample("TensorScatterSub", X, REPEATED, ROWS),
    sample("TensorScatterMin", *TIES),
    sample("TensorScatterMax", *TIES),
    sample("ScatterNdNonAliasingAdd", X, REPEATED, ROWS),
    sample("InplaceUpdate", X, i32([-1, 1, 5]), ROWS),
    sample("InplaceAdd", X, i32([2, 0, 2]), ROWS),
    sample("InplaceSub", X, i32([2, 0, 2]), ROWS),
    sample("InvertPermutation", i32([3, 0, 2, 1])),
    sample("InvertPermutation", i32([])),
    sample("InvertPermutation", i32([1, 1]), raises=True),
    sample("SparseToDense", i32([[0, 2], [1, 0]]), [2, 3], f32([1, 2]), f32(9)),
    sample("SparseToDense", REPEATED, [4], f32([1, 2, 3]), f32(0), validate_indices=False),
    sample("SparseToDense", i32([0, 3]), [4], f32([1, 2]), f32(0), grad="TF's needs a matrix"),
    sample("SparseToDense", i32(1), [3], i32(5), i32(-1)),
    sample("SparseToDense", integers(0, 2), [1, 2], f32([]), f32(1)),
    sample("SparseToDense", i32([[1, 0], [0, 2]]), [2, 3], f32(1), f32(0), raises=True),
    sample("SparseToDense", i32([4]), [4], f32(1), f32(0), raises=True),
    *(
        sample(f"TensorScatter{kind}", f32([NAN, 1]), i32([[0], [1]]), f32([2, NAN]))
        for kind in ("Min", "Max")
    ),
    sample("TensorScatterMin", normal(9) + 9, integers(40, 1, high=9), normal(40), exact=True),
]
