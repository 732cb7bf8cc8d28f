"""The values of a model's variables, as TensorFlow has them once it has loaded the model."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from tf2jax._api.inputs import shape_fits
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.checkpoint import Checkpoint
from tf2jax._formats.checkpoint.slices import box_shape
from tf2jax._formats.dtypes import dtype_name
from tf2jax._graph.ir import Variable
from tf2jax._sources.saved_model import set_up
from tf2jax._sources.saved_model.entries import Entry, sources
from tf2jax._sources.saved_model.meta_graph import listing
from tf2jax._sources.saved_model.session import Session
from tf2jax.errors import ModelFormatError


def read_variables(session: Session, variables: Collection[Variable]) -> dict[Variable, np.ndarray]:
    ctx = set_up.run(session, variables, set_up.plan(session, variables))
    values = {}
    for variable in variables:
        if (handle := ctx.scope[variable]) in ctx.state.written:
            values[variable] = set_up.in_dtype_of(variable, ctx.read(handle))
        elif handle.initial is not None:
            values[variable] = handle.initial
    if missing := [variable.key for variable in variables if variable not in values]:
        raise ModelFormatError(
            f"The checkpoint {session.model.files.checkpoint} has no value for the variables"
            f" {listing(missing)}."
        )
    for variable in variables:
        check_stored(session, variable, values[variable].shape, values[variable].dtype)
    return values


def check_stored(
    session: Session, variable: Variable, shape: tuple[int, ...], dtype: np.dtype
) -> None:
    if dtype != variable.dtype or not shape_fits(shape, variable.shape):
        raise ModelFormatError(
            f"The checkpoint {session.model.files.checkpoint} holds {variable.key!r} as"
            f" {dtype_name(dtype)}{list(shape)}, but the graph declares"
            f" {TensorSpec(variable.shape, variable.dtype)!r}. They do not belong together."
        )


def plain_entries(
    session: Session, checkpoint: Checkpoint, variables: Collection[Variable]
) -> dict[Variable, Entry]:
    """The entries of those variables that loading takes from the checkpoint as they are."""
    computed = set_up.written_by(set_up.plan(session, variables))
    entries = {}
    for variable, source in sources(session, checkpoint, set(variables) - computed).items():
        if isinstance(source, Entry):
            shape = box_shape(checkpoint.box(source.key, source.shape_and_slice))
            check_stored(session, variable, shape, checkpoint.spec(source.key)[1])
            entries[variable] = source
    return entries
