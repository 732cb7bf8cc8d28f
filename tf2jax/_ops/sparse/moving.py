"""Moving the values of a sparse or ragged tensor, wherever they are, by known positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval import host_calls
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import expect
from tf2jax._values.tensors import to_device

KNOWN_STRUCTURE = "Under `jit`, the indices or row splits must be known at trace time."


def take(parts: Sequence[Any], rows: np.ndarray) -> Any:
    """These rows of the parts, joined along their first axis."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)[rows]
    if any(part.dtype == STRING for part in parts):
        return host_calls.now_or_later(lambda arrays: [np.concatenate(arrays)[rows]], parts)[0]
    return jnp.concatenate(list(map(to_device, parts)))[rows]


def as_row(value: Any, shape: Sequence[int]) -> Any:
    """A default value, as one more row of this shape."""
    if isinstance(value, np.ndarray):
        return value[None] if value.shape == shape else np.broadcast_to(value, (1, *shape))
    return jnp.broadcast_to(to_device(value), (1, *shape))


def check_sparse(indices: np.ndarray, values: Any, shape: np.ndarray) -> None:
    dims = shape.tolist()
    expect(
        shape.ndim == len(values.shape) == 1 and indices.shape == (values.shape[0], len(shape)),
        f"Indices {indices.shape}, values {values.shape} and a shape {dims} are no sparse tensor.",
    )
    expect(bool(((indices >= 0) & (indices < shape)).all()), f"An index is outside of {dims}.")


def in_order(indices: np.ndarray) -> np.ndarray:
    """The permutation that sorts indices row by row, and keeps equal ones as they were."""
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))
