"""Cutting a function into what the host does first, a numeric core, and what it does last."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tf2jax._eval.registry import has_effect, rule_of, static_inputs
from tf2jax._formats.dtypes import RESOURCE, STRING, VARIANT
from tf2jax._graph.ir import (
    TENSORFLOW_KERNEL,
    Closure,
    Function,
    Node,
    StoredForest,
    Table,
    Tensor,
    Variable,
)
from tf2jax._graph.order import build_function, reachable
from tf2jax._ops.forests.rules import INFERENCE_OPS
from tf2jax._ops.lists.tensor_arrays import WITH_STRING_HANDLES
from tf2jax._passes.cuts import downstream
from tf2jax._passes.inline import inline_calls, without_identities

_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")


@dataclasses.dataclass(frozen=True)
class Partition:
    """Each function takes the tensors named here, and then all of the closure's captures."""

    # From the inputs to `features`.
    before: Function
    # From `features` to `results`.
    core: Function
    # From `results`, then `inputs_after`, to the outputs. None if the results are the outputs.
    after: Function | None
    features: tuple[Tensor, ...]
    # The features that decide shapes, or are strings.
    static: frozenset[Tensor]
    results: tuple[Tensor, ...]
    inputs_after: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    dtypes: Mapping[Tensor, np.dtype]


def _with_inner(node: Node) -> Iterable[Node]:
    yield node
    yield from (inner for callee in node.callees for _, inner in callee.walk())


def _is_in_params(resource: object) -> bool:
    if isinstance(resource, Table):
        return bool(resource.variables)
    return isinstance(resource, Variable | StoredForest)


def _is_model_proper(node: Node) -> bool:
    return any(
        rule_of(inner).is_heavy or _is_in_params(inner.resource) or rule_of(inner).is_random
        for inner in _with_inner(node)
    )


def _makes_numbers_on_host(node: Node) -> bool:
    """Strings that never become numbers, such as an assertion's message, cost nothing."""
    is_on_host = rule_of(node).on_host or node.op == TENSORFLOW_KERNEL
    return is_on_host and any(dtype != STRING for dtype in node.dtypes or ())


class _Analysis:
    def __init__(self, closure: Closure, input_dtypes: Sequence[np.dtype]) -> None:
        inlined = inline_calls(closure.function)
        args = inlined.args
        nodes, self.outputs = without_identities(inlined)
        self.nodes = {node.name: node for node in nodes}
        self.inputs, self.captures = args[: len(input_dtypes)], args[len(input_dtypes) :]
        self.dtypes: dict[Tensor, np.dtype] = dict(zip(self.inputs, input_dtypes, strict=True))
        captured = dict(zip(self.captures, closure.captures, strict=True))
        self.dtypes |= {arg: x.dtype for arg, x in captured.items() if isinstance(x, np.ndarray)}
        self.readers: dict[Tensor, list[str]] = collections.defaultdict(list)
        for node in nodes:
            self.dtypes.update((Tensor(node.name, i), d) for i, d in enumerate(node.dtypes or ()))
            for tensor in node.inputs:
                self.readers[tensor].append(node.name)
        state = {arg for arg, capture in captured.items() if _is_in_params(capture)}
        # What must be in the core, and what therefore cannot come before it.
        self.anchors = self.where(lambda n: _is_model_proper(n) or not state.isdisjoint(n.inputs))
        self.late = self.with_descendants(self.anchors)
        self.dtypes |= {Tensor(n.name): RESOURCE for n in nodes if n.op in WITH_STRING_HANDLES}
        handles = {tensor for tensor, dtype in self.dtypes.items() if dtype == RESOURCE}
        makers = {tensor.node for tensor in handles} & self.where(lambda node: not node.resource)
        # What one call makes and then changes, such as a stack, cannot be computed a second time.
        new = makers & self.where(lambda n: handles.isdisjoint(n.inputs) and not n.callees)
        self.stateful = self.with_descendants(new)
        users = self.where(
            lambda n: any(t in handles and t.node in self.stateful for t in n.inputs)
        )
        self.effects = self.where(has_effect) | users
        # Any other node is a constant, which each stage can compute for itself.
        self.varying = self.late | self.with_descendants(makers) | downstream(nodes, self.inputs)
        self.on_host = self.where(self._is_on_host) & self.varying

    def where(self, test: Callable[[Node], bool]) -> set[str]:
        return {name for name, node in self.nodes.items() if test(node)}

    def outputs_of(self, names: Iterable[str]) -> set[Tensor]:
        names = set(names)
        return {tensor for tensor in [*self.readers, *self.outputs] if tensor.node in names}

    def with_descendants(self, names: set[str]) -> set[str]:
        return names | downstream(self.nodes.values(), self.outputs_of(names))

    def ancestors(self, names: Iterable[str]) -> set[str]:
        return set(reachable(names, self.nodes.get)) & self.varying

    def is_varying(self, tensor: Tensor) -> bool:
        return tensor.node in self.varying or tensor in self.inputs

    def is_number(self, tensor: Tensor) -> bool:
        return self.dtypes.get(tensor, np.dtype(float)) not in (STRING, RESOURCE, VARIANT)

    def _is_on_host(self, node: Node) -> bool:
        if any(self.dtypes.get(t) == STRING and self.is_varying(t) for t in node.inputs):
            return True
        return STRING in (node.dtypes or ()) or any(map(_makes_numbers_on_host, _with_inner(node)))

    def first_stage(self) -> set[str]:
        seeds = (
            self.on_host | (self.where(lambda n: rule_of(n).needs_structure) & self.varying)
        ) - self.late
        early = self.with_descendants(seeds) - self.late
        # Out here, a shape that depends on values is exact.
        wanted = seeds | (early & (self.where(lambda n: has_effect(n) or rule_of(n).dynamic_size)))
        # So are the ragged sets that a forest takes.
        forests = (node for node in self.nodes.values() if node.op in INFERENCE_OPS)
        wanted |= early & {tensor.node for node in forests for tensor in node.inputs[3:6]}
        while True:
            stage = self.ancestors(wanted)
            held = [t for t in self.outputs_of(stage) if self.dtypes.get(t) in (RESOURCE, VARIANT)]
            more = {reader for tensor in held for reader in self.readers.get(tensor, ())} - stage
            if not more or more & self.late:
                return set() if more else stage
            wanted |= more

    def last_stage(self, first: set[str]) -> set[str]:
        """What follows from the core's numbers on the host, if nothing there needs the core."""
        needed = self.ancestors(tensor.node for tensor in self.outputs)
        held_back = self.ancestors(self.anchors | (self.effects & self.late))
        seeds = (self.on_host & needed) - first
        stage = self.with_descendants(seeds - held_back) & needed
        # A string that the core would have to hand over is computed again instead.
        while more := {
            tensor.node
            for tensor in [*self.outputs, *(t for name in stage for t in self.nodes[name].inputs)]
            if tensor.node in self.varying - stage - first and not self.is_number(tensor)
        }:
            stage |= more
        is_pure = stage.isdisjoint(self.anchors | self.effects)
        return stage if is_pure else set()

    def deciding_shapes(self, core: Function) -> set[Tensor]:
        found: set[Tensor] = set()
        for node in reversed(core.nodes):
            found.update(static_inputs(node))
            is_passed_on = node.name not in self.late and node.op not in _SHAPE_OPS
            if is_passed_on and any(
                Tensor(node.name, i) in found for i in range(len(node.dtypes or ()))
            ):
                found.update(node.inputs)
        return found

    def function(
        self,
        name: str,
        given: Sequence[Tensor],
        results: Sequence[Tensor],
        targets: Iterable[str] = (),
    ) -> Function:
        fed = {tensor: Tensor(f"{tensor}:fed") for tensor in given}
        nodes = [node.rewired(lambda t: fed.get(t, t), ()) for node in self.nodes.values()]
        args = [*fed.values(), *self.captures]
        return build_function(name, args, nodes, (fed.get(t, t) for t in results), targets)


def partition(closure: Closure, input_dtypes: Sequence[np.dtype]) -> Partition:
    graph, name = _Analysis(closure, input_dtypes), closure.function.name
    first = graph.first_stage()
    last = graph.last_stage(first)

    def read_by(names: Iterable[str], also: Iterable[Tensor]) -> list[Tensor]:
        chosen = set(names)
        read = (t for node in graph.nodes.values() if node.name in chosen for t in node.inputs)
        return list(dict.fromkeys([*also, *read]))

    has_after = bool(last) or any(graph.dtypes.get(t) == STRING for t in graph.outputs)
    results, after = graph.outputs, None
    inputs_after: tuple[Tensor, ...] = ()
    if has_after:
        results = tuple(
            tensor
            for tensor in read_by(last, graph.outputs)
            if (graph.is_varying(tensor) or tensor in graph.outputs)
            and tensor.node not in last
            and (
                graph.is_number(tensor)
                or tensor.node in graph.late
                or tensor.node in graph.stateful
            )
        )
        whole = graph.function(
            name, [*results, *(t for t in graph.inputs if t not in results)], graph.outputs
        )
        used = {*whole.results, *(tensor for node in whole.nodes for tensor in node.inputs)}
        inputs_after = tuple(
            t for t in graph.inputs if t not in results and Tensor(f"{t}:fed") in used
        )
        after = graph.function(name, [*results, *inputs_after], graph.outputs)

    effects = graph.effects - first
    ends = [*(tensor.node for tensor in results), *effects]
    inside = reachable(ends, lambda node: None if node in first else graph.nodes.get(node))
    features = tuple(t for t in read_by(inside, results) if t.node in first or t in graph.inputs)
    core = graph.function(name, features, results, effects)
    deciding = graph.deciding_shapes(core)
    static = frozenset(
        tensor
        for tensor in features
        if not graph.is_number(tensor)
        or (tensor.node in first and Tensor(f"{tensor}:fed") in deciding)
    )
    before = graph.function(name, graph.inputs, features, first & graph.effects)
    return Partition(
        before, core, after, features, static, results, inputs_after,
        graph.inputs, graph.outputs, graph.dtypes,
    )  # fmt: skip
