"""Where in a checkpoint a model's saver finds each value."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from tf2jax._formats.checkpoint import Checkpoint
from tf2jax._graph.ir import Tensor, Variable
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.table_makers import RESTORE_OPS
from tf2jax.errors import ModelFormatError


@dataclasses.dataclass(frozen=True)
class Entry:
    """A tensor of a checkpoint, or a slice of one."""

    key: str
    shape_and_slice: str = ""


@dataclasses.dataclass(frozen=True)
class Derived:
    """A value that the graph's saver computes from entries, as it does for cuDNN's weights."""

    value: Tensor
    entries: Mapping[Tensor, Entry]


def _restored_entry(session: Session, tensor: Tensor) -> Entry:
    texts = []
    for source in session.node(tensor.node).inputs[1:]:
        value = session.node(session.through_identities(source).node).attrs.get("value")
        if not isinstance(value, np.ndarray) or value.dtype != object or tensor.port >= value.size:
            raise ModelFormatError(f"The node {tensor.node!r} does not name what it restores.")
        texts.append(value.flat[tensor.port].decode(errors="replace"))
    return Entry(*texts)


def derived(session: Session, value: Tensor) -> Derived:
    graph = session.model.graph
    read = [Tensor.parse(text) for proto in graph.ancestors([value.node]) for text in proto.input]
    restored = [tensor for tensor in read if graph.op_of(tensor.node) in RESTORE_OPS]
    return Derived(value, {tensor: _restored_entry(session, tensor) for tensor in restored})


def sources(
    session: Session, checkpoint: Checkpoint, variables: Collection[Variable]
) -> dict[Variable, Entry | Derived]:
    """Where the checkpoint holds each of these variables that it holds."""
    model = session.model
    if model.objects:
        keys = model.objects.checkpoint_keys()
        return {variable: Entry(keys[variable]) for variable in variables if variable in keys}
    restore_op = Tensor.parse(model.meta.saver_def.restore_op_name).node
    if restore_op not in model.graph.protos:
        return {
            variable: Entry(variable.key) for variable in variables if variable.key in checkpoint
        }
    found: dict[Variable, Entry | Derived] = {}
    for proto in model.graph.ancestors([restore_op]):
        variable = session.written_by(proto)
        if variable is not None and variable in variables and len(proto.input) > 1:
            value = session.through_identities(Tensor.parse(proto.input[1]))
            is_direct = model.graph.op_of(value.node) in RESTORE_OPS
            found[variable] = (
                _restored_entry(session, value) if is_direct else derived(session, value)
            )
    return found
