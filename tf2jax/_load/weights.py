"""The values of a model's variables, as TensorFlow has them once it has loaded the model."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api.inputs import shape_fits
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.checkpoint import Checkpoint
from tf2jax._formats.checkpoint.slices import box_shape
from tf2jax._formats.dtypes import dtype_name
from tf2jax._graph.ir import Closure, Tensor, Variable
from tf2jax._load import endpoints
from tf2jax._load.model import listing
from tf2jax._load.session import Session
from tf2jax._runtime.captures import bind_capture
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.precision import kind_of
from tf2jax._runtime.resources import Resource, State
from tf2jax._runtime.set_up import run_set_up
from tf2jax._runtime.support import check_supported
from tf2jax._runtime.values import known
from tf2jax.errors import MissingInputError, ModelFormatError

RESTORE_OPS = ("Restore", "RestoreSlice", "RestoreV2")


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
    read = [
        Tensor.parse(text)
        for proto in endpoints.ancestors(graph, [value.node])
        for text in proto.input
    ]
    restored = [tensor for tensor in read if graph.op_of(tensor.node) in RESTORE_OPS]
    return Derived(value, {tensor: _restored_entry(session, tensor) for tensor in restored})


def sources(
    session: Session, checkpoint: Checkpoint, variables: Collection[Variable]
) -> dict[Variable, Entry | Derived]:
    """Where the checkpoint holds each of these variables that it holds."""
    model = session.model
    if model.objects:
        keys = model.objects.checkpoint_keys(checkpoint.object_graph())
        return {variable: Entry(keys[variable]) for variable in variables if variable in keys}
    restore_op = Tensor.parse(model.meta.saver_def.restore_op_name).node
    if restore_op not in model.graph.protos:
        return {
            variable: Entry(variable.key) for variable in variables if variable.key in checkpoint
        }
    found: dict[Variable, Entry | Derived] = {}
    for proto in endpoints.ancestors(model.graph, [restore_op]):
        variable = session.written_by(proto)
        if variable is not None and variable in variables and len(proto.input) > 1:
            value = session.through_identities(Tensor.parse(proto.input[1]))
            is_direct = model.graph.op_of(value.node) in RESTORE_OPS
            found[variable] = (
                _restored_entry(session, value) if is_direct else derived(session, value)
            )
    return found


def _in_dtype_of(variable: Variable, value: Any) -> np.ndarray:
    elements = known(value)
    if elements is None or kind_of(elements.dtype) != kind_of(variable.dtype):
        raise ModelFormatError(
            f"The model gives the variable {variable.key!r} a value that is no tensor of"
            f" {dtype_name(variable.dtype)}."
        )
    return np.asarray(elements, variable.dtype)


def _run(
    closure: Closure, args: Sequence[Any], values: dict[Variable, np.ndarray], rng: Any = None
) -> list[Any]:
    """Run a part of the model's set-up; what it writes goes into `values`."""
    check_supported(closure.function)
    handles = {
        v: Resource(v.key, v.dtype, v.is_ref, initial=values.get(v)) for v in closure.variables
    }
    ctx = Context(State(), rng, scope=dict(handles.items()))
    captures = [bind_capture(ctx, capture) for capture in closure.captures]
    results = run_set_up(ctx, closure.function, [*args, *captures])
    for variable, handle in handles.items():
        if handle in ctx.state.written:
            values[variable] = _in_dtype_of(variable, ctx.read(handle))
    return results


def _read(
    session: Session, checkpoint: Checkpoint, variable: Variable, source: Entry | Derived
) -> np.ndarray:
    if isinstance(source, Entry):
        return checkpoint.read(source.key, source.shape_and_slice)
    stored = [
        checkpoint.read(entry.key, entry.shape_and_slice) for entry in source.entries.values()
    ]
    (value,) = _run(session.closure(list(source.entries), [source.value]), stored, {})
    return _in_dtype_of(variable, value)


def _local_initializers(session: Session) -> dict[Any, str]:
    """Savers leave out local variables, such as a metric's totals, which start afresh."""
    return {
        session.captures.get(Tensor.parse(entry.variable_name)): Tensor.parse(
            entry.initializer_name
        ).node
        for entry in session.variable_defs("local_variables")
        if isinstance(session.captures.get(Tensor.parse(entry.variable_name)), Variable)
    }


def set_up_of(session: Session, variables: Collection[Variable]) -> Closure | None:
    """What TensorFlow runs after restoring, as far as it changes these variables."""
    if session.model.objects:
        return None
    init = endpoints.ancestors(session.model.graph, session.init_ops())
    writers = {proto.name: variable for proto in init if (variable := session.written_by(proto))}
    written, wanted = set(writers.values()), set(variables)
    writers |= {name: v for v, name in _local_initializers(session).items() if v not in written}
    targets = [name for name, variable in writers.items() if variable in wanted]
    return session.closure([], [], targets) if targets else None


def read_variables(session: Session, variables: Collection[Variable]) -> dict[Variable, np.ndarray]:
    wanted = set(variables)
    set_up = set_up_of(session, wanted) if wanted else None
    stored = wanted | set(set_up.variables if set_up else ())
    if not session.model.objects:
        stored -= _local_initializers(session).keys()
    values: dict[Variable, np.ndarray] = {}
    if stored:
        with session.model.checkpoint() as checkpoint:
            for variable, source in sources(session, checkpoint, stored).items():
                values[variable] = _read(session, checkpoint, variable, source)
    if set_up:
        try:
            _run(set_up, [], values)
        except MissingInputError:
            warnings.warn(
                f"The init op of {session.model.files.path.name} overwrites variables with random"
                " values each time that it is loaded, so they differ from TensorFlow's.",
                stacklevel=4,
            )
            _run(set_up, [], values, jax.random.key(0))
    if missing := [variable.key for variable in variables if variable not in values]:
        raise ModelFormatError(
            f"The checkpoint {session.model.files.checkpoint} has no value for the variables"
            f" {listing(missing)}."
        )
    for variable in variables:
        check_stored(session, variable, values[variable].shape, values[variable].dtype)
    return {variable: values[variable] for variable in variables}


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
    set_up = set_up_of(session, variables)
    targets = (node.name for node in set_up.function.nodes) if set_up else ()
    protos = session.model.graph.protos
    computed = {session.written_by(protos[name]) for name in targets if name in protos}
    if not session.model.objects:
        computed.update(_local_initializers(session))
    entries = {}
    for variable, source in sources(session, checkpoint, set(variables) - computed).items():
        if isinstance(source, Entry):
            shape = box_shape(checkpoint.box(source.key, source.shape_and_slice))
            check_stored(session, variable, shape, checkpoint.spec(source.key)[1])
            entries[variable] = source
    return entries
