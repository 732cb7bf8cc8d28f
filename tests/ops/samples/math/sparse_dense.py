from tests.ops.sample import complex_normal, const, i64, normal, sample

INDICES, SHAPE = i64([[2, 1], [0, 3], [2, 1], [0, 0]]), const(i64([3, 4]))

SAMPLES = [
    sample("SparseTensorDenseAdd", INDICES, normal(4), SHAPE, normal(3, 4)),
    sample("SparseTensorDenseAdd", INDICES, normal(4), i64([3, 5]), normal(3, 4), raises=True),
    sample("SparseTensorDenseMatMul", INDICES, normal(4), SHAPE, normal(4, 2)),
    sample(
        "SparseTensorDenseMatMul",
        INDICES,
        complex_normal(4),
        SHAPE,
        complex_normal(2, 3),
        adjoint_a=True,
        adjoint_b=True,
    ),
    sample("SparseTensorDenseMatMul", INDICES[:0], normal(0), SHAPE, normal(4, 2)),
    sample("SparseTensorDenseMatMul", INDICES + 1, normal(4), SHAPE, normal(4, 2), raises=True),
]
