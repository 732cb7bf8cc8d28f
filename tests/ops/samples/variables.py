import tensorflow as tf
from tensorflow.python.eager.context import anonymous_name

from tests.ops.sample import apply_op, graph, i32, normal, sample, variable

SAMPLES = [
    sample("ReadVariableOp", variable(normal(2, 3)), dtype=tf.float32),
    sample("AssignVariableOp", variable(normal(2, 3)), normal(2, 3, seed=1)),
    sample("AssignVariableOp", variable(normal(2)), normal(3), validate_shape=True, raises=True),
    sample("AssignAddVariableOp", variable(normal(3)), normal(3, seed=1)),
    sample("AssignAddVariableOp", variable(normal(3)), normal(1), raises=True),
    sample("AssignSubVariableOp", variable(normal(3)), normal(3, seed=1)),
    sample("VariableShape", variable(normal(2, 3)), out_type=tf.int64),
    sample("VarIsInitializedOp", variable(normal(2))),
    sample("DisableCopyOnRead", variable(normal(2))),
    sample("ResourceCountUpTo", variable(i32(2)), limit=3, T=tf.int32),
    sample("ResourceCountUpTo", variable(i32(3)), limit=3, T=tf.int32, raises=True),
]


def on_reference(op, **attrs):
    """A sample function that applies a raw op to a reference variable."""

    def function(start, *values):
        ref = tf.raw_ops.TemporaryVariable(shape=start.shape, dtype=start.dtype, var_name="v")
        ref = tf.raw_ops.RefIdentity(input=tf.raw_ops.Assign(ref=ref, value=start))
        named = dict(zip(["value"], values, strict=False))
        result = tf.identity(getattr(tf.raw_ops, op)(ref=ref, **named, **attrs))
        with tf.control_dependencies([result]):
            return result, tf.raw_ops.DestroyTemporaryVariable(ref=ref, var_name="v")

    return function


def with_local_variable(x):
    local = tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=anonymous_name())
    tf.raw_ops.AssignVariableOp(resource=local, value=x)
    tf.raw_ops.AssignAddVariableOp(resource=local, value=x[::-1])
    return tf.raw_ops.ReadVariableOp(resource=local, dtype=x.dtype)


NO_GRADIENT = "references have none"
REFERENCE_OPS = ["Assign", "TemporaryVariable", "DestroyTemporaryVariable", "RefIdentity"]
SAMPLES += [
    graph("VarHandleOp", with_local_variable, normal(3)),
    graph(REFERENCE_OPS, on_reference("Assign"), normal(3), normal(3, seed=1), grad=NO_GRADIENT),
    graph("AssignAdd", on_reference("AssignAdd"), normal(3), normal(3, seed=1), grad=NO_GRADIENT),
    graph("AssignSub", on_reference("AssignSub"), normal(3), normal(3, seed=1), grad=NO_GRADIENT),
    graph("CountUpTo", on_reference("CountUpTo", limit=5), i32(2)),
    graph("IsVariableInitialized", on_reference("IsVariableInitialized"), i32(2)),
    sample(
        "_ReadVariablesOp", [variable(normal(2)), variable(i32(3))], dtypes=[tf.float32, tf.int32]
    ),
    graph(
        "_ReadVariablesOp",
        lambda v: apply_op("_ReadVariablesOp", name="read", resources=[v.handle], dtypes=[v.dtype]),
        variable(normal(2)),
    ),
]
