import tensorflow as tf

from tests.ops.sample import cast_array, i64
from tests.ops.samples.host import host_graph, on_host, text
from tests.ops.samples.parsing.examples import FIXED, KINDS, feature

io = tf.io


def sequence(context, **lists):
    return tf.train.SequenceExample(
        context={"feature": {key: feature(values) for key, values in context.items()}},
        feature_lists={
            "feature_list": {
                k: {"feature": list(map(feature, steps))} for k, steps in lists.items()
            }
        },
    ).SerializeToString()


RECORDS = text(
    [
        sequence(
            {"age": [7], "tags": [b"a", b"b"]},
            points=[[1.0, 2.0], [3.0, 4.0]],
            ids=[[1], [], [2, 3]],
        ),
        sequence({}, ids=[[4], None]),
    ]
)
CONTEXT = {"age": io.FixedLenFeature([], tf.int64, -1), "tags": io.VarLenFeature(tf.string)}
LISTS = {
    "points": io.FixedLenSequenceFeature([2], tf.float32, True),
    "ids": io.VarLenFeature(tf.int64),
}
RAGGED = ({"tags": io.RaggedFeature(tf.string)}, {"ids": io.RaggedFeature(tf.int64)})


def parsing(schemas, records=RECORDS, **options):
    def parse(records):
        return tf.nest.flatten(io.parse_sequence_example(records, *schemas), expand_composites=True)

    return host_graph("ParseSequenceExampleV2", parse, records, **options)


TYPES = {
    "context_sparse_types": [tf.string],
    "context_dense_shapes": [[]],
    "feature_list_dense_types": [tf.float32],
    "feature_list_sparse_types": [tf.int64],
    "feature_list_dense_shapes": [[2]],
    **FIXED,
}


def sizes_of_outputs(record):
    """For one example, the outer splits are scalars that TensorFlow never sets."""
    op = io.parse_sequence_example(record, *RAGGED)[0]["tags"].op
    return [tf.raw_ops.Size(input=x) for x in op.outputs]


def in_each_role(dtype):
    """Samples of each op, whose features all have this dtype."""
    a, b = cast_array(i64([[3, 4], [5, 6]]), dtype).tolist()
    record = text(sequence(dict.fromkeys("dsr", a), **{key: [a, b] for key in "DSR"}))
    ragged = io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    context = {"d": io.FixedLenFeature([2], dtype), "s": io.VarLenFeature(dtype), "r": ragged}
    lists = {"D": io.FixedLenSequenceFeature([2], dtype), "S": context["s"], "R": ragged}
    kinds = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
    attrs = {f"{kind}_types": [dtype] for kind in kinds if kind != "context_dense"} | FIXED
    attrs |= {f"{kind}_shapes": [[2]] for kind in kinds[1::2]}
    batched = {f"{kind}_keys": [key] for kind, key in zip(kinds, "sdSD", strict=True)}
    batched |= {f"N{kind}": 1 for kind in kinds} | {"feature_list_dense_missing_assumed_empty": []}
    none, default = text([]), [cast_array(i64([0, 0]), dtype)]
    return [
        parsing((context, lists), record[None]),
        on_host("ParseSequenceExample", record[None], none, default, **attrs, **batched),
        on_host(
            "ParseSingleSequenceExample", record, none, *map(list, "sdSD"), default, "", **attrs
        ),
    ]


SAMPLES = [
    *(sample for dtype in KINDS for sample in in_each_role(dtype)),
    *(
        parsing(schemas, x)
        for schemas in ((CONTEXT, LISTS), RAGGED)
        for x in (RECORDS, RECORDS[0, ...])
    ),
    parsing(({}, {"points": io.FixedLenSequenceFeature([2], tf.float32)}), raises=True),
    parsing(({}, {"ids": io.FixedLenSequenceFeature([], tf.int64)}), raises=True),
    on_host(
        "ParseSequenceExample",
        RECORDS,
        text([]),
        [i64(-1)],
        feature_list_dense_missing_assumed_empty=["points"],
        context_sparse_keys=["tags"],
        context_dense_keys=["age"],
        feature_list_sparse_keys=["ids"],
        feature_list_dense_keys=["points"],
        Ncontext_sparse=1,
        Ncontext_dense=1,
        Nfeature_list_sparse=1,
        Nfeature_list_dense=1,
        **TYPES,
    ),
    host_graph("ParseSequenceExampleV2", sizes_of_outputs, RECORDS[0, ...]),
    *(
        on_host(
            "ParseSingleSequenceExample",
            record,
            text(["points"]),
            ["tags"],
            ["age"],
            ["ids"],
            ["points"],
            [i64(-1)],
            "",
            **TYPES,
        )
        for record in (RECORDS[0, ...], RECORDS[1, ...])
    ),
]
