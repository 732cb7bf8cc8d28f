"""Computing once what several nodes compute alike."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax._eval.rule_calls import hashable
from tf2jax._graph.ir import Node
from tf2jax._graph.types import Kind
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass
from tf2jax._values.tensors import Symbolic

# A larger constant is known by its identity, since reading it would take long.
_MOST_ELEMENTS = 64


def _attribute_key(value: Any) -> Hashable:
    if isinstance(value, Symbolic):
        return hashable(value.elements)
    if isinstance(value, np.ndarray):
        return hashable(value) if value.size <= _MOST_ELEMENTS else id(value)
    return hashable(value) if isinstance(value, Hashable) else id(value)


@node_pass(Stage.MERGE)
def common_subexpressions(graph: Rewriter, node: Node) -> Replacement:
    outputs = graph.function.outputs_of(node)
    key: Hashable
    if len(outputs) == 1 and (type_ := graph.type(node.output)).param:
        key = (type_.param, type_.kind)
    elif any(graph.type(tensor).kind is Kind.RESOURCE for tensor in node.inputs):
        return None  # A reference variable may be written in between.
    else:
        attrs = tuple((name, _attribute_key(value)) for name, value in node.attrs.items())
        key = (node.op, node.inputs, node.dtypes, attrs)
    first = graph.memo.setdefault(key, outputs)
    return None if first is outputs else first
