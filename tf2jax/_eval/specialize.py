"""Giving each tensor of a graph its type, by tracing the rules and looking at what they return.

A type has a dtype, a shape, a kind, the value if it is known, and the param that the tensor is. The
bodies of compiled loops and branches are typed too. Nodes that may raise or use state are noted,
and no pass removes them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.edge.status import located_failures
from tf2jax._eval.host_calls import Pending
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.jax_internals import leaf_equations
from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE
from tf2jax._eval.registry import RULES, has_effect
from tf2jax._eval.rule_calls import hashable
from tf2jax._graph.ir import Function, Node, Tensor, Variable
from tf2jax._graph.types import Kind, Type
from tf2jax._values.carries import Container
from tf2jax._values.checks import check_p
from tf2jax._values.padded import MultiPadded, PaddedTensor
from tf2jax._values.resources import ChosenResource, Resource, State
from tf2jax._values.tensors import is_host, is_tensor, is_traced


def type_of(value: Any, param: str | None = None) -> Type:
    if is_host(value):
        return Type(Kind.HOST, value.dtype, value.shape, value, param)
    if is_tensor(value):
        return Type(Kind.DEVICE, value.dtype, value.shape, None, param)
    if isinstance(value, PaddedTensor):
        return Type(Kind.PADDED, value.dtype, value.shape, padded_axis=value.axis)
    if isinstance(value, MultiPadded):
        return Type(Kind.PADDED, value.dtype, value.shape)
    if isinstance(value, Pending):
        return Type(Kind.HOST, value.dtype, value.shape)
    if isinstance(value, Resource | ChosenResource):
        return Type(Kind.RESOURCE, param=param)
    return Type(Kind.LIST if isinstance(value, Container) else Kind.NONE)


@dataclasses.dataclass(eq=False)
class _Run:
    """What one run of a function has shown."""

    function: Function
    state: State
    types: dict[Tensor, Type] = dataclasses.field(default_factory=dict)
    # For each node, the runs of its own functions.
    inner: dict[Node, list[_Run]] = dataclasses.field(default_factory=dict)
    has_ended: bool = False
    # Nodes that are alike are traced once. For each likeness, the first such node and its results.
    firsts: dict[Hashable, tuple[Node, list[Any]]] = dataclasses.field(default_factory=dict)
    first_of: dict[Node, Node] = dataclasses.field(default_factory=dict)


def _is_float(value: Any) -> bool:
    """Unlike an integer, it stands for nothing that is followed at trace time."""
    return is_traced(value) and value.dtype.kind == "f"


def _likeness(node: Node, inputs: Sequence[Any]) -> Hashable | None:
    """All that decides the types of a node's results, if that is simple to say."""
    rule, given = RULES[node.op], []
    if rule.parameters.wants_context or rule.is_users or not any(map(_is_float, inputs)):
        return None
    for x in inputs:
        is_small = isinstance(x, np.ndarray) and x.size <= MAX_PARTIAL_SIZE
        is_data = _is_float(x) or (isinstance(x, np.ndarray | jax.Array) and x.dtype.kind == "f")
        if not (is_small or is_data):
            return None
        given.append(hashable(x) if is_small else jax.typeof(x))
    return node.op, node.dtypes, hashable(list(node.attrs.values())), *given


class _Recorder(Interpreter):
    def __init__(self, ctx: Context) -> None:
        super().__init__()
        handles = {v.key: x for v, x in ctx.scope.items() if isinstance(v, Variable)}
        self._keys = {
            id(x): key for key, handle in handles.items() for x in (handle, handle.initial)
        }
        self._running: list[_Run] = []
        self.outermost: _Run | None = None

    def _type_of(self, value: Any) -> Type:
        return type_of(value, self._keys.get(id(value)))

    def run_function(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
        run = _Run(
            function, ctx.state, dict(zip(function.args, map(self._type_of, args), strict=True))
        )
        if self._running and ctx.caller is not None:
            self._running[-1].inner.setdefault(ctx.caller.node, []).append(run)
        self.outermost = self.outermost or run
        self._running.append(run)
        try:
            results = super().run_function(ctx, function, args)
        finally:
            self._running.pop()
        run.has_ended = True
        return results

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        run, node = self._running[-1], ctx.node
        key = _likeness(node, inputs)
        if key in run.firsts:
            run.first_of[node], results = run.firsts[key]
        else:
            results = super().run_node(ctx, inputs)
            if key and all(_is_float(y) and not any(y is x for x in inputs) for y in results):
                run.firsts[key] = node, results
        for port, value in enumerate(results):
            run.types[Tensor(node.name, port)] = self._type_of(value)
        return results


def _typical_run(outer: _Run, runs: Sequence[_Run]) -> _Run | None:
    """The run whose types hold whenever a node calls that function, if there is one.

    A compiled loop traces its step until the types settle. One that is unrolled has no such run.
    """
    is_traced_apart = all(run.state is not outer.state for run in runs)
    return runs[-1] if runs and (len(runs) == 1 or is_traced_apart) and runs[-1].has_ended else None


def _typed(run: _Run, checked: frozenset[str]) -> Function:
    function, nodes, effects = run.function, [], []

    def typed_attribute(node: Node, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(typed_attribute(node, item) for item in value)
        if not isinstance(value, Function) or node.callees.count(value) > 1:
            return value
        typical = _typical_run(run, [each for each in run.inner[node] if each.function is value])
        return value if typical is None else _typed(typical, checked)

    for node in function.nodes:
        rule, first = RULES[node.op], run.types.get(Tensor(node.name))
        may_use_state = rule.parameters.wants_context and not (first and first.param)
        is_checked = (
            checked and str(run.first_of.get(node, node).places(function.name)[0]) in checked
        )
        if may_use_state or is_checked or node.callees or rule.is_users or has_effect(node):
            effects.append(node.name)
        if node in run.inner:
            attrs = {name: typed_attribute(node, value) for name, value in node.attrs.items()}
            node = node.replace(attrs=attrs)
        nodes.append(node)
    return dataclasses.replace(
        function, nodes=tuple(nodes), types=run.types, effects=frozenset(effects)
    )


def specialize(ctx: Context, function: Function, args: Sequence[Any]) -> Function:
    """The function with types, which hold for these arguments. It changes no state."""
    recorder = _Recorder(ctx)

    def trace() -> None:
        dataclasses.replace(ctx, interpreter=recorder, state=ctx.state.copy()).call(function, args)

    closed = jax.make_jaxpr(trace)()
    checks = (
        [eqn for eqn in leaf_equations(closed) if eqn.primitive is check_p]
        if closed.effects
        else []
    )
    failures = (failure for eqn in checks for failure in located_failures(eqn))
    assert recorder.outermost is not None
    typed = _typed(recorder.outermost, frozenset(x for _, places in failures for x in places))
    return dataclasses.replace(typed, has_checks=bool(checks))


def result_types(node: Node, inputs: Sequence[Type]) -> list[Type]:
    """For a node whose rule needs no state, and whose inputs are on the device or known."""
    found: list[Type] = []

    def trace(arrays: Mapping[Hashable, Any]) -> None:
        interpreter = Interpreter()
        values = [arrays.get(position, type_.value) for position, type_ in enumerate(inputs)]
        found.extend(map(type_of, interpreter.run_node(Context(interpreter, node=node), values)))

    unknown = {i: x for i, x in enumerate(inputs) if x.value is None}
    jax.eval_shape(trace, {i: jax.ShapeDtypeStruct(x.shape, x.dtype) for i, x in unknown.items()})
    return found
