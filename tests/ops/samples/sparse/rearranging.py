import numpy as np

from tests.ops.sample import const, f32, i64, normal, sample
from tests.ops.samples.host import on_host, text

INDICES, SHAPE = const(i64([[0, 1], [0, 3], [2, 0], [2, 2], [2, 3]])), const(i64([4, 4]))
SHUFFLED = const(INDICES.value[[3, 0, 4, 2, 1]])
WORDS = text(list("abcde"))
NO_GRADIENT = "TensorFlow has none"

SAMPLES = [
    *(sample("SparseReshape", INDICES, SHAPE, const(i64(shape))) for shape in ([2, -1, 2], [16])),
    on_host("SparseReshape", INDICES, SHAPE, i64([3, -1]), raises=True),
    sample(
        "SparseReshape", const(np.zeros((0, 2), np.int64)), const(i64([3, 0])), const(i64([-1]))
    ),
    sample("SparseReorder", SHUFFLED, normal(5), SHAPE),
    sample("SparseFillEmptyRows", SHUFFLED, normal(5), SHAPE, f32(7)),
    sample("SparseFillEmptyRows", const(np.zeros((0, 2), np.int64)), normal(0), SHAPE, f32(7)),
    on_host("SparseFillEmptyRows", INDICES, WORDS, SHAPE, text("-")),
    on_host("SparseFillEmptyRows", INDICES.value, WORDS, i64([2, 4]), text("-"), raises=True),
    *(
        sample(
            "SparseConcat",
            [INDICES, INDICES],
            [normal(5), normal(5, seed=1)],
            [SHAPE, SHAPE],
            concat_dim=axis,
            grad=NO_GRADIENT,
        )
        for axis in (0, -1)
    ),
    sample("SparseSlice", INDICES, normal(5), SHAPE, const(i64([1, 1])), const(i64([9, 2]))),
    on_host("SparseSlice", INDICES, WORDS, SHAPE, const(i64([5, 0])), const(i64([1, 2]))),
    sample("SparseSplit", const(i64(1)), INDICES, normal(5), SHAPE, num_split=3, grad=NO_GRADIENT),
]
