import tensorflow as tf

from tests.ops.sample import const, graph, i32, normal, sample
from tests.ops.samples.xla.support import in_xla, message

TILED = message(
    "OpSharding", type="OTHER", tile_assignment_dimensions=[2, 1], tile_assignment_devices=[1, 0]
)
WHOLE = message("OpSharding", type="REPLICATED")
ALONE = {"reference": tf.identity}


def reduced_alone(x):
    # An instance keeps the dtype that it first ran with.
    keys = {"group_key": 1, "instance_key": x.dtype.as_datatype_enum}
    return tf.raw_ops.CollectiveReduceV2(
        input=x, group_size=1, **keys, ordering_token=[], merge_op="Add", final_op="Div"
    )


# TensorFlow's CPU runtime crashes on some of these, having no assignment of replicas.
SAMPLES = [
    sample("XlaReplicaId", reference=lambda: tf.constant(0)),
    *(
        in_xla("XlaAllReduce", normal(3), [[0]], reduce_op=name, mode="CrossReplica")
        for name in ("Mul", "Mean")
    ),
    in_xla("XlaReduceScatter", normal(2, 3), [[0]], 1, reduce_op="Add", **ALONE),
    graph("CollectiveReduceV2", reduced_alone, normal(3)),
    sample("CollectiveAssignGroupV2", const(i32([[0, 2], [3, 1], [4, 5]])), 1, 100),
    in_xla("XlaSharding", normal(2, 3), sharding=TILED, unspecified_dims=[1]),
    sample("XlaSpmdFullToShardShape", normal(2, 3), manual_sharding=WHOLE, **ALONE),
    sample(
        "XlaSpmdShardToFullShape",
        normal(2, 3),
        manual_sharding=WHOLE,
        full_shape=[2, 3],
        **ALONE,
    ),
]
