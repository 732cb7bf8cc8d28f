"""The `force_const_*` options: constants become bfloat16, and ops follow their operands.

An op stays in bfloat16 if all of its floating-point operands are; otherwise they are widened. That
depends on the dtypes of the caller's arrays, so each op is wrapped in one that looks at them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import RULES, Forwarded, InputKind, extend, op, rule_of
from tf2jax._formats.dtypes import BFLOAT16
from tf2jax._graph.ir import INTERNAL_PREFIX, Function, Node
from tf2jax._graph.rewriting import map_nodes
from tf2jax._ops.padded.rows import passed_on
from tf2jax._values import bfloat16
from tf2jax._values.precision import kind_of

_FOLLOWING = f"{INTERNAL_PREFIX}FollowBfloat16"


def _as(value: Any, dtype: np.dtype) -> Any:
    is_padded = hasattr(value, "like")
    return value.like(value.array.astype(dtype)) if is_padded else value.astype(dtype)


@op(_FOLLOWING)
def _following(ctx: Context, inputs: list[Forwarded], *, node: Node) -> list[Any]:
    operands = {
        i: ctx.dereference(inputs[i]) for i in rule_of(node).inputs_of(node, InputKind.ARRAY)
    }
    dtypes = {x.dtype for x in operands.values() if hasattr(x, "dtype") and kind_of(x.dtype) == "f"}
    if BFLOAT16 in dtypes and (others := dtypes - {BFLOAT16}):
        widest = max(others, key=lambda dtype: dtype.itemsize)
        widened = {i: _as(x, widest) for i, x in operands.items() if x.dtype == BFLOAT16}
        inputs = [widened.get(position, x) for position, x in enumerate(inputs)]
    results = ctx.interpreter.run_node(ctx.at_node(node), inputs)
    if dtypes != {BFLOAT16}:
        return results
    return [
        _as(x, BFLOAT16) if bfloat16.stands_in_for(getattr(x, "dtype", None)) else x
        for x in results
    ]


extend([_FOLLOWING], on_padded=passed_on)


def _replaced(node: Node) -> Node:
    if node.op in ("Const", "HostConst"):
        return node.replace(attrs={**node.attrs, "value": bfloat16.demoted(node.attrs["value"])})
    declared: Sequence[Any] = [x for x in node.attrs.values() if isinstance(x, np.dtype)]
    if node.op not in RULES or node.callees or BFLOAT16 in declared:
        return node
    if not rule_of(node).inputs_of(node, InputKind.ARRAY):
        return node
    return node.replace(op=_FOLLOWING, attrs={"node": node}, groups=(len(node.inputs),))


def force_bfloat16(function: Function) -> Function:
    return map_nodes(function, _replaced, {})
