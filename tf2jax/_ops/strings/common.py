"""What the rules on the host share."""

from __future__ import annotations

import itertools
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
    if len(arrays) == 1:
        (x,) = arrays
        return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    columns = (np.broadcast_to(array, shape).ravel().tolist() for array in arrays)
    return vector(map(function, *columns), dtype).reshape(shape)


def scalar(array: np.ndarray, name: str) -> Any:
    expect(array.shape == (), f"{name} must be a scalar, not of shape {array.shape}.")
    return array.item()


def splits_of(lengths: Iterable[int]) -> np.ndarray:
    listed = lengths if isinstance(lengths, np.ndarray) else vector(lengths, np.int64)
    return np.concatenate([[0], listed.cumsum(dtype=np.int64)])


def flattened(rows: Iterable[Iterable[Any]], dtype: Any = object) -> np.ndarray:
    return vector(itertools.chain.from_iterable(rows), dtype)


def positions(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """For rows of these lengths: each item's row and its place in it, as int64[items, 2]."""
    lengths = np.asarray(lengths, np.int64)
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    places = np.empty((len(starts), 2), np.int64)
    places[:, 0] = np.arange(len(lengths)).repeat(lengths)
    places[:, 1] = np.arange(len(starts)) - starts
    return places


def sparse_matrix(values: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """The indices, values and shape of the sparse matrix whose rows have these lengths."""
    return [positions(lengths), values, np.array([len(lengths), lengths.max(initial=0)], np.int64)]


def as_sparse(rows: Sequence[Sequence[Any]], dtype: Any = object) -> list[np.ndarray]:
    """The indices, values and shape of the sparse matrix with these rows."""
    return sparse_matrix(flattened(rows, dtype), vector(map(len, rows), np.int64))
