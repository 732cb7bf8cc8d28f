import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import apply_op, cast_array, f32, graph, i32, normal, sample

raw = tf.raw_ops
X = normal(2, 3)


def nested_calls(x):
    inner = tf.function(lambda y: y[::-1], autograph=False)
    with tf.control_dependencies([tf.no_op(), raw.ControlTrigger()]):
        return inner(x), tf.constant(cast_array(X, x.dtype))


def stateful_call(x):
    @tf.function(autograph=False)
    def checked(y):
        with tf.control_dependencies([tf.Assert(True, [y])]):
            return y[::-1]

    return checked(x)


def host_constant(like):
    return apply_op(
        "HostConst", value=tf.make_tensor_proto(cast_array(X, like.dtype)), dtype=like.dtype
    )


def unfed():
    return raw.Placeholder(dtype=tf.float32)


SAMPLES = [
    graph(["PartitionedCall", "Const", "NoOp", "ControlTrigger"], nested_calls, X),
    graph("StatefulPartitionedCall", stateful_call, X),
    sample("Identity", X),
    sample("IdentityN", [X, i32([1, 2])]),
    sample("Snapshot", X),
    sample("DeepCopy", X),
    sample("GuaranteeConst", X),
    sample("DebugGradientIdentity", X, grad="TF's needs its debugger"),
    sample("_EagerConst", X, grad="TF refuses to give one"),
    graph("HostConst", host_constant, X),
    sample("_ArrayToList", [X, X + 1], out_types=[tf.float32] * 2, grad="TF has none"),
    sample("_ListToArray", [X, X + 1], T=tf.float32, N=2, grad="TF has none"),
    sample("PlaceholderWithDefault", X, shape=[None, 3]),
    sample("Placeholder", dtype=tf.float32, raises=True),
    retired(sample("PlaceholderV2", dtype=tf.float32, shape=[2], raises=True), unfed),
    sample("DeviceIndex", device_names=["GPU", "CPU"], reference=lambda: tf.constant(1)),
    sample("Shape", X, out_type=tf.int64),
    sample("ShapeN", [X, normal(), normal(0, 4)]),
    sample("Size", X),
    sample("Rank", X),
    sample("EnsureShape", X, shape=[None, 3]),
    sample("EnsureShape", X, shape=[None, 4], raises=True),
    sample("Assert", np.array(True), [X]),
    sample("Assert", np.array(False), [X, f32(1)], raises=True),
    sample("Print", X, [i32(1)], first_n=0),
]
