"""Writing a pass as a function from one node to what replaces it."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from tf2jax._eval.specialize import result_types, type_of
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.types import Kind, Type

Pass = Callable[[Function], Function]
# The tensors to read in place of a node's outputs, or None to keep the node.
Replacement = Tensor | Sequence[Tensor] | None


class Stage(enum.IntEnum):
    """When a pass runs. Dead code is removed after each stage."""

    INLINE = enum.auto()
    # Takes away what computes nothing.
    SIMPLIFY = enum.auto()
    MERGE = enum.auto()
    # Replaces ops with others of TensorFlow's.
    REWRITE = enum.auto()
    # Replaces ops with our own faster ones, which other passes need not know.
    LOWER = enum.auto()
    # Changes the order of the work.
    SCHEDULE = enum.auto()


# By the name of its file. Within a stage, passes run in the order of their names.
PASSES: dict[str, tuple[Stage, Pass]] = {}


def graph_pass(stage: Stage) -> Callable[[Pass], Pass]:
    """Register a function from a typed graph to one that computes the same."""

    def register(run: Pass) -> Pass:
        PASSES[run.__module__.rpartition(".")[2]] = stage, run
        return run

    return register


def node_pass(stage: Stage, *ops: str) -> Callable[[Callable[[Rewriter, Node], Replacement]], Pass]:
    """Register a function that is given each node with one of these ops, or else every node."""

    def register(replace: Callable[[Rewriter, Node], Replacement]) -> Pass:
        @functools.wraps(replace)
        def run(function: Function) -> Function:
            return rewrite(function, replace, frozenset(ops))

        return graph_pass(stage)(run)

    return register


class Rewriter:
    """The graph as rewritten so far: everything before the node at hand."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.nodes: dict[str, Node] = {}
        self.types = dict(function.types)
        self.node = Node("", "")
        # For a pass to keep what it has seen.
        self.memo: dict[Hashable, Any] = {}

    def type(self, tensor: Tensor) -> Type:
        if tensor not in self.types:
            node = self.nodes[tensor.node]
            found = result_types(node, list(map(self.type, node.inputs)))
            self.types.update((Tensor(node.name, port), x) for port, x in enumerate(found))
        return self.types[tensor]

    def shape(self, tensor: Tensor) -> tuple[Any, ...]:
        return self.type(tensor).shape or ()

    def value(self, tensor: Tensor) -> np.ndarray | None:
        """Its elements, if they are plain numbers that are known."""
        value = self.type(tensor).value
        return value if isinstance(value, np.ndarray) else None

    def is_dense(self, *tensors: Tensor) -> bool:
        """Whether each is a plain array of numbers."""
        types = map(self.type, tensors)
        return all(x.kind in (Kind.DEVICE, Kind.HOST) and x.dtype != object for x in types)

    def producer(self, tensor: Tensor, *ops: str) -> Node | None:
        """The node that makes a tensor, if it has one of these ops, or if none is named."""
        node = self.nodes.get(tensor.node)
        return node if node and (not ops or node.op in ops) else None

    @functools.cached_property
    def _readers(self) -> collections.Counter[Tensor]:
        read = (tensor for node in self.function.nodes for tensor in node.inputs)
        return collections.Counter([*read, *self.function.results])

    def is_read(self, tensor: Tensor) -> bool:
        return tensor in self._readers

    def is_read_once(self, tensor: Tensor) -> bool:
        return self._readers[tensor] <= 1

    def add(self, op: str, *inputs: Tensor, dtype: Any = None, **attrs: Any) -> Tensor:
        """A new node with one output, by default of its first input's dtype.

        It takes the origin of the node at hand. Give it each attribute that its rule takes.
        """
        dtype = self.type(inputs[0]).dtype if dtype is None else dtype
        return self.add_like(Node("", op, dtypes=(np.dtype(dtype),)), *inputs, **attrs)

    def add_like(self, node: Node, *inputs: Tensor, **attrs: Any) -> Tensor:
        """A copy of a node that has one output, on other inputs and with some other attributes."""
        name, origin = f"{self.node.name}:{node.op}", self.node.places(self.function.name)
        while name in self.nodes or Tensor(name) in self.types:
            name += "_"
        attrs = {**node.attrs, **attrs}
        self.nodes[name] = node.replace(name=name, inputs=inputs, attrs=attrs, origin=origin)
        return Tensor(name)

    def constant(self, value: Any) -> Tensor:
        tensor = self.add("Const", dtype=value.dtype, value=value)
        self.types[tensor] = type_of(value)
        return tensor


def rewrite(
    function: Function, replace: Callable[[Rewriter, Node], Replacement], ops: Collection[str] = ()
) -> Function:
    """Nodes that have effects are never offered. What is no longer read stays, as dead code."""
    if ops and not any(node.op in ops for node in function.nodes):
        return function
    graph, has_changed = Rewriter(function), False
    renamed: dict[Tensor, Tensor] = {}
    for node in function.nodes:
        if not renamed.keys().isdisjoint(node.inputs):
            node = node.replace(inputs=tuple(renamed.get(x, x) for x in node.inputs))
        graph.node = node
        is_offered = node.name not in function.effects and (not ops or node.op in ops)
        if not is_offered or (found := replace(graph, node)) is None:
            graph.nodes[node.name] = node
            continue
        has_changed = True
        for port, new in enumerate([found] if isinstance(found, Tensor) else found):
            renamed[old := Tensor(node.name, port)] = new
            graph.types.setdefault(new, graph.types[old])
    if not has_changed:
        return function
    for name in graph.nodes.keys() - {node.name for node in function.nodes}:
        graph.type(Tensor(name))
    results = tuple(renamed.get(tensor, tensor) for tensor in function.results)
    nodes = tuple(graph.nodes.values())
    return dataclasses.replace(function, nodes=nodes, results=results, types=graph.types)
