import tensorflow as tf

from tests.ops.sample import graph, normal
from tests.ops.samples.host import WORDS, host_graph

OPS = ("RaggedTensorToVariant", "RaggedTensorFromVariant")
raw = tf.raw_ops


def ragged(x, *lengths):
    return tf.RaggedTensor.from_nested_row_lengths(x, lengths, validate=False)


def mapped(function, *lengths):
    def run(x):
        result = tf.map_fn(function, ragged(x, *lengths))
        return result.flat_values, list(result.nested_row_splits)

    return run


def row_sums(x):
    return tf.map_fn(tf.reduce_sum, ragged(x, [2, 0, 3]), fn_output_signature=x.dtype)


def encoded(x):
    splits = [tf.constant([0, 2, 2, 3, 5], tf.int64)]
    return raw.RaggedTensorToVariant(rt_nested_splits=splits, rt_dense_values=x, batched_input=True)


def in_a_matrix(x, rank=2):
    splits, values = raw.RaggedTensorFromVariant(
        encoded_ragged=tf.reshape(encoded(x)[::-1], [2, 2]),
        input_ragged_rank=-1,
        output_ragged_rank=rank,
        Tvalues=x.dtype,
    )
    return splits, values


def gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(mapped(lambda row: row[1:] ** 2, [2, 0, 3])(x)[0])
    return tape.gradient(total, x)


def with_narrow_splits(x):
    rows = raw.RaggedTensorToVariant(
        rt_nested_splits=[tf.constant([0, 2, 5], tf.int32)], rt_dense_values=x, batched_input=True
    )
    ranks = {"input_ragged_rank": 0, "output_ragged_rank": 1}
    found = raw.RaggedTensorFromVariant(
        encoded_ragged=rows, **ranks, Tvalues=x.dtype, Tsplits=tf.int32
    )
    return tuple(found)


def joined_again(x):
    splits = tf.constant([0, 2, 2, 3, 5], tf.int64)
    return raw.RaggedTensorToVariantGradient(
        encoded_ragged_grad=encoded(x), row_splits=splits, dense_values_shape=[5], Tvalues=x.dtype
    )


SAMPLES = [
    graph(OPS, row_sums, normal(5)),
    graph(OPS, mapped(lambda row: row[::-1][:2], [2, 0, 3]), normal(5, 2)),
    graph(OPS, mapped(lambda rows: rows * rows, [1, 0, 2], [2, 0, 3]), normal(5)),
    host_graph(OPS, mapped(tf.strings.upper, [2, 0, 4]), WORDS[[0, 1, 2, 5, 0, 1]]),
    graph(OPS, in_a_matrix, normal(5), grad="TF has none for slicing variants"),
    graph(OPS, lambda x: in_a_matrix(x, 3), normal(5), raises=True),
    graph("RaggedTensorToVariantGradient", gradient, normal(5), grad="TF has none"),
    graph("RaggedTensorToVariantGradient", joined_again, normal(5), grad="TF has none"),
    graph(OPS, with_narrow_splits, normal(5), grad="the other samples have it"),
]
