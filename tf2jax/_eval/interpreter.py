"""The interpreter: runs a function's nodes in order, each in the way that its inputs call for.

- For a padded tensor or a traced size, a handler from a trait or from `_ops/padded` makes the
  padding harmless and calls the rule.
- Strings go to a rule on the host. If the op only moves or compares them, its numeric rule runs on
  integer codes instead, as it does for tensors of variants.
- For small known values, the rule's jaxpr is evaluated with NumPy, symbolic dimensions included.
  That keeps Shape -> StridedSlice -> Pack -> Reshape static under `jit` and `jax.export` without a
  second library of ops, and finds the trip counts of loops.
- For anything else, the rule is called.

A `Context` carries the state, the key and the interpreter. `_check` watches nodes in a subclass.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import InconclusiveDimensionOperation

from tf2jax._eval import host_calls, padded_axes, padded_calls, variant_calls
from tf2jax._eval.context import Context
from tf2jax._eval.registry import RULES, Rule
from tf2jax._eval.rule_calls import RuleCall
from tf2jax._eval.support import check_supported
from tf2jax._formats.dtypes import VARIANT
from tf2jax._graph.ir import Function, Tensor
from tf2jax._graph.locate import Scope, locate
from tf2jax._graph.stack import stack_guard
from tf2jax._values import sizes
from tf2jax._values.padded import sizes_by_axis
from tf2jax.errors import (
    DynamicShapeError,
    UnsupportedError,
)


def _as_ours(error: Exception, rule: Rule) -> Exception:
    """JAX's refusals become ours. Anything else may be a bug in the rule, and keeps its type."""
    if isinstance(error, InconclusiveDimensionOperation | jax.errors.ConcretizationTypeError):
        return DynamicShapeError(f"The op needs a value that is not known at trace time: {error}")
    if type(error) is NotImplementedError and not rule.is_users:
        return UnsupportedError(f"JAX cannot compute the op on these inputs: {error}")
    return error


@dataclasses.dataclass(eq=False)
class Interpreter:
    """A subclass overrides `run_node` to watch nodes, or to change their results."""

    # From a stored function and its arguments to the function to run: the passes.
    prepare: Callable[[Context, Function, Sequence[Any]], Function] | None = None
    # Whether loops outside `jit` take every step in Python, and are never compiled.
    steps_in_python = False

    def apart(self) -> Interpreter:
        """One for code that runs later, such as a stored gradient. It watches nothing."""
        return Interpreter(self.prepare)

    def run_whole(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
        """Run a function that no node calls, such as a signature."""
        with stack_guard():
            return ctx.call(self.prepare(ctx, function, args) if self.prepare else function, args)

    def run_function(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
        """`ctx` is that of the function, at no node yet."""
        tensors: dict[Tensor, Any] = dict(zip(function.args, args, strict=True))
        for node, finished in zip(function.nodes, function.last_uses, strict=True):
            if node.op not in RULES:
                check_supported(function)
            try:
                with jax.named_scope(Scope.of(node, function.name)):
                    results = self.run_node(ctx.at_node(node), [tensors[x] for x in node.inputs])
            except Exception as error:
                locate(ours := _as_ours(error, RULES[node.op]), *node.places(function.name))
                if ours is error:
                    raise
                raise ours from error
            for port, value in enumerate(results):
                tensors[Tensor(node.name, port)] = value
            for tensor in finished:
                del tensors[tensor]
        return [tensors[tensor] for tensor in function.results]

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        rule = RULES[ctx.node.op]
        if any(map(sizes_by_axis, inputs)):
            results = padded_axes.call_on_several(rule, ctx, inputs)
            return padded_calls.call_on_padded(rule, ctx, inputs) if results is None else results
        has_strings = any(map(host_calls.is_text, inputs))
        if has_strings and rule.on_strings:
            rule = rule.on_strings
        if rule.on_host:
            return host_calls.call_on_host(rule, ctx, inputs)
        if has_strings and (rule.moves_data or rule.compares):
            return host_calls.call_on_codes(rule, ctx, inputs)
        if rule.moves_data and VARIANT in (ctx.node.dtypes or ()):
            return variant_calls.call_on_codes(rule, ctx, inputs)
        if padded_calls.has_traced_size(rule, ctx, inputs):
            return padded_calls.call_with_traced_size(rule, ctx, inputs)
        results = RuleCall(rule, ctx, inputs).results()
        if rule.interval:
            return [sizes.with_range(rule.interval, list(map(ctx.dereference, inputs)), *results)]
        return results


class Watcher(Interpreter):
    """Meets each stored node, in each step of a loop outside `jit`."""

    steps_in_python = True
