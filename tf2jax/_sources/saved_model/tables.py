"""The contents of a model's lookup tables, as TensorFlow has them once it has loaded the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from tf2jax._graph.ir import Table, Variable
from tf2jax._sources.graph_def.table_ops import IMPORTING_OPS
from tf2jax._sources.saved_model import set_up
from tf2jax._sources.saved_model.session import Session
from tf2jax._values.tables import keep_contents


def _stored_as(table: Table, planned: Sequence[set_up.Planned]) -> tuple[str, ...]:
    """The checkpoint's keys for a table, if loading ends with their values in it as they are."""
    for part, entries in reversed(planned):
        if table in part.written:
            function = part.closure.function
            keys = dict(zip(function.args, (entry.key for entry in entries), strict=False))
            last = function.nodes[-1]
            is_plain = last.op in IMPORTING_OPS and all(x in keys for x in last.inputs[1:])
            return tuple(keys[x] for x in last.inputs[1:]) if is_plain else ()
    return ()


def fill_tables(session: Session, tables: Iterable[Table]) -> None:
    wanted = [table for table in dict.fromkeys(tables) if table.contents is None]
    planned = set_up.plan(session, wanted)
    ctx = set_up.run(session, wanted, planned)
    for table in wanted:
        keep_contents(ctx.state, ctx.scope[table], table)
        if table.variables:
            table.stored_as = _stored_as(table, planned)


def table_params(tables: Iterable[Table]) -> dict[Variable, np.ndarray]:
    """The first values of the params that stand for tables which the model changes."""
    return {
        variable: value
        for table in tables
        for variable, value in zip(table.variables, table.contents or (), strict=False)
    }
