"""Cutting a function into what the host does first, a numeric core, and what it does last."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tf2jax._formats.dtypes import RESOURCE, STRING, VARIANT
from tf2jax._graph.cuts import downstream, has_effect
from tf2jax._graph.inline import inline_calls, without_identities
from tf2jax._graph.ir import Closure, Function, Node, StoredForest, Table, Tensor, Variable
from tf2jax._graph.order import build_function, reachable
from tf2jax._runtime.padded_calls import PRODUCERS
from tf2jax._runtime.registry import RULES, Kind

_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
# In a frozen graph, these are where the model begins.
_HEAVY_PARTS = ("MatMul", "Conv", "Einsum", "XlaCallModule", "LSTM", "CudnnRNN")
# Their shapes follow from their inputs' shapes more often than not.
_SELDOM_DYNAMIC = ("Broadcast", "Fill", "Pad", "Range", "Reshape", "Slice", "Strided", "Tile")
_WITH_STRING_HANDLES = (
    "Stack",
    "TensorArray",
    "TensorArrayGrad",
    "TensorArrayGradV2",
    "TensorArrayV2",
)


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
    short_names: Mapping[str, str]
    dtypes: Mapping[Tensor, np.dtype]


def _with_inner(node: Node) -> Iterable[Node]:
    yield node
    yield from (inner for callee in node.functions() for _, inner in callee.walk())


def _is_in_params(resource: object) -> bool:
    if isinstance(resource, Table):
        return bool(resource.variables)
    return isinstance(resource, Variable | StoredForest)


def _is_model_proper(node: Node) -> bool:
    return any(
        any(part in inner.op for part in _HEAVY_PARTS)
        or _is_in_params(inner.resource)
        or ("seed2" in inner.attrs and not inner.op.startswith("Stateless"))
        for inner in _with_inner(node)
    )


def _makes_numbers_on_host(node: Node) -> bool:
    """Strings that never become numbers, such as an assertion's message, cost nothing."""
    is_on_host = node.op.endswith("TensorFlowKernel") or (
        node.op in RULES and RULES[node.op].on_host
    )
    return is_on_host and any(dtype != STRING for dtype in node.dtypes or ())


def _needs_its_structure(node: Node) -> bool:
    return node.op.startswith(("Sparse", "Ragged")) and bool(static_inputs(node))


def _may_have_dynamic_shapes(node: Node) -> bool:
    return node.op in PRODUCERS and not node.op.startswith(_SELDOM_DYNAMIC)


def static_inputs(node: Node) -> list[Tensor]:
    """The inputs that a node's rule needs at trace time."""
    if node.op not in RULES:
        return []
    groups = (None,) * len(node.inputs) if node.groups is None else node.groups
    positions = [i for i, n in enumerate(groups) for _ in range(1 if n is None else n)]
    kinds = (RULES[node.op].parameters.input(position)[1] for position in positions)
    return [t for t, kind in zip(node.inputs, kinds, strict=True) if kind is Kind.STATIC]


class _Analysis:
    def __init__(self, closure: Closure, input_dtypes: Sequence[np.dtype]) -> None:
        inlined = inline_calls(closure.function)
        self.short_names, args = inlined.short_names, inlined.function.args
        nodes, self.outputs = without_identities(inlined.function)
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
        self.dtypes |= {Tensor(n.name): RESOURCE for n in nodes if n.op in _WITH_STRING_HANDLES}
        handles = {tensor for tensor, dtype in self.dtypes.items() if dtype == RESOURCE}
        makers = {tensor.node for tensor in handles} & self.where(lambda node: not node.resource)
        # What one call makes and then changes, such as a stack, cannot be computed a second time.
        new = makers & self.where(lambda n: handles.isdisjoint(n.inputs) and not any(n.functions()))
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
        seeds = (self.on_host | (self.where(_needs_its_structure) & self.varying)) - self.late
        early = self.with_descendants(seeds) - self.late
        # Out here, a shape that depends on values is exact.
        wanted = seeds | (early & (self.where(has_effect) | self.where(_may_have_dynamic_shapes)))
        # So are the ragged sets that a forest takes.
        forests = (node for node in self.nodes.values() if node.op.startswith("SimpleMLInference"))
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
        graph.inputs, graph.outputs, graph.short_names, graph.dtypes,
    )  # fmt: skip
