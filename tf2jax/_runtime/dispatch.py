"""Which way a node runs, by what its inputs are: as plain JAX, on the host, or padded."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax._runtime import host, sizes
from tf2jax._runtime.padded_calls import CONSUMERS, PRODUCERS, Handler, PaddedCall, is_padded
from tf2jax._runtime.registry import RULES, Rule, Static
from tf2jax._runtime.rule_calls import RuleCall
from tf2jax._runtime.values import Restricted
from tf2jax.errors import DynamicShapeError

if TYPE_CHECKING:
    from tf2jax._runtime.evaluator import Context


def _concatenate(x: Static, y: Static) -> np.ndarray:
    return np.asarray(np.add(x, y), object)


_STRING_ADDITION = Rule(_concatenate, on_host=True, fixed_shapes=True)


def _handled(handler: Handler, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    result = handler(PaddedCall(ctx, [ctx.dereference(value) for value in inputs]))
    return list(result) if isinstance(result, list | tuple) else [result]


def _by_users_rule(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    for value in map(ctx.dereference, inputs):
        if is_padded(value):
            raise value.refusal(f"The rule that was registered for {ctx.node.op} cannot take that")
    return RuleCall(rule, ctx, inputs).results()


def apply_rule(ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    op = ctx.node.op
    rule = RULES[op]
    if rule.is_users:
        return _by_users_rule(rule, ctx, inputs)
    if any(map(is_padded, inputs)):
        if op not in CONSUMERS:
            raise next(filter(is_padded, inputs)).refusal()
        return _handled(CONSUMERS[op], ctx, inputs)
    if rule.on_host:
        return host.call_on_host(rule, ctx, inputs)
    if op in ("Add", "AddV2") and host.is_text(inputs[0]):
        return host.call_on_host(_STRING_ADDITION, ctx, inputs)
    if host.needs_codes(rule, ctx, inputs):
        return host.call_on_codes(rule, ctx, inputs)
    if op == "StridedSlice" and any(map(sizes.holds_counts, inputs[1:3])):
        # The ordinary rule would take `x[n:n + 2]` to have two rows, even at the end of `x`.
        with contextlib.suppress(DynamicShapeError):
            return _handled(PRODUCERS[op], ctx, inputs)
    try:
        results = RuleCall(rule, ctx, inputs).results()
    except DynamicShapeError:
        if op not in PRODUCERS or any(isinstance(value, Restricted) for value in inputs):
            raise
        return _handled(PRODUCERS[op], ctx, inputs)
    if op in sizes.RANGE_RULES:
        return [sizes.with_range(op, list(map(ctx.dereference, inputs)), *results)]
    return results
