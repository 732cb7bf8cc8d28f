import numpy as np
import tensorflow as tf

from tests.ops.sample import f32, i64, normal
from tests.ops.samples.host import WORDS, host_graph, on_host, text

io = tf.io


def feature(values):
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    if values is None:
        return {}
    return {kinds[type(values[0])] if values else "int64_list": {"value": values}}


def example(**features):
    fields = {key: feature(values) for key, values in features.items()}
    return tf.train.Example(features={"feature": fields}).SerializeToString()


RECORDS = text(
    [
        example(size=[1.0, 2.0], ids=[3, -4, 5, 6], name=[b"a\0"]),
        example(size=[0.5, 0.25], ids=[], other=[1]),
        example(size=[9.0, 9.0], name=None) + example(size=[7.0, 8.0], ids=[1, 2]),
    ]
)
DENSE = {
    "size": io.FixedLenFeature([1, 2], tf.float32),
    "name": io.FixedLenFeature([], tf.string, "none"),
    "ids": io.FixedLenSequenceFeature([2], tf.int64, True, -1),
}
VARYING = {
    "ids": io.VarLenFeature(tf.int64),
    "name": io.RaggedFeature(tf.string),
    "absent": io.VarLenFeature(tf.float32),
}


def parsing(schema, records=RECORDS, **options):
    def parse(records):
        return tf.nest.flatten(io.parse_example(records, schema), expand_composites=True)

    return host_graph("ParseExampleV2", parse, records, **options)


OLD = {"sparse_types": [tf.int64], "dense_shapes": [[2], []]}

SAMPLES = [
    *(
        parsing(schema, x)
        for schema in (DENSE, VARYING)
        for x in (RECORDS, RECORDS[0, ...], RECORDS[:0])
    ),
    parsing({"name": io.FixedLenFeature([], tf.string)}, raises=True),
    parsing({"size": io.FixedLenFeature([3], tf.float32)}, raises=True),
    parsing({"size": io.VarLenFeature(tf.int64)}, raises=True),
    parsing({"ids": io.FixedLenFeature([], tf.int64, 0)}, RECORDS[1:2], raises=True),
    parsing(DENSE, text([b"\xff\xff"]), raises=True),
    on_host(
        "ParseExample", RECORDS, text([]), ["ids"], ["size", "name"], [f32([]), text("-")], **OLD
    ),
    on_host(
        "ParseExampleV2",
        RECORDS[0, ...],
        *(text([]), text([]), text([]), text(["ids"]), []),
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.int64],
        ragged_split_types=[tf.int32],
        dense_shapes=[],
    ),
    on_host(
        "ParseSingleExample",
        RECORDS[0, ...],
        [f32([]), text("-")],
        num_sparse=1,
        sparse_keys=["ids"],
        dense_keys=["size", "name"],
        **OLD,
    ),
    *(
        on_host("ParseTensor", text(io.serialize_tensor(x).numpy()), out_type=tf.as_dtype(x.dtype))
        for x in (normal(2, 3), WORDS, i64(5), np.zeros((0, 2), bool))
    ),
    on_host("ParseTensor", text(io.serialize_tensor(1.0).numpy()), out_type=tf.int32, raises=True),
]
