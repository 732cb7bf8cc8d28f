import tensorflow as tf

from tests.ops.sample import f32, i32, i64, integers, normal, sample, variable

X, ROWS, REPEATED = normal(4, 3), normal(3, 3), i32([2, 0, 2])
VECTORS, ELEMENTS = i32([[2, 1], [0, 0], [2, 1]]), f32([0.5, -2, 3])
# Unsigned integers stay above zero when the updates are taken from these.
LARGE = X + 9
_ND_KINDS = ["Update", "Add", "Sub", "Min", "Max"]
_KINDS = [*_ND_KINDS, "Mul", "Div"]

SAMPLES = [
    sample("ResourceGather", variable(X), i64([[3, 0], [3, 3]]), dtype=tf.float32),
    sample("ResourceGather", variable(X), integers(4, 2, high=3), dtype=tf.float32, batch_dims=1),
    sample("ResourceGather", variable(X), i32([4]), dtype=tf.float32, raises=True, xla=True),
    sample("ResourceGatherNd", variable(X), VECTORS, dtype=tf.float32),
    *(
        sample(f"ResourceScatter{kind}", variable(LARGE if kind == "Sub" else X), REPEATED, ROWS)
        for kind in _KINDS
    ),
    sample("ResourceScatterUpdate", variable(X), i64([[1], [3]]), f32(7)),
    sample("ResourceScatterAdd", variable(X), i32(1), ELEMENTS),
    sample("ResourceScatterAdd", variable(X), i32([]), normal(0, 3)),
    sample("ResourceScatterAdd", variable(X), i32([4, 1, -1]), ROWS, raises=True, xla=True),
    sample("ResourceScatterAdd", variable(X), i32([0]), ROWS, raises=True),
    sample("ResourceScatterDiv", variable(i32([6, 7])), i32([1]), i32([0]), raises=True),
    *(
        sample(
            f"ResourceScatterNd{kind}", variable(LARGE if kind == "Sub" else X), VECTORS, ELEMENTS
        )
        for kind in _ND_KINDS
    ),
    sample("ResourceScatterNdAdd", variable(X), i32([[4], [1], [0]]), ROWS, raises=True),
    sample(
        "ResourceScatterNdAdd",
        variable(X),
        i32([[4], [1], [-1]]),
        ROWS,
        bad_indices_policy="IGNORE",
    ),
    *(sample(f"Scatter{kind}", X, REPEATED, ROWS) for kind in _KINDS),
    *(sample(f"ScatterNd{kind}", X, VECTORS, ELEMENTS) for kind in _ND_KINDS),
]
