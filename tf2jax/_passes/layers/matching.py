"""Writing a pattern: a generator of the matches at a node, the best one first."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tf2jax._graph.ir import CUSTOM_GRADIENT, Node, Tensor
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Layer, Weight


class Stage(enum.IntEnum):
    """When a pattern runs. It may take over whole layers of earlier stages, but no parts of one."""

    ELEMENTWISE = enum.auto()
    PLAIN = enum.auto()
    COMPOSITE = enum.auto()
    # For single ops, which are a layer only if they are not part of another.
    REST = enum.auto()


@dataclasses.dataclass(frozen=True)
class Match:
    """The fields of a `Layer` that only a pattern knows. A role that is None is left out."""

    kind: str
    inputs: Tensor | Mapping[str, Tensor | None]
    outputs: Tensor | Mapping[str, Tensor | None]
    weights: Mapping[str, Weight | None] = dataclasses.field(default_factory=dict)
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    layers: Mapping[str, Layer] = dataclasses.field(default_factory=dict)


Matches = Iterator[Match]
Pattern = Callable[[Graph, Node], Matches]
PATTERNS: dict[Pattern, tuple[Stage, tuple[str, ...]]] = {}


def pattern(*ops: str, stage: Stage = Stage.PLAIN) -> Callable[[Pattern], Pattern]:
    """Register a pattern for the nodes with these ops, as `spellings` has them."""

    def register(function: Pattern) -> Pattern:
        PATTERNS[function] = stage, ops
        return function

    return register


def _by_role(given: Any, role: str) -> dict[str, Any]:
    named = {role: given} if isinstance(given, Tensor) else given
    return {role: value for role, value in named.items() if value is not None}


class _Region:
    """The nodes on the ways back from a match's outputs to its inputs and weights."""

    def __init__(self, graph: Graph, inputs: Sequence[Tensor]) -> None:
        self.graph = graph
        self.nodes: set[str] = set()
        # For each input, the aliases of it that the nodes read.
        self.reads: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in inputs}
        self._first = min(graph.position.get(tensor.node, -1) for tensor in inputs)

    def add(self, pending: list[Node]) -> bool:
        """False if a way leads to data that is no input."""
        graph = self.graph
        while pending:
            if (node := pending.pop()).name in self.nodes:
                continue
            self.nodes.add(node.name)
            stored = graph.stored[node.name].inputs
            for tensor in node.inputs:
                read = next(x for x in stored if graph.source(x) == tensor)
                maker = graph.producer(tensor)
                if tensor in self.reads:
                    self.reads[tensor].append(read)
                elif not graph.is_data(tensor) and self._is_constant(tensor, maker):
                    continue
                elif maker and (
                    graph.position[maker.name] >= self._first or not graph.is_data(tensor)
                ):
                    self.nodes.update(x.node for x in graph.aliases(read) if x != tensor)
                    pending.append(maker)
                else:
                    return False
        return True

    def _is_constant(self, tensor: Tensor, maker: Node | None) -> bool:
        graph = self.graph
        is_index = graph.value(tensor) is not None and not graph.is_float(tensor)
        is_number = is_index or graph.fill(tensor) is not None
        return is_number or not (maker and maker.inputs) or graph.weight(tensor) is not None

    def entry(self, tensor: Tensor) -> Tensor:
        """The last alias of an input through which all of the region reads it."""
        ways = [list(self.graph.aliases(read)) for read in self.reads[tensor] or [tensor]]
        entry = next(x for x in ways[0] if all(x in way for way in ways))
        self.nodes.update(x.node for way in ways for x in way[: way.index(entry)])
        return entry

    def is_closed(self, outputs: Sequence[Tensor], anchor: Node) -> bool:
        """Whether nothing else needs what the region computes from data, but for its outputs."""
        graph = self.graph
        for name in self.nodes & graph.nodes.keys():
            for x in graph.function.outputs_of(graph.nodes[name]):
                is_inner = x not in outputs and (graph.is_data(x) or name == anchor.name)
                is_needed = x in graph.results or {n.name for n in graph.readers(x)} - self.nodes
                # A loop's counter and the like are known, and so need no loop.
                if is_inner and is_needed and not _is_count(graph, x):
                    return False
        return True


def _is_count(graph: Graph, tensor: Tensor) -> bool:
    return graph.type(tensor).value is not None and not graph.shape(tensor)


def _past_gradient(graph: Graph, region: _Region, y: Tensor) -> Tensor:
    """`tf.custom_gradient` around the whole layer is a part of it, and must not be bypassed."""
    for node in graph.gradients.get(y, ()):
        others = {graph.source(x) for x in node.inputs}
        known = {x for x in others if x.node in region.nodes or not graph.is_data(x)}
        if others - known and others - known <= region.reads.keys():
            region.nodes.update(x.node for x in graph.aliases(node.output))
            return node.output
    return y


def as_layer(graph: Graph, anchor: Node, match: Match) -> Layer | None:
    """None unless the match accounts for all that goes into its nodes and comes out of them."""
    inputs, outputs = _by_role(match.inputs, "x"), _by_role(match.outputs, "y")
    weights, region = _by_role(match.weights, ""), _Region(graph, list(inputs.values()))
    roots = [graph.nodes[tensor.node] for tensor in outputs.values()]
    if not (region.add(roots) and region.is_closed(list(outputs.values()), anchor)):
        return None
    inputs = {role: region.entry(tensor) for role, tensor in inputs.items()}
    outputs = {role: _past_gradient(graph, region, tensor) for role, tensor in outputs.items()}
    stored = [graph.stored[name] for name in sorted(region.nodes, key=graph.position.__getitem__)]
    # A cast inside may widen, or narrow again to the dtype of the ends, but must not round more.
    floats = [x for x in (*inputs.values(), *outputs.values()) if graph.is_float(x)]
    narrowest = min((graph.itemsize(tensor) for tensor in floats), default=0)
    casts = (node.output for node in stored if node.output in graph.forwards)
    if any(graph.is_float(x) and graph.itemsize(x) < narrowest for x in casts):
        return None
    config, y = dict(match.config), next(iter(outputs.values()))
    if any(node.op == CUSTOM_GRADIENT for node in stored):
        config["custom_gradient"] = True
    type_, names = graph.type(y), tuple(node.name for node in stored)
    shape = tuple(None if i == type_.padded_axis else n for i, n in enumerate(graph.shape(y)))
    found = match.kind, inputs, outputs, weights, config, shape, type_.dtype
    return Layer(*found, graph.function, names, anchor.name, graph.within, match.layers)
