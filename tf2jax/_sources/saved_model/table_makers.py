"""Which nodes of a stored model make which lookup table, and which tables are part of `params`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator

from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Node, Table
from tf2jax._sources.graph_def import table_ops
from tf2jax._sources.graph_def.decode import Body, source_of
from tf2jax._sources.graph_def.table_ops import MAKING_OPS
from tf2jax._sources.saved_model.meta_graph import MetaGraph
from tf2jax._sources.saved_model.objects import Objects

RESTORE_OPS = ("Restore", "RestoreSlice", "RestoreV2")
# A node, after the name of its function, which is "" for the graph itself.
Placed = tuple[str, Message]
_FORWARDING_SUFFIXES = ("Identity", "IdentityN", "Enter", "Exit", "Switch", "Merge")


class TableMakers:
    """A table outlives the call that makes it. Nodes with one shared name make the same one."""

    def __init__(self, model: MetaGraph, objects: Objects | None) -> None:
        self._model, self._objects = model, objects
        # For each table, one of the nodes that make it.
        self.makers: dict[Table, Message] = {}
        self._of_object: dict[int, Table] = {}

    def _key(self, function: str, maker: Message) -> Hashable:
        # tf.saved_model.load keeps these apart, because early versions gave all of them one name.
        is_apart = maker.op == "HashTableV2" and not table_ops.shares_node_name(maker)
        shared = None if is_apart and self._objects else table_ops.shared_as(maker)
        return shared or (function, maker.name)

    def _with_inner(self, function: str, protos: Iterable[Message]) -> Iterator[Placed]:
        protos = list(protos)
        yield from zip(itertools.repeat(function), protos)
        yield from self._model.library.nodes_below(protos)

    def _nodes_of(self, function: str) -> Iterator[Placed]:
        proto = self._model.library.protos.get(function)
        return self._with_inner(function, proto.node_def if proto else ())

    @functools.cached_property
    def _by_key(self) -> dict[Hashable, Table]:
        model, objects = self._model, self._objects
        found: dict[Hashable, Table] = {}
        taken: set[str] = set()

        def add(function: str, maker: Message, wish: str) -> Table:
            # Users checkpoint the params that are named after a table, so this must never change.
            if (key := self._key(function, maker)) not in found:
                names = (f"{wish}_{count}" if count else wish for count in itertools.count())
                name = next(name for name in names if name not in taken)
                taken.add(name)
                found[key] = Table(name, is_static=table_ops.is_static(maker))
                self.makers[found[key]] = maker
            return found[key]

        for index, creator in objects.methods("_create_resource").items() if objects else ():
            made = [(f, proto) for f, proto in self._nodes_of(creator) if proto.op in MAKING_OPS]
            if objects and len(made) == 1:
                self._of_object[index] = add(*made[0], objects.path(index))
        # The graph of a TF2 model only repeats what its objects say.
        bodies = {name: proto.node_def for name, proto in model.library.protos.items()}
        bodies[""] = () if objects else model.meta.graph_def.node
        for function, protos in sorted(bodies.items()):
            for proto in protos:
                if proto.op in MAKING_OPS and not proto.op.startswith("Anonymous"):
                    add(function, proto, proto.name)
        return found

    def _made(self, nodes: Iterable[Placed]) -> set[Table]:
        keys = (self._key(function, proto) for function, proto in nodes if proto.op in MAKING_OPS)
        return {self._by_key[key] for key in keys if key in self._by_key}

    def _in_function(self, objects: Objects, name: str) -> set[Table]:
        captured = map(self._of_object.get, objects.concrete(name).bound_inputs)
        return self._made(self._nodes_of(name)).union(filter(None, captured))

    def _changed_by_functions(self, objects: Objects) -> Iterator[Table]:
        for name in objects.concrete_functions.keys() - objects.loaders():
            ops = {proto.op for _, proto in self._nodes_of(name)}
            yield from (t for t in self._in_function(objects, name) if table_ops.can_change(t, ops))

    def _changed_by_graph(self) -> Iterator[Table]:
        graph = self._model.graph
        at_start = {proto.name for proto in graph.ancestors(self._model.init_ops())}
        writers = [
            proto
            for proto in self.nodes_with(table_ops.WRITING_OPS | table_ops.IMPORTING_OPS)
            if proto.name not in at_start
            and (proto.op in table_ops.WRITING_OPS or not self.restores(proto))
        ]
        return (table for table in self.given_to(writers) if not table.is_static)

    @functools.cached_property
    def _settled(self) -> dict[Hashable, Table]:
        """The tables, of which those that the model changes have their params."""
        found, objects = self._by_key, self._objects
        if not all(table.is_static for table in found.values()):
            for table in (
                self._changed_by_functions(objects) if objects else self._changed_by_graph()
            ):
                contents = table_ops.empty_contents(self.makers[table])
                table.variables = table_ops.table_variables(table.name, *contents)
        return found

    def all(self) -> list[Table]:
        return list(self._settled.values())

    def find(self, body: Body, node: Node) -> Table | None:
        if node.op not in MAKING_OPS:
            return None
        function = "" if body is self._model.graph else body.name
        return self._settled.get(self._key(function, body.protos[node.name]))

    def of_object(self, index: int) -> Table | None:
        return self._of_object.get(index) if self._settled else None

    def in_function(self, objects: Objects, name: str) -> set[Table]:
        """The tables that a saved function captures or makes."""
        return self._in_function(objects, name) if self._settled else set()

    def in_graph(self, protos: Iterable[Message]) -> set[Table]:
        """The tables that these nodes of the graph make, or the functions that they call."""
        return self._made(self._with_inner("", protos)) if self._by_key else set()

    def nodes_with(self, ops: frozenset[str]) -> list[Message]:
        """The nodes of the graph that are one of these ops, or that call one."""
        library = self._model.library

        @functools.cache
        def has_one(function: str) -> bool:
            return any(proto.op in ops for _, proto in self._nodes_of(function))

        protos = self._model.graph.protos.values()
        return [p for p in protos if p.op in ops or any(map(has_one, library.callees(p)))]

    def restores(self, proto: Message) -> bool:
        return any(source.op in RESTORE_OPS for source in self._model.graph.ancestors([proto.name]))

    def given_to(self, protos: Iterable[Message]) -> set[Table]:
        """The tables that these nodes of the graph may have a handle to."""
        graph, callees = self._model.graph, self._model.library.callees
        pending = list(protos)
        seen = {proto.name: proto for proto in pending}
        while pending:
            proto = pending.pop()
            takes_many = proto.op.endswith(("IdentityN", "Merge")) or callees(proto)
            for name in map(source_of, proto.input if takes_many else proto.input[:1]):
                source = graph.protos.get(name)
                if source is not None and name not in seen:
                    seen[name] = source
                    if source.op.endswith(_FORWARDING_SUFFIXES) or callees(source):
                        pending.append(source)
        return self.in_graph(seen.values())
