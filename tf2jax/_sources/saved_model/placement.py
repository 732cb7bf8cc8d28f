"""Putting a loaded model's params on their devices.

A process keeps only its own slices. A checksum covers a whole tensor, so the processes share out
the tensors, and each streams its share to verify it.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from tf2jax._api.params import initial_value, loses_digits
from tf2jax._api.program import Program
from tf2jax._formats.checkpoint import Checkpoint, slices
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Variable
from tf2jax._passes.handles import generator_states
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.weights import Entry, plain_entries, read_variables
from tf2jax._values.precision import is_narrowed
from tf2jax._values.tables import frozen
from tf2jax.errors import InputError, InputTypeError

Shape = tuple[int, ...]
Placement = Sharding | Callable[[str, Shape], Sharding | None] | None


def _sharding_of(placement: Placement, key: str, shape: Shape) -> Sharding | None:
    sharding = placement(key, shape) if callable(placement) else placement
    if sharding is None:
        return None
    if not isinstance(sharding, Sharding):
        raise InputTypeError(
            "sharding= takes a jax.sharding.Sharding, or a function from a param's name and shape"
            f" to one. For {key!r} it gave {sharding!r}."
        )
    try:
        sharding.shard_shape(shape)
    except (ValueError, IndexError, AssertionError):
        raise InputError(
            f"The param {key!r} has the shape {shape}, which {sharding} does not divide. Pass a"
            " function as sharding= to choose one for each param."
        ) from None
    return sharding


def _placed(key: str, value: np.ndarray, placement: Placement) -> Any:
    if value.dtype == STRING:
        return value
    if (sharding := _sharding_of(placement, key, value.shape)) is None:
        return jax.device_put(value)
    return jax.make_array_from_callback(value.shape, sharding, lambda index: value[index])


def _read_shards(
    checkpoint: Checkpoint, variable: Variable, entry: Entry, placement: Placement
) -> jax.Array:
    box = checkpoint.box(entry.key, entry.shape_and_slice)
    shape = slices.box_shape(box)
    sharding = _sharding_of(placement, variable.key, shape)
    if sharding is None:
        return jax.device_put(initial_value(variable, checkpoint.read_box(entry.key, box), False))
    # A checksum covers a whole tensor, so the processes share out the work of verifying them.
    devices: set[Any] = sharding.device_set
    processes = sorted({device.process_index for device in devices})
    verifier = processes[zlib.crc32(variable.key.encode()) % len(processes)]
    parts: dict[slices.Box, np.ndarray] = {}
    if verifier == jax.process_index():
        checkpoint.verify(entry.key, box)

    def read(index: Any) -> np.ndarray:
        if (part := slices.within(box, index)) not in parts:
            value = checkpoint.read_box(entry.key, part, verify=False)
            parts[part] = initial_value(variable, value, False)
        return parts[part]

    return jax.make_array_from_callback(shape, sharding, read)


def load_params(
    session: Session | None,
    program: Program,
    constants: Mapping[Variable, np.ndarray],
    placement: Placement,
) -> dict[str, Any]:
    states = {state for trace in program.traces for state in generator_states(trace.closure)}
    stored = [variable for variable in program.variables if variable not in constants]
    params: dict[Variable, Any] = {}
    with jax.core.eval_context():
        if placement is not None and stored and session and session.model.files.checkpoint:
            # A float64 variable is read whole, since the function keeps its last digits.
            whole = {v for v in stored if v.dtype.kind in "fc" and is_narrowed(v.dtype)}
            plain = [v for v in stored if v not in states | whole and v.dtype != STRING]
            with session.model.checkpoint() as checkpoint:
                for variable, entry in plain_entries(session, checkpoint, plain).items():
                    params[variable] = _read_shards(checkpoint, variable, entry, placement)
        values = read_variables(session, [v for v in stored if v not in params]) if session else {}
        # A caller may donate a param, so it cannot share a constant's read-only memory.
        values |= {variable: value.copy() for variable, value in constants.items()}
        while values:
            variable, value = values.popitem()
            if loses_digits(value):
                program.originals[variable.key] = frozen(value)
            value = initial_value(variable, value, variable in states)
            params[variable] = _placed(variable.key, value, placement)
    return {variable.key: params[variable] for variable in program.variables}
