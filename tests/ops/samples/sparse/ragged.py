import tensorflow as tf

from tests.ops.sample import const, f32, graph, i32, i64, normal, sample
from tests.ops.samples.host import host_graph, on_host, text

SPLITS = [const(i64([0, 2, 2, 3])), const(i64([0, 1, 1, 5]))]


def by_rowids(values):
    inner = tf.RaggedTensor.from_value_rowids(values, [0, 0, 2, 2, 2], 4, validate=False)
    return tf.RaggedTensor.from_value_rowids(inner, [1, 1, 1, 2], 4, validate=False).to_tensor()


def to_tensor(shape, values, default, **options):
    types = ["ROW_SPLITS"] * 2
    return sample(
        "RaggedTensorToTensor",
        const(i64(shape)),
        values,
        const(default),
        SPLITS,
        row_partition_types=types,
        **options,
    )


SAMPLES = [
    to_tensor(-1, normal(5), f32(9)),
    to_tensor([4, -1, 2], normal(5), f32(9)),
    to_tensor([-1, 1, -1, 2], normal(5, 2), f32([8, 9])),
    graph("RaggedTensorToTensor", by_rowids, normal(5)),
    host_graph("RaggedTensorToTensor", by_rowids, text(list("abcde"))),
    *(sample("RaggedTensorToSparse", SPLITS, values) for values in (normal(5), normal(5, 2, 2))),
    on_host("RaggedTensorToSparse", [i64([0, 3, 2])], text(["a", "b"]), raises=True),
    *(
        sample("RaggedGather", SPLITS, normal(5, 2), const(i32(rows)), OUTPUT_RAGGED_RANK=rank)
        for rows, rank in (([2, 0, 2, 1], 2), ([[1, 2], [0, 0], [2, 1]], 3))
    ),
    on_host(
        "RaggedGather", SPLITS, text(list("abcde")), i32([3]), OUTPUT_RAGGED_RANK=2, raises=True
    ),
    on_host("RaggedRange", i32([0, 5, 3]), i32([4, 0, 3]), i32([3, -2, 1])),
    on_host("RaggedRange", f32(0.1), f32([1.05, -1]), f32(0.1), exact=True),
    on_host("RaggedRange", i32(0), i32(3), i32(0), raises=True),
]
