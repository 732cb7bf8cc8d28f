"""The live tables and variables that a function's nodes find by name.

That is how a TF1 model keeps them once `tf.saved_model.load` has made functions of it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Node
from tf2jax._sources.graph_def.decode import Body
from tf2jax.errors import UnsupportedError

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def _reserved_keys(body: Body, node: Node) -> dict[str, np.ndarray]:
    if any(body.op_of(tensor.node) != "Const" for tensor in node.inputs):
        raise UnsupportedError("The empty and the deleted key must be constants of the function.")
    values = (body.node(tensor.node).attrs["value"] for tensor in node.inputs)
    return dict(zip(("empty_key", "deleted_key"), values, strict=False))


def _tf_dtype(dtype: np.dtype) -> Any:
    return tf.string if dtype == STRING else tf.as_dtype(dtype)


def named_table(body: Body, node: Node, container: bytes, name: bytes) -> Any:
    """Its handle. If it does not exist yet, it is made as the function's first call would."""
    attrs = {k: _tf_dtype(x) if isinstance(x, np.dtype) else x for k, x in node.attrs.items()}
    attrs |= {"container": container, "shared_name": name, **_reserved_keys(body, node)}
    if node.inputs:
        del attrs["key_dtype"]
    return getattr(tf.raw_ops, f"{node.op.removesuffix('V2')}V2")(**attrs)


def named_value(node: Node, container: bytes, name: bytes) -> Any | None:
    """The value of the variable, or None if it has none."""
    dtype = _tf_dtype(node.attrs["dtype"])
    attrs = {"dtype": dtype, "shape": None, "container": container, "shared_name": name}

    def read() -> Any:
        if node.op == "VarHandleOp":
            return tf.raw_ops.ReadVariableOp(resource=tf.raw_ops.VarHandleOp(**attrs), dtype=dtype)
        return tf.raw_ops.DeepCopy(x=tf.raw_ops.VariableV2(**attrs))

    try:
        return tf.compat.v1.wrap_function(read, [])()
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        return None
