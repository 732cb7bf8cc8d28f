"""Ragged and sparse tensors as arguments and results."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from tf2jax._api.arrays import is_column
from tf2jax._pickles import stored
from tf2jax.errors import InputTypeError


@stored
class Ragged(NamedTuple):
    """A ragged tensor, with the fields of `tf.RaggedTensor.from_nested_row_splits`."""

    flat_values: Any
    nested_row_splits: tuple[Any, ...]

    def to_list(self) -> list[Any]:
        rows = np.asarray(self.flat_values).tolist()
        for splits in reversed(self.nested_row_splits):
            rows = [rows[a:b] for a, b in itertools.pairwise(np.asarray(splits).tolist())]
        return list(rows)


@stored
class Sparse(NamedTuple):
    """A sparse tensor, with the fields of `tf.SparseTensor`."""

    indices: Any
    values: Any
    dense_shape: Any


def ragged_spec(spec: type, shape: Any, dtype: Any, ragged_rank: int, splits_dtype: Any) -> Any:
    """The specs of a ragged tensor's parts, made with the class `spec`."""
    if ragged_rank == 0:
        return spec(shape, dtype)
    inner = None if shape is None else (None, *shape[ragged_rank + 1 :])
    rows = None if shape is None or shape[0] is None else shape[0] + 1
    splits = [spec((rows if i == 0 else None,), splits_dtype) for i in range(ragged_rank)]
    return Ragged(spec(inner, dtype), tuple(splits))


def sparse_spec(spec: type, shape: Any, dtype: Any) -> Sparse:
    rank, int64 = None if shape is None else len(shape), np.dtype(np.int64)
    return Sparse(spec((None, rank), int64), spec((None,), dtype), spec((rank,), int64))


def _from_lists(rows: Any, expected: Ragged, where: str) -> Ragged:
    splits = []
    for _ in expected.nested_row_splits:
        if not all(isinstance(row, list | tuple) or np.ndim(row) for row in rows):
            raise InputTypeError(
                f"{where} must have {len(expected.nested_row_splits)} ragged axes."
            )
        splits.append(np.cumsum([0, *map(len, rows)]))
        rows = [item for row in rows for item in row]
    inner = tuple(size or 0 for size in (expected.flat_values.shape or (0,))[1:])
    return Ragged(rows or np.zeros((0, *inner), expected.flat_values.dtype), tuple(splits))


def as_composite(value: Any, expected: Ragged | Sparse, where: str) -> Ragged | Sparse:
    """From one of ours, one of TensorFlow's, or for a ragged tensor from nested lists."""
    kind = type(expected)
    if all(hasattr(value, field) for field in kind._fields):
        return kind(*(getattr(value, field) for field in kind._fields))
    if isinstance(expected, Ragged) and (isinstance(value, list | tuple) or is_column(value)):
        return _from_lists(list(value), expected, where)
    name = kind.__name__
    raise InputTypeError(
        f"{where} must be a tf2jax.{name} or a tf.{name}Tensor, not {type(value).__name__}."
    )
