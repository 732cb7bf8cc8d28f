"""Handing a custom call that has no rule to the backend as it is."""

from __future__ import annotations

import re
from typing import Any

import jax
import numpy as np

from tf2jax._eval.registry import RULES, Array, op
from tf2jax._graph.ir import INTERNAL_PREFIX, Node
from tf2jax._stablehlo.records import CUSTOM_CALL, Fields, Type, make_node

_NATIVE = f"{INTERNAL_PREFIX}Native"
_TYPED_API = 4


def _can_be_passed_on(node: Node) -> bool:
    types = (*node.attrs["operand_types"], *node.attrs["result_types"])
    is_static = all(t.shape is not None and None not in t.shape for t in node.attrs["result_types"])
    # A callback's configuration points into the process that exported it.
    is_plain = "callback" not in node.op and not node.callees
    return is_static and is_plain and not any(type_.is_token for type_ in types)


def passed_on(node: Node) -> Node:
    if node.op in RULES or not node.op.startswith(CUSTOM_CALL) or not _can_be_passed_on(node):
        return node
    return make_node(node.name, _NATIVE, node.inputs, node.attrs["result_types"], call=node)


def _layouts(minor_to_major: tuple[np.ndarray, ...] | None) -> Any:
    return minor_to_major and [layout.tolist()[::-1] for layout in minor_to_major]


def _as_attribute(value: Any) -> Any:
    if isinstance(value, Fields):
        return {name: _as_attribute(item) for name, item in value.items()}
    return np.array(value) if isinstance(value, tuple) else value


@op(_NATIVE)
def native(*arrays: Array, call: Node, result_types: tuple[Type, ...]) -> Any:
    configuration = call.attrs.get("call.configuration")
    is_typed = configuration is not None or call.attrs.get("call.api_version") == _TYPED_API
    aliases = (
        re.findall(r"\d+", text) for text in call.attrs.get("call.output_operand_aliases", ())
    )
    function = jax.ffi.ffi_call(
        call.op.removeprefix(CUSTOM_CALL),
        [jax.ShapeDtypeStruct(type_.shape, type_.dtype) for type_ in result_types],
        has_side_effect=call.attrs.get("call.has_side_effect", False),
        vmap_method="sequential",
        input_layouts=_layouts(call.attrs.get("call.operand_layouts")),
        output_layouts=_layouts(call.attrs.get("call.result_layouts")),
        input_output_aliases={int(n[-1]): int(n[0]) if len(n) > 1 else 0 for n in aliases},
        custom_call_api_version=_TYPED_API if is_typed else call.attrs.get("call.api_version", 1),
        legacy_backend_config=None if is_typed else call.attrs.get("backend_config", b""),
    )
    return function(*arrays, **_as_attribute(configuration or Fields()))
