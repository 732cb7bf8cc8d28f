import numpy as np
import tensorflow as tf

from tests.ops.kernels import ALL, NUMBERS
from tests.ops.sample import cast_array, f32, i64, normal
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
        example(size=[1.0, 2.0], ids=[3, -4, 5, 6], name=[b"a\0"], names=[b"b", b""]),
        example(size=[0.5, 0.25], ids=[], other=[1], sizes=[0.5]),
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
    "names": io.VarLenFeature(tf.string),
    "size": io.RaggedFeature(tf.float32, row_splits_dtype=tf.int64),
    "absent": io.VarLenFeature(tf.float32),
}


def serialized(x):
    return on_host("ParseTensor", text(io.serialize_tensor(x).numpy()), out_type=x.dtype, **FIXED)


def parsing(schema, records=RECORDS, **options):
    def parse(records):
        return tf.nest.flatten(io.parse_example(records, schema), expand_composites=True)

    return host_graph("ParseExampleV2", parse, records, **options)


FIXED = {"except_in": (ALL, "the records decide the dtypes")}
KINDS = [tf.int64, tf.float32, tf.string]
DEFAULTS = {"size": f32([]), "name": text("-"), "absent": i64(7)}
OLD = {"sparse_types": KINDS, "dense_shapes": [[2], [], []], **FIXED}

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
        "ParseExample",
        RECORDS,
        text([]),
        ["ids", "sizes", "names"],
        list(DEFAULTS),
        [*DEFAULTS.values()],
        **OLD,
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
        **FIXED,
    ),
    on_host(
        "ParseSingleExample",
        RECORDS[0, ...],
        [*DEFAULTS.values()],
        num_sparse=3,
        sparse_keys=["ids", "sizes", "names"],
        dense_keys=list(DEFAULTS),
        **OLD,
    ),
    *(serialized(tf.constant(x)) for x in (WORDS, i64(5), np.zeros((0, 2), bool))),
    *(serialized(tf.constant(cast_array(normal(2, 3), dtype))) for dtype in NUMBERS),
    on_host("ParseTensor", text(io.serialize_tensor(1.0).numpy()), out_type=tf.int32, raises=True),
]
