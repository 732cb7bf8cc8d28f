"""All that TensorFlow's loaders run to set up a model, beyond restoring plain variables.

A TF2 model creates its resources, restores the objects that have savers of their own, and runs each
resource's `_initialize`. A TF1 model runs its saver's restore op, and then its init op.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Closure, Function, Node, Table, Tensor, Variable
from tf2jax._graph.order import build_function
from tf2jax._passes.inline import inline_calls, without_identities
from tf2jax._sources.graph_def import table_ops
from tf2jax._sources.saved_model.budget import run_set_up
from tf2jax._sources.saved_model.entries import Entry, derived
from tf2jax._sources.saved_model.objects import Objects
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.structures import decode_structure
from tf2jax.errors import ModelFormatError


@dataclasses.dataclass(frozen=True)
class Step:
    """It is decoded only if it can reach a table or a variable that is needed."""

    reaches: Collection[Hashable]
    closure: Callable[[], Closure]
    # The tensors of the checkpoint that are its arguments, or None if it has nothing to restore.
    entries: Callable[[], Sequence[Entry] | None] = tuple


def _saved_function(session: Session, objects: Objects, name: str) -> Step:
    reaches = objects.variables_of(name) | session.model.tables.in_function(objects, name)
    return Step(reaches, functools.partial(objects.closure, name))


def _saved_entries(objects: Objects, index: int, name: str, saver: str) -> list[Entry] | None:
    """What an object's saver writes under `name`, in the order in which it is restored."""
    if not (keys := objects.attribute_keys.get(index)):
        return None
    prefix = "".join(next(iter(keys.values())).partition(".ATTRIBUTES/")[:2])
    if isinstance(saved := decode_structure(objects.concrete(saver).output_signature), dict):
        return [Entry(prefix + key) for key in sorted(saved)]
    stem = keys.get(name, prefix + name)
    # An older kind of saver takes the stem, and gives a name, a slice and a value for each tensor.
    function = inline_calls(objects.closure(saver).function)
    nodes, results = without_identities(function)
    texts = [tensor for position, tensor in enumerate(results) if position % 3 < 2]
    naming = build_function(saver, function.args[:1], nodes, texts)
    found = run_set_up(Context(Interpreter()), naming, [np.array(stem.encode(), object)])
    if len(results) % 3 or not all(isinstance(x, np.ndarray) and x.dtype == object for x in found):
        raise ModelFormatError(f"The function {saver!r} does not name what it saves.")
    words = [b"".join(text.flat).decode(errors="replace") for text in found]
    return list(map(Entry, words[::2], words[1::2]))


def _old_table(objects: Objects, index: int, table: Table) -> Step:
    """Before TensorFlow 2.3, only the graph's saver restored a mutable table."""
    keys, values, handle = map(Tensor, ("keys", "values", "table"))
    node = Node("restore", "LookupTableImportV2", (handle, keys, values), (), {}, (None,) * 3, ())
    function = Function(table.name, (keys, values, handle), (node,), ())

    def entries() -> list[Entry] | None:
        stem = next(iter(objects.attribute_keys.get(index, {}).values()), "").removesuffix("-keys")
        return [Entry(f"{stem}-keys"), Entry(f"{stem}-values")] if stem else None

    return Step({table}, lambda: Closure(function, (table,)), entries)


def _of_objects(session: Session, objects: Objects) -> Iterator[Step]:
    creators, savers = objects.methods("_create_resource"), objects.savers()
    for name in creators.values():
        yield _saved_function(session, objects, name)
    for (index, name), (save, restore) in savers.items():
        if save and restore:
            entries = functools.partial(_saved_entries, objects, index, name, save)
            yield dataclasses.replace(_saved_function(session, objects, restore), entries=entries)
    for index in creators.keys() - {index for index, _ in savers}:
        if (table := session.model.tables.of_object(index)) and not table.is_static:
            yield _old_table(objects, index, table)
    for name in objects.methods("_initialize").values():
        yield _saved_function(session, objects, name)


def _nodes(session: Session, targets: Sequence[str], fed: dict[Tensor, Entry]) -> Step:
    protos = session.model.graph.ancestors(targets, fed)
    captured = (session.captures.get(Tensor(proto.name)) for proto in protos)
    reaches = {x for x in captured if isinstance(x, Variable)} | session.model.tables.in_graph(
        protos
    )
    return Step(reaches, lambda: session.closure(list(fed), [], targets), lambda: [*fed.values()])


def _saver_nodes(session: Session) -> list[Message] | None:
    graph = session.model.graph
    name = Tensor.parse(session.model.meta.saver_def.restore_op_name).node
    return graph.ancestors([name]) if name in graph.protos else None


def _restoring(session: Session) -> Iterator[Step]:
    model, saver = session.model, _saver_nodes(session)
    for proto in saver or model.graph.protos.values():
        may_restore = proto.op in table_ops.FILLING_OPS or (saver and model.library.callees(proto))
        if may_restore and (fed := dict(derived(session, Tensor(proto.name)).entries)):
            yield _nodes(session, [proto.name], fed)


def _table_initializers(session: Session) -> list[str]:
    """Those that the model lists. A bare graph lists none, but its users fill its static tables."""
    model = session.model
    listed = model.collection("table_initializer", "node_list")
    found = (
        model.tables.nodes_with(table_ops.FILLING_OPS) if model.tables.all() and not listed else ()
    )
    return [Tensor.parse(name).node for name in listed] + [
        proto.name
        for proto in found
        if all(table.is_static for table in model.tables.given_to([proto]))
        and not model.tables.restores(proto)
    ]


def _local_variables(session: Session) -> dict[Variable, str]:
    """Each one's initializer. A metric's totals are such variables, which start afresh."""
    return {
        variable: Tensor.parse(entry.initializer_name).node
        for entry in session.variable_defs("local_variables")
        if isinstance(variable := session.captures.get(Tensor.parse(entry.variable_name)), Variable)
    }


def never_restored(session: Session) -> set[Variable]:
    """Savers leave out local variables, unless they are told otherwise."""
    local = set() if session.model.objects else set(_local_variables(session))
    return local and local - set(map(session.written_by, _saver_nodes(session) or ()))


def _of_graph(session: Session) -> Iterator[Step]:
    model, init = session.model, session.init_ops
    if model.files.checkpoint:
        yield from _restoring(session)
    local = _local_variables(session)
    if init and local:
        unset = never_restored(session) - set(map(session.written_by, model.graph.ancestors(init)))
        local = {variable: name for variable, name in local.items() if variable in unset}
    targets = [name for name in local.values() if name in model.graph.protos]
    yield _nodes(session, [*targets, *(init or _table_initializers(session))], {})


def steps_of(session: Session) -> list[Step]:
    objects = session.model.objects
    return list(_of_objects(session, objects) if objects else _of_graph(session))
