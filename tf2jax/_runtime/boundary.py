"""The edge between JAX's world and a graph's, where dtypes and errors are TensorFlow's."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import jax

from tf2jax._graph.ir import Function, Node
from tf2jax._runtime import mixed_precision, x64
from tf2jax._runtime.failures import new_status
from tf2jax._runtime.precision import has_64_bits
from tf2jax._runtime.registry import RULES
from tf2jax._runtime.values import is_staging

_found: weakref.WeakKeyDictionary[Function, bool] = weakref.WeakKeyDictionary()


def _node_needs_x64(node: Node) -> bool:
    if has_64_bits(node) or node.op not in RULES:
        return has_64_bits(node)
    rule = RULES[node.op]
    if rule.embedded is not None:
        return needs_x64(rule.embedded(node))
    return rule.needs_x64(node) if callable(rule.needs_x64) else rule.needs_x64


def needs_x64(function: Function) -> bool:
    if function not in _found:
        _found[function] = any(_node_needs_x64(node) for _, node in function.walk())
    return _found[function]


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """Left to itself, an accelerator rounds the factors of a float32 product."""
    chosen = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    if chosen is not None or mixed_precision.is_on():
        return contextlib.nullcontext()
    return jax.default_matmul_precision("highest")


def call(function: Callable[..., tuple[Any, Any]], *args: Any, needs_x64: bool) -> Any:
    """The pytree that `function(status, *args)` returns beside its status, unless a check fails."""
    status = new_status()
    with full_precision():
        if is_staging():
            (results, outcome), bounds = x64.staged(lambda: function(status, *args), needs_x64)
            if isinstance(outcome, jax.Array) and bounds[-1] == (0, 0):
                return results
        elif needs_x64:
            results, outcome = x64.eagerly(lambda *args: function(status, *args), *args)
        else:
            results, outcome = function(status, *args)
    return results if status is None else status.guarded(results, outcome)
