"""The edge between JAX's world and a graph's, where dtypes and errors are TensorFlow's."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import jax

from tf2jax._config import get_config
from tf2jax._eval import mixed_precision
from tf2jax._eval.edge import x64
from tf2jax._eval.edge.status import Status, are_checks_wanted, ignore_check
from tf2jax._eval.registry import RULES
from tf2jax._graph.ir import Function, Node
from tf2jax._values.precision import has_64_bits
from tf2jax._values.tensors import is_staging, is_traced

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


def with_status(function: Callable[[], Any], status: Status, *depends_on: Any) -> Any:
    """The pytree that a function returns. If it is traced, its checks go to `status`."""
    is_traced_apart = is_staging() or any(map(_has_no_value, depends_on))
    return x64.staged(function, False, status.take) if is_traced_apart else function()


def _has_no_value(leaf: Any) -> bool:
    return is_traced(leaf) and leaf.to_concrete_value() is None


def call(function: Callable[..., Any], *args: Any, needs_x64: bool) -> Any:
    """The pytree that `function(*args)` returns, unless a check fails."""
    with full_precision():
        if is_staging() or (needs_x64 and any(map(_has_no_value, jax.tree.leaves(args)))):
            status = Status()
            on_check = status.take if are_checks_wanted() else ignore_check
            results = x64.staged(lambda: function(*args), needs_x64, on_check)
            return status.guarded(results, get_config("enable_checkify_for_asserts"))
        return x64.eagerly(function, *args) if needs_x64 else function(*args)
