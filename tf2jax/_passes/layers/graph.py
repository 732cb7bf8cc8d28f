"""A typed function as patterns see it: without identities, and with one spelling for each op."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import has_effect, rule_of
from tf2jax._graph.ir import CUSTOM_GRADIENT, EXPOSE, Function, Node, Tensor
from tf2jax._graph.types import Kind, Type
from tf2jax._passes.layers import spellings
from tf2jax._passes.layers.records import Dims, Layer, Weight
from tf2jax._passes.layers.scopes import dropout_traces

_FORWARDING = ("Identity", "IdentityN", "RefIdentity", "Snapshot", "EnsureShape", CUSTOM_GRADIENT)
_READING_SHAPES = (
    *("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", EXPOSE),
    *("TensorArraySizeV3", "TensorListLength"),
)


class Graph:
    def __init__(
        self,
        function: Function,
        shapes: Mapping[str, Dims],
        inputs: Collection[Tensor],
        outer: Mapping[Tensor, tuple[Graph, Tensor]] | None = None,
        within: tuple[tuple[str, str], ...] = (),
    ) -> None:
        """`shapes` are those of the params, and `inputs` the arguments that hold data.

        `outer` has, for each argument that is the same in every run, what the caller passes.
        """
        self.function, self.shapes, self.within = function, shapes, within
        self.types, self._outer = dict(function.types), outer or {}
        self.stored = {node.name: node for node in function.nodes}
        self.position = {name: index for index, name in enumerate(self.stored)}
        self.nodes: dict[str, Node] = {}
        # For each tensor that only hands on another, that one; and where it is first made.
        self.forwards: dict[Tensor, Tensor] = {}
        self._sources: dict[Tensor, Tensor] = {}
        self._data: set[str] = set()
        self._inputs = set(inputs)
        self._readers: dict[Tensor, list[Node]] = collections.defaultdict(list)
        self._weights: dict[Tensor, Weight | None] = {}
        # The layers found so far, by each node that they cover.
        self.layers: dict[str, Layer] = {}
        # For a tensor, the nodes that give it a stored gradient.
        self.gradients: dict[Tensor, list[Node]] = collections.defaultdict(list)
        # The graphs of the functions that each node runs, by the attribute that holds them.
        self.callees: dict[str, dict[str, Graph]] = {}
        self.dropouts = dropout_traces(function)
        for node in function.nodes:
            self._add(node)
        self.results = tuple(map(self.source, function.results))
        self._keep_needed()

    def _keep_needed(self) -> None:
        """Calls leave results that nothing reads, and Keras runs a cell once just for its shape."""
        needed = {tensor.node for tensor in self.results}
        for node in reversed(list(self.nodes.values())):
            if node.name not in needed and not has_effect(self.stored[node.name]):
                del self.nodes[node.name]
                continue
            for tensor in dict.fromkeys(() if node.op in _READING_SHAPES else node.inputs):
                needed.add(tensor.node)
                self._readers[tensor].append(node)

    def _spelled(self, node: Node) -> Node:
        return spellings.plain(node, self.shape, self.ints)

    def _add(self, stored: Node) -> None:
        node = self._spelled(stored.replace(inputs=tuple(map(self.source, stored.inputs))))
        if forwarded := self._forwarded(node):
            for port, position in enumerate(forwarded):
                self.forwards[Tensor(node.name, port)] = stored.inputs[position]
                self._sources[Tensor(node.name, port)] = node.inputs[position]
            if node.op == CUSTOM_GRADIENT:
                self.gradients[node.inputs[0]].append(node)
            return
        self.nodes[node.name] = node
        reads_data = node.op not in _READING_SHAPES and any(map(self.is_data, node.inputs))
        if reads_data or rule_of(stored).is_random:
            self._data.add(node.name)

    def _forwarded(self, node: Node) -> list[int]:
        """For each output, the input that it equals, if the node computes nothing."""
        if not node.inputs or node.output not in self.types or node.name in self.dropouts:
            return []
        if self.types[node.inputs[0]].kind is Kind.RESOURCE and self.shape(node.output):
            return []  # It reads a reference variable.
        if node.op in _FORWARDING:
            return list(range(len(self.function.outputs_of(node))))
        if node.op == "Cast":
            # A weight that is rounded and widened again is not the stored one.
            sizes = map(self.itemsize, (node.output, node.inputs[0]))
            is_rounded = self.itemsize(self.stored[node.name].inputs[0]) < min(sizes)
            is_float = self.is_float(node.output) and self.is_float(node.inputs[0])
            return [0] * (is_float and (self.is_data(node.inputs[0]) or not is_rounded))
        if node.op == "Mul":  # As by the mask of a dropout that is switched off.
            kept = [i for i in (0, 1) if self._is_kept(node.inputs[i], node.inputs[1 - i])][:1]
        else:
            kept = [0] * (node.op in ("Reshape", "Tile", "BroadcastTo"))
        return [i for i in kept if self.shape(node.inputs[i]) == self.shape(node.output)]

    def _is_kept(self, x: Tensor, factor: Tensor) -> bool:
        return self.is_all(factor, 1) if self.is_data(x) else self.fill(factor) == 1

    def source(self, tensor: Tensor) -> Tensor:
        """Where a tensor of the function is made, looking through identities and float casts."""
        return self._sources.get(tensor, tensor)

    def aliases(self, tensor: Tensor) -> Iterator[Tensor]:
        """A tensor of the function, and each that it hands on, back to its source."""
        yield tensor
        while tensor in self.forwards:
            yield (tensor := self.forwards[tensor])

    def type(self, tensor: Tensor) -> Type:
        return self.types.get(tensor) or Type(Kind.NONE)

    def shape(self, tensor: Tensor) -> Dims:
        type_ = self.type(tensor)
        return self.shapes.get(type_.param or "", ()) if type_.shape is None else type_.shape

    def is_float(self, tensor: Tensor) -> bool:
        dtype = self.type(tensor).dtype
        return dtype is not None and bool(jnp.issubdtype(dtype, jnp.floating))

    def itemsize(self, tensor: Tensor) -> int:
        return getattr(self.type(tensor).dtype, "itemsize", 0)

    def is_data(self, tensor: Tensor) -> bool:
        """Whether it depends on the values of the model's inputs, or is random."""
        return tensor in self._inputs or tensor.node in self._data

    def value(self, tensor: Tensor) -> np.ndarray | None:
        """Its elements, if they are the same in every call. Some may be symbolic dimensions."""
        type_ = self.type(tensor)
        is_fixed = not (type_.param or self.is_data(tensor))
        return getattr(type_.value, "elements", type_.value) if is_fixed else None

    def ints(self, tensor: Tensor) -> list[Any] | None:
        return None if (value := self.value(tensor)) is None else value.ravel().tolist()

    def fill(self, tensor: Tensor) -> float | None:
        """The number that a tensor is or is filled with. A stored array does not count."""
        if tensor in self._outer and self.shape(tensor):
            return self._outer[tensor][0].fill(self._outer[tensor][1])
        if not self.shape(tensor):
            value = self.value(tensor)
            if value is None or not (value.dtype.kind in "iu" or self.is_float(tensor)):
                return None
            return float(value)
        if node := self.producer(tensor, "Fill", "Reshape", "BroadcastTo", "Tile"):
            return self.fill(node.inputs[node.op == "Fill"])
        node = self.producer(tensor, "ZerosLike", "OnesLike")
        return float(node.op == "OnesLike") if node else None

    def is_all(self, tensor: Tensor, number: float) -> bool:
        value = self.value(tensor)
        return self.fill(tensor) == number or (value is not None and bool((value == number).all()))

    def producer(self, tensor: Tensor, *ops: str) -> Node | None:
        """The node that makes a tensor, if it has one of these ops, or if none is named."""
        node = self.nodes.get(tensor.node)
        return node if node and (not ops or node.op in ops) else None

    def readers(self, tensor: Tensor, *ops: str) -> list[Node]:
        """The nodes that read its values, and have one of these ops if any is named."""
        return [node for node in self._readers.get(tensor, ()) if not ops or node.op in ops]

    def reader(self, tensor: Tensor, *ops: str) -> Node | None:
        """As `readers`, if nothing else needs the tensor."""
        is_read_once = len(self.readers(tensor)) == 1 and tensor not in self.results
        return next(iter(self.readers(tensor, *ops)), None) if is_read_once else None

    def is_read(self, tensor: Tensor) -> bool:
        return bool(self.readers(tensor)) or tensor in self.results

    def operands(self, tensor: Tensor, *ops: str) -> Iterator[tuple[Tensor, Tensor]]:
        """Those of a commutative op that makes the tensor, in both orders."""
        if (node := self.producer(tensor, *ops)) and len(node.inputs) == 2:
            yield from itertools.permutations(node.inputs, 2)

    def other(self, node: Node, tensor: Tensor) -> Tensor:
        """The other of a node's two operands."""
        return node.inputs[node.inputs[0] == tensor]

    def layer(self, tensor: Tensor, kind: str) -> Layer | None:
        """The layer of an earlier stage whose output this is."""
        layer = self.layers.get(tensor.node)
        is_it = layer and layer.kind == kind and self.source(layer.output) == tensor
        return layer if is_it else None

    def weight(self, tensor: Tensor) -> Weight | None:
        """The stored array of floats that a tensor is, perhaps rearranged."""
        if tensor not in self._weights:
            self._weights[tensor] = None if self.is_data(tensor) else self._weight(tensor)
        return self._weights[tensor]

    @functools.cached_property
    def first_writes(self) -> dict[str | None, int]:
        """For each param that the function changes, the position of the first such node."""
        writers = (node for node in reversed(self.nodes.values()) if rule_of(node).has_effect)
        return {self.type(x).param: self.position[n.name] for n in writers for x in n.inputs[:1]}

    def _weight(self, tensor: Tensor) -> Weight | None:
        type_, node, shape = self.type(tensor), self.producer(tensor), self.shape(tensor)
        if type_.kind is Kind.RESOURCE:
            last_read = max((self.position[x.name] for x in self.readers(tensor)), default=0)
            is_stored = type_.param and self.first_writes.get(type_.param, math.inf) >= last_read
            return Weight(type_.param or "", shape) if is_stored else None
        if not (self.is_float(tensor) and all(isinstance(size, int) for size in shape)):
            return None
        if type_.param:
            return Weight(type_.param, shape)
        if tensor in self._outer:
            return self._outer[tensor][0].weight(self._outer[tensor][1])
        if node is None or not node.inputs:
            is_array = shape and isinstance(type_.value, np.ndarray)
            return Weight(tensor.node, shape, constant=type_.value) if is_array else None
        if node.op not in ("Reshape", "Transpose", "Slice", "ReverseV2"):
            return None
        if (inner := self.weight(node.inputs[0])) is None:
            return None
        if node.op == "Transpose":
            return inner.transposed(node.attrs["order"])
        if node.op == "ReverseV2":
            return inner.then("flip", node.attrs["axes"])
        if node.op == "Slice":
            inner = inner.then("slice", node.attrs["bounds"][tensor.port])
        return inner.reshaped(*shape)

    def inner(self, node: Node, attribute: str, function: Function) -> Graph:
        """That of a function which a node runs on the last of its inputs."""
        is_loop = "body" in node.attrs
        is_passed = is_loop or node.op.endswith(("If", "Case"))
        passed = dict(zip(function.args[::-1], node.inputs[::-1] * is_passed, strict=False))
        if is_loop:
            same = {y: x for n in function.nodes if n.op in _FORWARDING for y, x in _ports(n)}
            for arg, result in zip(function.args[::-1], function.results[::-1], strict=False):
                while result in same:
                    result = same[result]
                if result != arg:
                    passed.pop(arg, None)
        fixed = {arg: (self, x) for arg, x in passed.items() if not self.is_data(x)}
        inputs = [
            arg for arg in function.args if arg not in fixed and not function.types[arg].param
        ]
        return Graph(function, self.shapes, inputs, fixed, (*self.within, (node.name, attribute)))


def _ports(node: Node) -> Iterator[tuple[Tensor, Tensor]]:
    return ((Tensor(node.name, port), tensor) for port, tensor in enumerate(node.inputs))
