"""Reshaping, tiling and slicing tensors whose elements are variants, such as lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Rule
from tf2jax._eval.rule_calls import RuleCall
from tf2jax._formats.dtypes import VARIANT
from tf2jax._values import variants
from tf2jax._values.tensors import UNSET, Marker, known, to_static

_INT32 = np.dtype(np.int32)


def call_on_codes(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    """Run a rule that only moves elements on a number for each variant, where 0 is an empty one."""
    table, coded = [UNSET], []
    for value in map(ctx.dereference, inputs):
        if isinstance(value, variants.Variant | Marker):
            items, shape = variants.unshaped(value)
            coded.append(np.arange(len(items), dtype=_INT32).reshape(shape) + np.int32(len(table)))
            table += items
        else:
            coded.append(to_static(value, "that places variants"))
    dtypes = ctx.node.dtypes or ()
    node = ctx.node.replace(dtypes=tuple(_INT32 if d == VARIANT else d for d in dtypes))
    with jax.ensure_compile_time_eval():
        results = RuleCall(rule, ctx.at_node(node), list(map(np.asarray, coded))).results()

    def decoded(codes: Any) -> Any:
        return variants.shaped([table[code] for code in codes.flat], codes.shape)

    return [decoded(known(x)) if d == VARIANT else x for x, d in zip(results, dtypes, strict=True)]
