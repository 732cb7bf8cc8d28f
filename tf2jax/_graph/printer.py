"""A graph as text, one line to a node."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import dtype_name
from tf2jax._graph.ir import Function, Node, Tensor

_MOST_ELEMENTS, _LONGEST_TEXT = 8, 60


def attribute_text(value: Any) -> str:
    if isinstance(value, np.dtype):
        return dtype_name(value)
    if isinstance(value, Function):
        return f"@{value.name}"
    elements = getattr(value, "elements", value)
    if isinstance(elements, np.ndarray):
        is_short = elements.size <= _MOST_ELEMENTS
        text = str(elements.tolist()) if is_short else f"{dtype_name(value.dtype)}{[*value.shape]}"
    elif isinstance(value, tuple):
        text = f"[{', '.join(map(attribute_text, value))}]"
    else:
        text = repr(value[:99].decode(errors="replace") if isinstance(value, bytes) else value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _attributes(node: Node) -> Iterator[str]:
    """Those that the types of its tensors do not already say."""
    definition = op_defs.op_def(node.op)
    args = (*definition.input_arg, *definition.output_arg) if definition else ()
    implied = {
        name for arg in args for name in (arg.type_attr, arg.type_list_attr, arg.number_attr)
    }
    for name, value in node.attrs.items():
        is_empty = (
            value is None or value is False or (isinstance(value, tuple | bytes) and not value)
        )
        if not (name in implied or is_empty):
            yield f"{name}={attribute_text(value)}"


def _lines(function: Function, shorten: Callable[[str], str]) -> Iterator[str]:
    repeats = collections.Counter(shorten(node.name) for node in function.nodes)

    def name_of(tensor: Tensor) -> str:
        name = short if repeats[short := shorten(tensor.node)] == 1 else tensor.node
        return f"%{name}:{tensor.port}" if tensor.port else f"%{name.removesuffix(':0')}"

    def typed(tensor: Tensor) -> str:
        type_ = function.types.get(tensor)
        return name_of(tensor) + (f": {type_}" if type_ else "")

    yield f"@{function.name}({', '.join(map(typed, function.args))})"
    for node in function.nodes:
        results = ", ".join(map(typed, function.outputs_of(node)))
        operands = ", ".join([*map(name_of, node.inputs), *_attributes(node)])
        yield f"  {results}{' = ' * bool(results)}{node.op}({operands})"
    yield f"  return {', '.join(map(name_of, function.results))}"


def print_graph(function: Function, shorten: Callable[[str], str] = str) -> str:
    """The function, and then each one that it leads to."""
    return "\n\n".join(
        "\n".join(_lines(each, shorten)) for each in reversed(function.callees_first())
    )
