"""Decoding GraphDefs and FunctionDefs into functions, reading only the nodes that are needed."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tf2jax._formats import op_defs
from tf2jax._formats.budgets import Budget
from tf2jax._formats.dtypes import RESOURCE
from tf2jax._formats.protos import Message
from tf2jax._graph import size_limits
from tf2jax._graph.ir import (
    INTERNAL_PREFIX,
    Function,
    Node,
    OpReference,
    Place,
    Table,
    Tensor,
    Variable,
)
from tf2jax._graph.locate import locate
from tf2jax._graph.order import in_running_order, reachable
from tf2jax._graph.stack import stack_guard
from tf2jax._passes.v1_control_flow import functionalize
from tf2jax._sources.graph_def import implementations, nodes
from tf2jax._sources.graph_def.custom_gradients import with_stored_gradients
from tf2jax._sources.graph_def.definitions import Definition, read_definition
from tf2jax._sources.graph_def.undecoded import FindGradient
from tf2jax.errors import LimitError, ModelFormatError, Tf2JaxError, UnsupportedError

# Nearly all models nest their functions less deeply than this.
_DEEP = 24
# From a node to the table or variable that it makes or finds by name, if that outlives a call.
FindResource = Callable[["Body", Node], Table | Variable | None]


class Library:
    """A model's functions, each decoded when it is first needed."""

    def __init__(
        self,
        proto: Message,
        custom_ops: Callable[[str], Message | None] = lambda name: None,
        find_gradient: FindGradient | None = None,
        find_resource: FindResource = lambda body, node: None,
    ) -> None:
        """`find_gradient` is None where custom gradients are to be ignored."""
        self.protos = {function.signature.name: function for function in proto.function}
        self.find_gradient, self.find_resource = find_gradient, find_resource
        self.for_cpu = implementations.cpu_implementations(self.protos)
        self.is_compiled = False
        self.gradient_of = {entry.function_name: entry.gradient_func for entry in proto.gradient}
        self.expansion = Budget("max_expanded_bytes")
        self._custom_ops = custom_ops
        self._definitions: dict[str, Definition | None] = {}
        self._decoded: dict[str, Function] = {}
        self._in_progress: list[str] = []

    @functools.cached_property
    def compiled(self) -> Library:
        """The same functions, as they are inside of one that XLA compiles."""
        ops = (node.op for function in self.protos.values() for node in function.node_def)
        twin = copy.copy(self)
        twin.is_compiled = True
        if self.for_cpu or "DeviceIndex" in ops:
            twin._decoded = {}
        return twin

    def definition(self, op: str) -> Definition | None:
        if op not in self._definitions:
            if op.startswith(INTERNAL_PREFIX):
                raise ModelFormatError(f"No model can have the op {op!r}.")
            own = self.protos[op].signature if op in self.protos else None
            proto = own or op_defs.op_def(op) or self._custom_ops(op)
            self._definitions[op] = proto and read_definition(proto)
        return self._definitions[op]

    def callees(self, proto: Message) -> tuple[str, ...]:
        """The functions that a node may call."""
        names = [name for name in names_in(proto) if name in self.protos]
        return (*names, *(self.for_cpu[name] for name in names if name in self.for_cpu))

    def nodes_below(self, protos: Iterable[Message]) -> Iterator[tuple[str, Message]]:
        """Once, each node of the functions that these nodes lead to, with its function's name."""
        seen, pending = set(), list(protos)
        while pending:
            for name in self.callees(pending.pop()):
                if name not in seen:
                    seen.add(name)
                    pending += self.protos[name].node_def
                    yield from ((name, node) for node in self.protos[name].node_def)

    def find(self, name: str) -> Function | OpReference:
        if name in self.protos:
            return self.function(name)
        if name and op_defs.op_def(name) is None:
            raise ModelFormatError(f"The function {name!r} is missing from the model.")
        return OpReference(name)

    def function(self, name: str) -> Function:
        if name in self._decoded:
            return self._decoded[name]
        if name not in self.protos:
            raise ModelFormatError(f"The function {name!r} is missing from the model.")
        if name in self._in_progress:
            chain = " -> ".join([*self._in_progress[self._in_progress.index(name) :][:10], name])
            raise UnsupportedError(f"Recursive functions are not supported: {chain}.")
        self._in_progress.append(name)
        try:
            size_limits.check_nesting(name, len(self._in_progress) - 1)
            if len(self._in_progress) == _DEEP:
                self._decode_from_below(name)
            with stack_guard():
                self._decoded[name] = self._decode(self.protos[name])
        finally:
            self._in_progress.pop()
        return self._decoded[name]

    def _decode_from_below(self, name: str) -> None:
        """Decode callees before their callers, so that a deep nest needs no deep stack."""
        pending, seen = [name], set(self._in_progress)
        try:
            while pending[-1:] != [name] or not seen.issuperset(self._called_by(name)):
                if inner := next((f for f in self._called_by(pending[-1]) if f not in seen), None):
                    seen.add(inner)
                    pending.append(inner)
                    size_limits.check_nesting(inner, len(pending) - 1)
                else:
                    self.function(pending.pop())
        except LimitError:
            raise
        except Tf2JaxError:
            pass  # If the node that calls it is needed, this is raised again with its place.

    def _called_by(self, name: str) -> list[str]:
        return [callee for node in self.protos[name].node_def for callee in self.callees(node)]

    def _decode(self, proto: Message) -> Function:
        signature = proto.signature
        args = [Tensor(arg.name) for arg in signature.input_arg]
        is_entered = implementations.is_compiled(proto) and not self.is_compiled
        library = self.compiled if is_entered else self
        body = Body(library, signature.name, proto.node_def, (arg.node for arg in args))
        if missing := [arg.name for arg in signature.output_arg if arg.name not in proto.ret]:
            raise ModelFormatError(f"The function {signature.name!r} lacks result {missing[0]!r}.")
        results = [body.tensor(proto.ret[arg.name]) for arg in signature.output_arg]
        targets = sorted(proto.control_ret.values()) or [
            node.name for node in proto.node_def if self._has_effect(node)
        ]
        return body.cut(args, results, targets)

    def _has_effect(self, node: Message) -> bool:
        """Whether TF runs this node in a function that lists no control outputs."""
        definition = self.definition(node.op)
        if definition is None or not definition.is_stateful:
            return False
        return not definition.outputs or any(attr.type == "func" for attr in definition.attrs)


class Body:
    """The undecoded nodes of a GraphDef or a FunctionDef."""

    def __init__(
        self, library: Library, name: str, protos: Sequence[Message], arg_names: Iterable[str] = ()
    ) -> None:
        size_limits.NodeCount(name).add(len(protos))
        self.library = library
        self.name = name
        self.arg_names = frozenset(arg_names)
        self.protos: dict[str, Message] = {}
        for proto in protos:
            if self.protos.setdefault(proto.name, proto) is not proto:
                raise ModelFormatError(f"{name!r} has two nodes named {proto.name!r}.")

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.protos)}

    def tensor(self, name: str) -> Tensor:
        """Resolve `node:port`, or a function's `node:output:index`."""
        tensor = Tensor.parse(name)
        node, colon, output = tensor.node.rpartition(":")
        if not colon or node not in self.protos:
            return tensor
        proto = self.protos[node]
        definition = self.library.definition(proto.op)
        if definition is None:
            return Tensor(node, self._port_without_definition(proto, output, tensor.port))
        if len(definition.outputs) == 1:
            return Tensor(node, tensor.port)
        return Tensor(node, nodes.output_offset(proto, definition, output) + tensor.port)

    @functools.cached_property
    def _outputs_read(self) -> dict[str, set[str]]:
        """For each node of a function, the names of those of its outputs that are read."""
        texts = [text for node in self.protos.values() for text in node.input]
        if function := self.library.protos.get(self.name):
            texts += function.ret.values()
        read = defaultdict(set)
        for text in texts:
            node, _, output = Tensor.parse(text).node.rpartition(":")
            read[node].add(output)
        return read

    def _port_without_definition(self, proto: Message, output: str, index: int) -> int:
        if len(self._outputs_read[proto.name]) > 1:
            raise UnsupportedError(
                f"The model has no definition of the op {proto.op}, so the order of its"
                f" outputs, such as {output!r}, is unknown."
            )
        return index

    def has(self, tensor: Tensor) -> bool:
        return tensor.node in self.protos or tensor.node in self.arg_names

    def op_of(self, name: str) -> str | None:
        return self.protos[name].op if name in self.protos else None

    def output_dtypes(self, name: str) -> tuple[np.dtype, ...] | None:
        """The dtypes of a node's outputs, unless its op has no definition."""
        proto = self.protos[name]
        definition = self.library.definition(proto.op)
        return definition and nodes.declared_dtypes(proto, definition, definition.outputs)

    def dtype_as_read(self, tensor: Tensor) -> np.dtype | None:
        """A tensor's dtype according to some node that reads it."""
        for proto in self.protos.values():
            inputs = list(map(Tensor.parse, proto.input))
            if tensor in inputs and (definition := self.library.definition(proto.op)):
                dtypes = nodes.declared_dtypes(proto, definition, definition.inputs)
                return dict(zip(inputs, dtypes, strict=False)).get(tensor)
        return None

    def ancestors(self, roots: Iterable[str], fed: Collection[Tensor] = ()) -> list[Message]:
        """The nodes that `roots` need, themselves included, in the graph's order."""
        seen, pending = set(), list(roots)
        while pending:
            name = pending.pop()
            if name not in seen and name in self.protos:
                seen.add(name)
                texts = self.protos[name].input
                pending += [source_of(text) for text in texts if Tensor.parse(text) not in fed]
        return [self.protos[name] for name in sorted(seen, key=self.positions.__getitem__)]

    def node(self, name: str) -> Node:
        if name not in self.protos:
            raise ModelFormatError(f"{self.name!r} refers to the missing node {name!r}.")
        proto, library = self.protos[name], self.library
        try:
            texts = proto.input[:]
            inputs = [self.tensor(text) for text in texts if not text.startswith("^")]
            controls = [text[1:] for text in texts if text.startswith("^")]
            definition = library.definition(proto.op)
            node = nodes.decode_node(proto, definition, inputs, controls, library)
            if proto.op in library.protos:
                attrs = {"f": library.function(proto.op)}
                node = node.replace(op="PartitionedCall", attrs=attrs, groups=(len(inputs),))
            if proto.op == "SymbolicGradient" and (
                stored := library.gradient_of.get(node.attrs["f"].name)
            ):
                return node.replace(op="PartitionedCall", attrs={"f": library.function(stored)})
            return _bound(implementations.selected(node, self), self)
        except Tf2JaxError as error:
            locate(error, Place(name, proto.op, self.name))
            raise

    def cut(
        self, feeds: Sequence[Tensor], results: Sequence[Tensor], targets: Sequence[str] = ()
    ) -> Function:
        """The function from `feeds` to `results` that also runs the nodes in `targets`."""
        # A fed tensor gets a name that no node can have, because its node may still have to run.
        args = {feed: Tensor(str(feed)) for feed in feeds}
        arg_names = {arg.node for arg in args.values()}
        never_run = {feed.node for feed in feeds if self._is_source(feed.node)}
        decoded: dict[str, Node] = {}
        count = size_limits.NodeCount(self.name)

        def rename(tensor: Tensor) -> Tensor:
            return args.get(tensor, tensor)

        def find(name: str) -> Node | None:
            if name in arg_names:
                return None
            if name not in decoded:
                for node in with_stored_gradients(self.node(name), self):
                    count.add(node.size)
                    if node.controls or not args.keys().isdisjoint(node.inputs):
                        node = node.rewired(
                            rename, (c for c in node.controls if c not in never_run)
                        )
                    decoded[node.name] = node
            return decoded[name]

        outputs = [rename(tensor) for tensor in results]
        needed = reachable([*(tensor.node for tensor in outputs), *targets], find)
        _check_ports(self.name, needed, outputs)
        listed = sorted(
            needed.values(), key=lambda node: self.positions.get(node.name.partition(":")[0], -1)
        )
        listed, outputs = functionalize(self.name, listed, outputs)
        ordered = tuple(in_running_order(listed, repr(self.name)))
        function = Function(self.name, tuple(map(rename, feeds)), ordered, tuple(outputs))
        return size_limits.checked(function)

    def _is_source(self, name: str) -> bool:
        proto = self.protos.get(name)
        return proto is None or proto.op.startswith(("Placeholder", "Variable", "VarHandleOp"))


def names_in(proto: Message) -> list[str]:
    """The names by which a node may call functions."""
    return [proto.op, *(f.name for x in proto.attr.values() for f in (x.func, *x.list.func))]


def source_of(text: str) -> str:
    """The node that a GraphDef's input names."""
    return Tensor.parse(text.removeprefix("^")).node


def _bound(node: Node, body: Body) -> Node:
    if (resource := body.library.find_resource(body, node)) is None:
        return node
    if isinstance(resource, Variable):
        return node.replace(attrs={**node.attrs, "variable": resource})
    # The oldest tables have a string for a handle.
    return node.replace(attrs={**node.attrs, "table": resource}, dtypes=(RESOURCE,))


def _check_ports(where: str, needed: Mapping[str, Node], results: Sequence[Tensor]) -> None:
    for tensor in [*results, *(tensor for node in needed.values() for tensor in node.inputs)]:
        node = needed.get(tensor.node)
        if node is not None and node.dtypes is not None and tensor.port >= len(node.dtypes):
            raise ModelFormatError(f"{where!r} reads '{tensor}', which {node} does not have.")
