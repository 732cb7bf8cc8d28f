"""Running as much of a model's set-up as decides the values of some tables and variables."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._formats.checkpoint import Checkpoint
from tf2jax._formats.dtypes import dtype_name
from tf2jax._graph.ir import Table, Variable
from tf2jax._ops.tables.text_files import READABLE
from tf2jax._passes.writes import Part, writing_part
from tf2jax._sources.graph_def.table_ops import empty_contents
from tf2jax._sources.saved_model.budget import run_closure
from tf2jax._sources.saved_model.entries import Derived, Entry, sources
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.steps import never_restored, steps_of
from tf2jax._values.precision import kind_of
from tf2jax._values.resources import Resource
from tf2jax._values.tables import table_handle
from tf2jax._values.tensors import known
from tf2jax.errors import ModelFormatError


class Planned(NamedTuple):
    part: Part
    entries: Sequence[Entry]


def plan(session: Session, wanted: Collection[Hashable]) -> list[Planned]:
    """The parts of the steps that write to `wanted`, or to what a later part reads."""
    needed, found = set(wanted), []
    for step in reversed(steps_of(session) if wanted else ()):
        if not needed.isdisjoint(step.reaches):
            part = writing_part(step.closure(), needed)
            if part.written and (entries := step.entries()) is not None:
                needed |= part.used
                found.append(Planned(part, entries))
    return found[::-1]


def written_by(planned: Sequence[Planned]) -> set[Hashable]:
    return {resource for part, _ in planned for resource in part.written}


def asset_paths(session: Session) -> set[bytes]:
    model = session.model
    return {model.asset_path(index).item() for index in range(len(model.asset_files))}


def in_dtype_of(variable: Variable, value: Any) -> np.ndarray:
    elements = known(value)
    if elements is None or kind_of(elements.dtype) != kind_of(variable.dtype):
        raise ModelFormatError(
            f"The model gives the variable {variable.key!r} a value that is no tensor of"
            f" {dtype_name(variable.dtype)}."
        )
    return np.asarray(elements, variable.dtype)


def _read(checkpoint: Checkpoint, entry: Entry) -> np.ndarray:
    return checkpoint.read(entry.key, entry.shape_and_slice)


def _restored(
    session: Session, checkpoint: Checkpoint, variable: Variable, source: Entry | Derived
) -> np.ndarray:
    if isinstance(source, Entry):
        return _read(checkpoint, source)
    stored = [_read(checkpoint, entry) for entry in source.entries.values()]
    closure = session.closure(list(source.entries), [source.value])
    (value,) = run_closure(Context(Interpreter()), closure, stored)
    return in_dtype_of(variable, value)


def run(session: Session, wanted: Collection[Hashable], planned: Sequence[Planned]) -> Context:
    """A context that has the handle of each table and variable in its scope."""
    model, used = session.model, {*wanted, *(x for part, _ in planned for x in part.used)}
    variables = {x for x in used if isinstance(x, Variable)}
    values: dict[Variable, np.ndarray] = {}
    if variables and (variables := variables - never_restored(session)):
        with model.checkpoint() as checkpoint:
            for variable, source in sources(session, checkpoint, variables).items():
                values[variable] = _restored(session, checkpoint, variable, source)
    has_tables = any(isinstance(x, Table) for x in used)
    ctx = Context(Interpreter(), scope={READABLE: asset_paths(session) if has_tables else ()})
    for x in used:
        if isinstance(x, Variable):
            ctx.scope[x] = Resource(x.key, x.dtype, x.is_ref, initial=values.get(x))
        elif isinstance(x, Table):
            ctx.scope[x] = table_handle(x, empty_contents(model.tables.makers[x]))
    for part, entries in planned:
        stored = []
        if entries:
            with model.checkpoint() as checkpoint:
                stored = [_read(checkpoint, entry) for entry in entries]
        run_closure(ctx, part.closure, stored)
    return ctx
