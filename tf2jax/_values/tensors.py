"""What flows along the edges of a running graph.

A tensor is a NumPy array while it is known on the host, and a `jax.Array` once it is not.
`Symbolic` is for what lies between. Each has TensorFlow's dtype.
"""

from __future__ import annotations

import abc
import dataclasses
import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import get_opaque_trace_state

from tf2jax._formats.dtypes import STRING
from tf2jax._values.precision import canonical, narrow
from tf2jax._values.symbolic_ints import UNKNOWN, is_number
from tf2jax.errors import DynamicShapeError, InvalidArgumentError, UnsupportedError


@dataclasses.dataclass(frozen=True, eq=False)
class Symbolic:
    """A small integer tensor, such as a shape, whose elements are not all plain numbers.

    Each element is an int, a symbolic dimension, or only partly known. If any is the last,
    `array` holds the whole tensor as a traced value.
    """

    elements: np.ndarray
    dtype: np.dtype
    array: jax.Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.elements.shape


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Marker:
    """Stands where there is no value."""

    description: str

    def __repr__(self) -> str:
        return self.description


# Nothing reads this, so any value may take its place.
ABSENT = Marker("a value that only another branch computes")
# This reads as zeros, once its shape is known.
UNSET = Marker("an element that was never set")


class Unavailable(Marker):
    """A value that cannot be had; using it raises, with the description as the reason."""


class Restricted(abc.ABC):
    """A tensor under `jit` that only some ops can take."""

    @abc.abstractmethod
    def refusal(self) -> DynamicShapeError:
        """The error for the others."""


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array | Symbolic)


def is_host(value: Any) -> bool:
    """Whether the value is known at trace time, if only in terms of symbolic dimensions."""
    return isinstance(value, np.ndarray) or (isinstance(value, Symbolic) and value.array is None)


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


with jax.core.eval_context():
    _TOP_LEVEL = get_opaque_trace_state()


def is_transforming() -> bool:
    """Whether this code runs under `jit`, `grad` or any other of JAX's transformations."""
    return get_opaque_trace_state() != _TOP_LEVEL


def is_staging() -> bool:
    """Whether JAX is recording operations now (as under `jit`), rather than running them."""
    return is_transforming() and is_traced(lax.stop_gradient(lax.iota(np.int32, 1)))


def host_tensor(numbers: Any, dtype: Any) -> np.ndarray | Symbolic:
    """A host value from (nested) numbers, any of which may be a symbolic dimension."""
    elements = np.array(numbers, dtype=object)
    if any(jax.export.is_symbolic_dim(element) for element in elements.flat):
        return Symbolic(elements, np.dtype(dtype))
    return np.asarray(elements.astype(np.int64).astype(dtype))


# Smaller constants become literals of the trace; larger ones are put on the device once.
_LARGE_CONSTANT_SIZE = 1 << 12
_device_copies: dict[tuple[int, np.dtype], jax.Array] = {}


def _host_to_device(value: np.ndarray) -> jax.Array:
    if value.dtype == STRING:
        raise UnsupportedError("This op is not supported on strings.")
    key = (id(value), canonical(value.dtype))
    if key in _device_copies:
        return _device_copies[key]
    is_splat = value.size >= _LARGE_CONSTANT_SIZE and not any(value.strides)
    distinct = value.flat[:1] if is_splat else value
    narrowed = narrow(distinct, f"An {value.dtype} tensor")
    if is_splat:
        return jnp.full(value.shape, narrowed[0])
    # Only the graph's own constants are read-only for good; a caller's array may change.
    if value.size < _LARGE_CONSTANT_SIZE or value.flags.writeable:
        return jnp.asarray(narrowed)
    with jax.ensure_compile_time_eval():
        copy = _device_copies[key] = jnp.array(narrowed)
    weakref.finalize(value, _device_copies.pop, key, None)
    return copy


def to_device(value: Any) -> jax.Array:
    """The value as a JAX array. Unlike `jnp.asarray`, it never truncates an int64 silently."""
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _host_to_device(np.asarray(value))
    if isinstance(value, Symbolic):
        if value.array is not None:
            return value.array
        scalars = [jnp.asarray(item, value.dtype) for item in value.elements.flat]
        return jnp.stack(scalars).reshape(value.shape)
    if isinstance(value, Restricted):
        raise value.refusal()
    raise InvalidArgumentError(f"A tensor is needed here, not {value!r}.")


def known(value: Any) -> np.ndarray | None:
    """The value's elements if they are known now, else None.

    Symbolic dimensions come in an array of dtype object.
    """
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Symbolic):
        return value.elements if value.array is None else known(value.array)
    if is_traced(value):
        # Outside `jit`, a value that is being differentiated is still a number.
        value = value.to_concrete_value()
    return np.asarray(value) if isinstance(value, jax.Array | np.ndarray | np.generic) else None


def to_static(value: Any, name: str) -> np.ndarray:
    if isinstance(value, Restricted):
        raise value.refusal()
    elements = known(value)
    if elements is None:
        raise DynamicShapeError(
            f"The input {name!r} decides a shape, so it must be known at trace time, but it"
            " depends on traced values. Pass what it is computed from as Python or NumPy values"
            " (close over them, or use static_argnums), or call the function outside `jit`."
        )
    return elements


def elements_of(value: Any) -> np.ndarray:
    """A small integer tensor's elements, as far as they are known."""
    if (elements := known(value)) is not None:
        return elements
    return value.elements if isinstance(value, Symbolic) else np.full(value.shape, UNKNOWN)


def to_indices(value: Any) -> Any:
    """A scalar or vector as Python ints where known, and as traced scalars where not."""
    elements = known(value)
    if elements is not None:
        return tuple(elements.tolist()) if elements.ndim else elements.item()
    array = to_device(value)
    if array.ndim == 0:
        return array
    return tuple(item if is_number(item) else array[i] for i, item in enumerate(elements_of(value)))
