"""Running TensorFlow's own CPU kernel for an op that has no rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._formats import dtypes, protos
from tf2jax._graph.ir import Node, Shape
from tf2jax._ops.tables import search
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.captures import plain_shape
from tf2jax.errors import InvalidArgumentError, UnsupportedError

# The keys and the values of those inputs that are tables, by position.
Tables = Mapping[int, Sequence[np.ndarray]]


def _attribute(value: Any, kind: str) -> Any:
    if kind.startswith("list("):
        return [_attribute(item, kind[5:-1]) for item in value]
    if kind == "type":
        return dtypes.to_enum(value)
    if kind == "shape":
        return None if value is None else [-1 if size is None else size for size in value]
    return tf.make_tensor_proto(value) if kind == "tensor" else value


def _prepared(node: Node, tables: Tables) -> tuple[dict[str, Any], list[Any]]:
    """A node's attributes as TensorFlow takes them, and the dtypes of its inputs."""
    data = tf_internals.op_definition(node.op)
    if data is None:
        raise UnsupportedError(
            f"TensorFlow does not know the op {node.op} either. Import the package that defines"
            " it, such as tensorflow_text, before the call."
        )
    definition = protos.parse(protos.OpDef, data, f"the op {node.op}")
    given = (attr for attr in definition.attr if attr.name in node.attrs)
    attrs = {attr.name: _attribute(node.attrs[attr.name], attr.type) for attr in given}
    enums: list[int] = []
    for arg, length in zip(definition.input_arg, node.groups or (), strict=True):
        count = 1 if length is None else length
        is_mixed = bool(arg.type_list_attr)
        enums += (
            attrs[arg.type_list_attr] if is_mixed else [arg.type or attrs[arg.type_attr]] * count
        )
    types = list(map(tf.as_dtype, enums))
    # Any op that takes a handle counts as stateful.
    if definition.is_stateful and not (tables and types.count(tf.resource) == len(tables)):
        raise UnsupportedError(f"{node.op} has state or side effects, so it is not run.")
    return attrs, types


def _tensor(value: np.ndarray, dtype: Any) -> Any:
    return tf.constant(np.asarray(value, dtype.as_numpy_dtype), dtype)


def _table(keys: np.ndarray, values: np.ndarray) -> Any:
    """A handle to a static table, so that an op which writes to it fails."""

    def build() -> Any:
        key, value = (tf.as_dtype(dtypes.to_enum(x.dtype)) for x in (keys, values))
        handle = tf.raw_ops.AnonymousHashTable(key_dtype=key, value_dtype=value)
        tf.raw_ops.LookupTableImportV2(
            table_handle=handle, keys=_tensor(keys, key), values=_tensor(values, value)
        )
        return handle

    if values.ndim > 1 or not len(keys):
        raise UnsupportedError("TensorFlow's kernels get no table that is empty or holds vectors.")
    return search.copy_of(keys, values, build)


def run_kernel(node: Node, inputs: list[np.ndarray], tables: Tables) -> list[np.ndarray]:
    attrs, types = _prepared(node, tables)
    try:
        with tf.init_scope(), tf.device("CPU"):
            tensors = [
                _table(*tables[i]) if i in tables else _tensor(x, dtype)
                for i, (x, dtype) in enumerate(zip(inputs, types, strict=True))
            ]
            results = tf_internals.run_op(node.op, tensors, attrs, len(node.dtypes or ()))
    except tf.errors.OpError as error:
        raise InvalidArgumentError(f"TensorFlow's kernel failed: {error.message}") from None
    return [np.asarray(x.numpy(), d) for x, d in zip(results, node.dtypes or (), strict=True)]


def result_shapes(node: Node, inputs: list[Any], tables: Tables) -> list[Shape]:
    """What TensorFlow infers from the inputs' shapes, and from the values that are known."""
    attrs, types = _prepared(node, tables)
    with tf.Graph().as_default():
        rest = (
            _tensor(x, dtype)
            if isinstance(x, np.ndarray) and dtype != tf.resource
            else tf.compat.v1.placeholder(dtype, x.shape)
            for x, dtype in zip(inputs, types, strict=True)
        )
        grouped = [
            next(rest) if n is None else [next(rest) for _ in range(n)] for n in node.groups or ()
        ]
        return [plain_shape(x.shape) for x in tf_internals.build_op(node.op, grouped, attrs)]
