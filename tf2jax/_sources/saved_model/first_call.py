"""Static tables that are still empty once a model is set up."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Closure, Table, Variable
from tf2jax._ops.tables.text_files import READABLE
from tf2jax._passes.writes import writing_part
from tf2jax._sources.saved_model.budget import run_closure
from tf2jax._values.tables import keep_contents, table_handle
from tf2jax.errors import UnsupportedError


def _fill(closure: Closure, tables: Sequence[Table], readable: Collection[bytes]) -> None:
    part = writing_part(closure, tables)
    function = part.closure.function
    inputs = function.args[: len(function.args) - len(part.closure.captures)]
    read = {tensor for node in function.nodes for tensor in node.inputs}
    if not read.isdisjoint(inputs) or any(
        isinstance(x, Variable) or getattr(x, "variables", ()) for x in part.used
    ):
        name = next(table.name for table in tables if table in part.written)
        raise UnsupportedError(
            f"What the static table {name!r} holds depends on the function's inputs or params, and"
            " TensorFlow keeps that for all later calls. Fill the table outside of the function."
        )
    handles = {table: table_handle(table, table.contents or ()) for table in tables}
    ctx = Context(Interpreter(), scope={READABLE: readable})
    ctx.scope.update(handles.items())
    run_closure(ctx, part.closure, [None] * len(inputs))
    for table, handle in handles.items():
        keep_contents(ctx.state, handle, table)


def fill_on_first_call(closures: Sequence[Closure], readable: Collection[bytes]) -> None:
    """Fills those that a function fills for itself, and refuses any other."""
    for closure in closures:
        if empty := [table for table in closure.tables if table.is_unfilled]:
            _fill(closure, empty, readable)
    if empty := [table for closure in closures for table in closure.tables if table.is_unfilled]:
        raise UnsupportedError(
            f"Nothing in the model fills the table {empty[0].name!r}, so TensorFlow cannot search"
            " it either. A frozen graph must keep the node that initialises it, and a TF1"
            " SavedModel must run that node in its init op."
        )
