"""Running a part of a model while it is loaded, within the limits on work and memory.

Each node is traced before it runs, so that a large result is refused before it is allocated.
"""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.folding import largest_array_bytes
from tf2jax._eval.interpreter import Interpreter, Watcher
from tf2jax._eval.registry import RULES
from tf2jax._eval.support import check_supported
from tf2jax._formats.budgets import Budget
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function
from tf2jax._graph.stack import stack_guard
from tf2jax._passes.seeds import with_seeds_applied
from tf2jax.errors import LimitError

_TOO_LARGE = "Setting up the model's variables and tables would compute at least {} bytes."


def _planned_bytes(ctx: Context, inputs: Sequence[Any]) -> int:
    """The size of the largest array that a node will make on the device, without making it."""
    node = ctx.node
    if RULES[node.op].on_host or node.callees or not (node.dtypes and node.inputs):
        return 0

    def rehearse() -> None:
        Interpreter().run_node(ctx.layered(), inputs)

    try:
        return largest_array_bytes(jax.make_jaxpr(rehearse)())
    except LimitError:
        raise
    except Exception:  # If it is not due to tracing, the real run raises it again.
        return 0


def _host_bytes(value: Any) -> int:
    if not isinstance(value, np.ndarray):
        return 0
    return value.nbytes + (sum(map(len, value.flat)) if value.dtype == STRING else 0)


class _Budget(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self._steps, self._memory = Budget("max_set_up_steps"), Budget("max_expanded_bytes")

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        self._steps.spend(1, "Setting up the model's variables and tables runs at least {} nodes.")
        self._memory.spend(_planned_bytes(ctx, inputs), _TOO_LARGE)
        results, rule = super().run_node(ctx, inputs), RULES[ctx.node.op]
        if rule.on_host or rule.on_strings:
            self._memory.spend(sum(map(_host_bytes, results)), _TOO_LARGE)
        return results


def run_set_up(ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
    with stack_guard(), jax.enable_x64(True):
        return dataclasses.replace(ctx, interpreter=_Budget()).call(function, args)


def run_closure(ctx: Context, closure: Closure, args: Sequence[Any]) -> list[Any]:
    """As TensorFlow runs it for the first time."""
    function = with_seeds_applied(closure.function)
    check_supported(function)
    if node := next((node for _, node in function.walk() if "seed2" in node.attrs), None):
        warnings.warn(
            f"The model draws random values at {node} each time that it is loaded, and has no seed"
            " for them. They differ from those of any one load in TensorFlow.",
            stacklevel=2,
        )
        ctx = dataclasses.replace(ctx, rng=jax.random.key(0))
    captures = [bind_capture(ctx, capture) for capture in closure.captures]
    return run_set_up(ctx, function, [*args, *captures])
