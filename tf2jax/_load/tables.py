"""The contents of a model's lookup tables, as TensorFlow has them once it has loaded the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax._graph.ir import Closure, Node, Table, Tensor, Variable
from tf2jax._graph.tables import FILLING_OPS, WRITING_OPS
from tf2jax._load import endpoints, weights
from tf2jax._load.objects import Objects
from tf2jax._load.session import Session
from tf2jax._ops.tables import rules
from tf2jax._ops.tables.text_files import READABLE
from tf2jax._runtime.captures import bind_capture
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.resources import Resource, State
from tf2jax._runtime.set_up import run_set_up
from tf2jax._runtime.support import check_supported
from tf2jax._runtime.tables import TableHandle
from tf2jax.errors import ModelFormatError, UnsupportedError


class _SetUp:
    """Runs the parts of a model that fill one table."""

    def __init__(self, session: Session, table: Table) -> None:
        model = session.model
        assets = {model.asset_path(index).item() for index in range(len(model.asset_files))}
        self.session, self.table = session, table
        self.ctx = Context(State(), scope={READABLE: assets}, node=Node(table.name, "table"))
        self.handle: Any = None

    def run(self, closure: Closure, args: Sequence[Any] = ()) -> list[Any]:
        check_supported(closure.function)
        fill_tables(self.session, (table for table in closure.tables if table is not self.table))
        variables = [capture for capture in closure.captures if isinstance(capture, Variable)]
        values = weights.read_variables(self.session, variables) | table_params(closure.tables)
        for variable, value in values.items():
            self.ctx.scope[variable] = Resource(
                variable.key, variable.dtype, variable.is_ref, initial=value
            )
        captures = [
            self.handle if capture is self.table else bind_capture(self.ctx, capture)
            for capture in closure.captures
        ]
        return run_set_up(self.ctx, closure.function, [*args, *captures])


def _fill_object(set_up: _SetUp, objects: Objects) -> bool:
    index = objects.table_index(set_up.table)
    (set_up.handle,) = set_up.run(objects.closure(objects.method(index, "_create_resource")))
    is_filled = not set_up.handle.is_static
    if is_filled:
        with set_up.session.model.checkpoint() as checkpoint:
            if keys := objects.table_keys(checkpoint, index):
                rules.fill(set_up.ctx, set_up.handle, *map(checkpoint.read, keys))
                set_up.table.stored_as = keys
    for name in objects.initializers(index):
        set_up.run(objects.closure(name))
        is_filled = True
    return is_filled


def _fill_node(set_up: _SetUp) -> bool:
    session, name = set_up.session, set_up.table.name
    graph = session.model.graph
    (set_up.handle,) = set_up.run(Closure(graph.cut([], [Tensor(name)])))
    at_start = {proto.name for proto in endpoints.ancestors(graph, session.init_ops())}
    restoring, filling = [], []
    for proto in session.users_of(set_up.table):
        sources = {source.op for source in endpoints.ancestors(graph, [proto.name])}
        if proto.op in FILLING_OPS and not sources.isdisjoint(weights.RESTORE_OPS):
            restoring.append(proto.name)
        elif proto.name in at_start and proto.op in (*FILLING_OPS, *WRITING_OPS):
            filling.append(proto.name)
        elif proto.op in FILLING_OPS and set_up.handle.is_static and not at_start:
            # A bare graph does not say what to run first; its users run the table's initializer.
            filling.append(proto.name)
    for target in restoring[:1] if session.model.files.checkpoint else ():
        entries = weights.derived(session, Tensor(target)).entries
        with session.model.checkpoint() as checkpoint:
            stored = [checkpoint.read(entry.key) for entry in entries.values()]
        set_up.run(session.closure(list(entries), [], [target]), stored)
        set_up.table.stored_as = tuple(sorted(entry.key for entry in entries.values()))
    if filling:
        set_up.run(session.closure([], [], filling))
    return bool(filling) or not set_up.handle.is_static


def fill_tables(session: Session, tables: Iterable[Table]) -> None:
    for table in tables:
        if table.contents is not None:
            continue
        set_up, objects = _SetUp(session, table), session.model.objects
        try:
            is_filled = _fill_object(set_up, objects) if objects else _fill_node(set_up)
        except RecursionError:
            raise ModelFormatError(f"The table {table.name!r} is filled from itself.") from None
        handle = set_up.handle
        if not (is_filled and isinstance(handle, TableHandle)):
            raise UnsupportedError(
                f"Nothing in {session.model.files.path} fills the table {table.name!r}. A frozen"
                " graph must keep the node that initialises it."
            )
        table.reserved, table.is_static = handle.reserved, handle.is_static
        table.contents = (set_up.ctx.read(handle.keys), set_up.ctx.read(handle.values))


def table_params(tables: Iterable[Table]) -> dict[Variable, np.ndarray]:
    """The first values of the params that stand for tables which the model changes."""
    return {
        variable: value
        for table in tables
        for variable, value in zip(table.variables, table.contents or (), strict=False)
    }
