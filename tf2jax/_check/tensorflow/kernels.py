"""Running one node on its own, with TensorFlow's kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._check.tensorflow.setup import to_numpy, to_tensor
from tf2jax._check.tolerance import is_inexact
from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import RESOURCE, VARIANT
from tf2jax._graph.ir import Node
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.captures import numpy_dtype

_SPECIAL_DTYPES = {np.dtype(object): tf.string, RESOURCE: tf.resource, VARIANT: tf.variant}


def _dtype(dtype: np.dtype, allowed: Sequence[int] = ()) -> Any:
    """Our graph has only the storage of a quantized type, which the op's definition restores."""
    plain = _SPECIAL_DTYPES.get(dtype) or tf.as_dtype(dtype)
    if not allowed or plain.as_datatype_enum in allowed:
        return plain
    return next((d for d in map(tf.as_dtype, allowed) if numpy_dtype(d) == dtype), plain)


def _attributes(node: Node) -> dict[str, Any]:
    def encoded(value: Any, attr: Any) -> Any:
        if isinstance(value, np.dtype):
            return _dtype(value, attr.allowed_values.list.type).as_datatype_enum
        return [encoded(item, attr) for item in value] if isinstance(value, tuple) else value

    definition = op_defs.op_def(node.op)
    assert definition is not None
    return {attr.name: encoded(node.attrs[attr.name], attr) for attr in definition.attr}


def _input_dtypes(node: Node, attrs: dict[str, Any]) -> list[Any]:
    definition = op_defs.op_def(node.op)
    enums: list[int] = []
    assert definition is not None
    for arg in definition.input_arg:
        count = attrs[arg.number_attr] if arg.number_attr else 1
        enums += (
            attrs[arg.type_list_attr]
            if arg.type_list_attr
            else [arg.type or attrs[arg.type_attr]] * count
        )
    return list(map(tf.as_dtype, enums))


def run(
    node: Node, inputs: Sequence[Any], cotangent: Callable[[np.ndarray, int], np.ndarray] | None
) -> tuple[list[Any], list[Any]]:
    """The node's outputs followed by its variables' new values, and its inputs' gradients.

    An array stands for a tensor, or for the value of a variable. Lists go in and come out as
    TensorFlow has them. `cotangent` makes one for an output and its port, if gradients are wanted.
    """
    attrs, tensors, variables = _attributes(node), [], []
    for value, dtype in zip(inputs, _input_dtypes(node, attrs), strict=True):
        if dtype == tf.resource:
            variables.append(
                tf.Variable(to_tensor(value, _dtype(value.dtype)), shape=tf.TensorShape(None))
            )
            tensors.append(variables[-1].handle)
        else:
            tensors.append(value if dtype == tf.variant else to_tensor(value, dtype))
    sources = {i: x for i, x in enumerate(tensors) if is_inexact(numpy_dtype(x.dtype))}
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources if cotangent else [])
        outputs = tf_internals.run_op(node.op, tensors, attrs, len(node.dtypes or ()))
    values = [x if x.dtype == tf.variant else to_numpy(x) for x in (*outputs, *variables)]
    targets = {i: y for i, y in enumerate(outputs) if is_inexact(numpy_dtype(y.dtype))}
    if cotangent is None or not (sources and targets):
        return values, []
    cotangents = [tf.constant(cotangent(values[port], port)) for port in targets]
    try:
        found = tape.gradient(list(targets.values()), sources, cotangents)
    except (LookupError, ValueError, TypeError, NotImplementedError, tf.errors.OpError):
        return values, []
    return values, [
        None if found.get(i) is None else to_numpy(found[i]) for i in range(len(tensors))
    ]
