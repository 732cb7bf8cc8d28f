import numpy as np
import tensorflow as tf

from tests.ops.kernels import QUANTIZED
from tests.ops.sample import graph, normal
from tests.ops.samples.host import WORDS, host_graph, on_host
from tests.ops.samples.sparse.rearranging import INDICES, NO_GRADIENT, SHAPE

raw = tf.raw_ops
AS_INTEGERS = (QUANTIZED, "a graph does not keep these apart from integers")


def sparse(values, shape=SHAPE.value):
    return tf.SparseTensor(INDICES.value, values, shape)


def stacked_and_read(kind):
    def run(x):
        parts = [tf.io.serialize_sparse(sparse(x, s), kind) for s in ([4, 4], [3, 6])]
        return [
            list(raw.DeserializeSparse(serialized_sparse=given, dtype=x.dtype))
            for given in (parts[0], tf.stack([tf.stack(parts)] * 2))
        ]

    return run


def rows_reversed(x):
    rows = tf.io.serialize_many_sparse(sparse(x))[::-1]
    return list(raw.DeserializeManySparse(serialized_sparse=rows, dtype=x.dtype))


def row_sums(x):
    return tf.map_fn(lambda row: tf.reduce_sum(row.values), sparse(x), fn_output_signature=x.dtype)


SAMPLES = [
    *(
        on_host("SerializeTensor", x, except_in=AS_INTEGERS)
        for x in (normal(2, 3), normal(), normal(0, 2), WORDS, np.array(b"", object))
    ),
    *(
        on_host(op, INDICES, values, SHAPE, except_in=AS_INTEGERS)
        for op in ("SerializeSparse", "SerializeManySparse")
        for values in (normal(5), WORDS[:5])
    ),
    host_graph("DeserializeSparse", stacked_and_read(tf.string), WORDS[:5]),
    graph("DeserializeSparse", stacked_and_read(tf.variant), normal(5), grad=NO_GRADIENT),
    host_graph("DeserializeManySparse", rows_reversed, normal(5)),
    graph("SerializeManySparse", row_sums, normal(5), grad=NO_GRADIENT),
    on_host("DeserializeSparse", WORDS[:3], dtype=tf.float32, raises=True),
]
