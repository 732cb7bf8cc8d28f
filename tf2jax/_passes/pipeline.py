"""From a stored function to the one that the interpreter runs."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import tf2jax._ops
import tf2jax._passes.optimizations  # noqa: F401 - registers the passes
from tf2jax._config import get_config
from tf2jax._eval.context import Context
from tf2jax._eval.specialize import specialize
from tf2jax._graph.ir import Function
from tf2jax._graph.rewriting import with_callees
from tf2jax._passes.dead_code import remove_dead_code
from tf2jax._passes.force_bfloat16 import force_bfloat16
from tf2jax._passes.inline import inline_everywhere
from tf2jax._passes.rewriter import PASSES, Stage
from tf2jax._values import bfloat16
from tf2jax._values.tensors import is_staging

_normalized: weakref.WeakKeyDictionary[Function, dict[Any, Function]] = weakref.WeakKeyDictionary()


def normalize(function: Function) -> Function:
    """The passes that need no types, so that they also serve a function that runs op by op."""
    found, demoted = _normalized.setdefault(function, {}), bfloat16.in_force()
    if demoted not in found:
        inlined = inline_everywhere(function)
        found[demoted] = force_bfloat16(inlined) if demoted else inlined
    return found[demoted]


def optimize(function: Function, last: Stage = Stage.SCHEDULE) -> Function:
    """Run the passes up to a stage on a typed function, and on the typed ones that it leads to."""
    if not function.types:
        return function
    for stage in (stage for stage in Stage if stage <= last):
        before = function
        for name in sorted(name for name, (when, _) in PASSES.items() if when is stage):
            function = PASSES[name][1](function)
        function = function if function is before else remove_dead_code(function)
    return with_callees(function, lambda callee: optimize(callee, last))


def prepare(ctx: Context, function: Function, args: Sequence[Any]) -> Function:
    """The function to run on these arguments. Only one that JAX traces is specialised."""
    function = normalize(function)
    if not (get_config("optimize") and is_staging()):
        return function
    return optimize(specialize(ctx, function, args))
