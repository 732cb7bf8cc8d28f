"""What the rules on the host share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax._ops.arrays.arguments import expect
from tf2jax._optional import require


def library(module: str) -> Any:
    return require(module, "This op")


def vector(items: Iterable[Any], dtype: Any = object) -> np.ndarray:
    return np.fromiter(items, dtype)


def each(function: Callable[..., Any], *arrays: np.ndarray, dtype: Any = object) -> np.ndarray:
    """`function` of each element of arrays that broadcast."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    columns = (np.broadcast_to(array, shape).ravel().tolist() for array in arrays)
    return vector(map(function, *columns), dtype).reshape(shape)


def scalar(array: np.ndarray, name: str) -> Any:
    expect(array.shape == (), f"{name} must be a scalar, not of shape {array.shape}.")
    return array.item()


def splits_of(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *lengths], dtype=np.int64)


def flattened(rows: Iterable[Iterable[Any]], dtype: Any = object) -> np.ndarray:
    return vector((item for row in rows for item in row), dtype)


def positions(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """For rows of these lengths: each item's row and its place in it, as int64[items, 2]."""
    lengths = np.asarray(lengths, np.int64)
    rows = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
    return np.stack([rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]], 1)


def as_sparse(rows: Sequence[Sequence[Any]], dtype: Any = object) -> list[np.ndarray]:
    """The indices, values and shape of the sparse matrix with these rows."""
    lengths = list(map(len, rows))
    shape = np.array([len(rows), max(lengths, default=0)], np.int64)
    return [positions(lengths), flattened(rows, dtype), shape]
