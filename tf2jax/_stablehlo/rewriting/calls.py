"""Giving each custom call and composite an op of its own, so that it can have a rule."""

from __future__ import annotations

from typing import Any

from tf2jax._eval.registry import RULES
from tf2jax._graph.ir import Node
from tf2jax._stablehlo.records import COMPOSITE, CUSTOM_CALL, TYPE_ATTRS

_CONFIGURATIONS = ("backend_config", "mhlo.backend_config", "mhlo.attributes", "tf.backend_config")
# How to call native code. A rule has no use for these, so they get names that none can ask for.
_CALLING_DETAILS = (
    *("api_version", "has_side_effect", "operand_layouts", "result_layouts"),
    "output_operand_aliases",
)


def _custom_call(node: Node) -> Node:
    attrs: dict[str, Any] = {}
    for name, value in node.attrs.items():
        if name in _CONFIGURATIONS and isinstance(value, dict):
            attrs |= {**value, "call.configuration": value}
        elif name in _CALLING_DETAILS:
            attrs[f"call.{name}"] = value
        elif not (isinstance(value, bytes | tuple) and len(value) == 0) or name in TYPE_ATTRS:
            attrs[name] = value
    op = CUSTOM_CALL + attrs.pop("call_target_name", b"").decode(errors="replace")
    # These operands hold the shapes of the results, which most rules work out themselves.
    shapes = list(attrs.pop("indices_of_shape_operands", ()))
    if shapes and op.endswith("_lu_pivots_to_permutation"):
        shapes = []
    inputs = tuple(tensor for position, tensor in enumerate(node.inputs) if position not in shapes)
    return node.replace(op=op, inputs=inputs, attrs=attrs)


def _composite(node: Node) -> Node:
    name, given = node.attrs["name"].decode(), node.attrs.get("composite_attributes", {})
    types = {key: value for key, value in node.attrs.items() if key in TYPE_ATTRS}
    if node.groups and name == "chlo.scan" and node.attrs.get("version") == 1:
        return node.replace(op=name, attrs=types | given | {"regions": node.attrs["regions"]})
    if node.groups:
        # Its regions only describe it: the decomposition has its own copy of them.
        node = node.replace(inputs=node.inputs[: node.groups[0]], groups=None)
    if COMPOSITE + name in RULES:
        return node.replace(op=COMPOSITE + name, attrs=types | given)
    # The op itself is more exact than its decomposition, and has a sound derivative.
    is_plain = node.attrs.get("version") == 1 and given.keys() <= {"k", "is_stable"}
    if name.startswith("chlo.") and name in RULES and is_plain:
        return node.replace(op=name, attrs=types | given)
    return node.replace(op="func.call", attrs=types | {"callee": node.attrs["decomposition"]})


def named(node: Node) -> Node:
    if node.op == "stablehlo.custom_call":
        return _custom_call(node)
    return _composite(node) if node.op == "stablehlo.composite" else node
