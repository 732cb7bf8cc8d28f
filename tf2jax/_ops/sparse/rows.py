"""The rows of ragged and sparse tensors whose structure is known."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._ops.arrays.arguments import expect
from tf2jax._values.tensors import to_device

Rows = dict[tuple[int, ...], np.ndarray]


def row_lengths(splits: np.ndarray, count: int) -> np.ndarray:
    expect(
        splits.ndim == 1 and splits.size and (splits[0], splits[-1]) == (0, count)
        and (np.diff(splits) >= 0).all(),
        f"The row splits do not divide {count} values into rows.",
    )  # fmt: skip
    return np.diff(splits)


def sliced(values: Any, index: Any) -> Any:
    return (values if isinstance(values, np.ndarray) else to_device(values))[index]


def joined(parts: Sequence[Any], dtype: np.dtype) -> Any:
    """Along the first axis, and on the host if all are there. Empty parts may have any shape."""
    parts = [part for part in parts if part.shape[0]] or parts[:1] or [np.zeros(0, dtype)]
    shapes = {part.shape[1:] for part in parts}
    expect(len(shapes) == 1, f"Values whose rows have the shapes {shapes} cannot be joined.")
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return jnp.concatenate(list(map(to_device, parts)))


def sparse_rows(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> Rows:
    """The values along the last axis, by their other indices. Empty rows are left out."""
    expect(
        shape.ndim == values.ndim == 1 and indices.shape == (len(values), len(shape)),
        f"Indices {indices.shape}, values {values.shape} and a shape {shape} are no sparse tensor.",
    )
    expect(len(shape) >= 2, "The sparse tensor must have at least two axes.")
    leading = indices[:, :-1]
    expect(((leading >= 0) & (leading < shape[:-1])).all(), f"An index is outside of {shape}.")
    keys = list(map(tuple, leading.tolist()))
    expect(keys == sorted(keys), "The indices are out of order.")
    starts = np.flatnonzero(np.diff(leading, axis=0, prepend=-1).any(1)).tolist()
    return {keys[a]: values[a:b] for a, b in itertools.pairwise([*starts, len(keys)])}


def check_order(indices: np.ndarray) -> None:
    listed = indices.tolist()
    is_increasing = all(a < b for a, b in itertools.pairwise(listed))
    expect(is_increasing, "The indices are repeated or out of order.")
