"""The last axis of a tensor as a set, or as a sequence to compare with another."""

from __future__ import annotations

import operator

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.sparse.moving import check_sparse
from tf2jax._ops.sparse.rows import Rows, check_order, sparse_rows
from tf2jax._ops.strings.common import flattened, positions

_OPERATIONS = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}
# The shape without its last axis, and the rows.
_Sets = tuple[tuple[int, ...], Rows]


def _dense(x: np.ndarray) -> _Sets:
    expect(x.ndim >= 2, f"Sets need at least two axes, and these have the shape {x.shape}.")
    return x.shape[:-1], {index: x[index] for index in np.ndindex(x.shape[:-1])}


def _sparse(indices: np.ndarray, values: np.ndarray, shape: np.ndarray, validates: bool) -> _Sets:
    rows = sparse_rows(indices, values, shape)
    if validates:
        check_sparse(indices, values, shape)
        check_order(indices)
    return as_shape(shape)[:-1], rows


def _combined(first: _Sets, second: _Sets, operation: str, dtype: np.dtype) -> list[np.ndarray]:
    (shape, a), (other, b), none = first, second, np.zeros(0)
    expect(operation.lower() in _OPERATIONS, f"{operation!r} is none of {list(_OPERATIONS)}.")
    expect(shape == other, f"Sets in the shapes {shape} and {other} do not pair up.")
    keys, combine = sorted(a.keys() | b.keys()), _OPERATIONS[operation.lower()]
    rows = [sorted(combine(*(set(x.get(key, none).tolist()) for x in (a, b)))) for key in keys]
    lengths = list(map(len, rows))
    owners, places = positions(lengths).T
    leading = np.array(keys, np.int64).reshape(len(keys), len(shape))[owners]
    sizes = np.array([*shape, max(lengths, default=0)], np.int64)
    return [np.column_stack([leading, places]), flattened(rows, dtype), sizes]


@host_op("DenseToDenseSetOperation", ignore=["validate_indices"])
def dense_with_dense(a: Static, b: Static, *, set_operation: str) -> list[np.ndarray]:
    return _combined(_dense(a), _dense(b), set_operation, a.dtype)


@host_op("DenseToSparseSetOperation")
def dense_with_sparse(
    a: Static, indices: Static, b: Static, shape: Static, *,
    set_operation: str, validate_indices: bool,
) -> list[np.ndarray]:  # fmt: skip
    second = _sparse(indices, b, shape, validate_indices)
    return _combined(_dense(a), second, set_operation, a.dtype)


@host_op("SparseToSparseSetOperation")
def sparse_with_sparse(
    a_indices: Static, a: Static, a_shape: Static, b_indices: Static, b: Static, b_shape: Static, *,
    set_operation: str, validate_indices: bool,
) -> list[np.ndarray]:  # fmt: skip
    first = _sparse(a_indices, a, a_shape, validate_indices)
    second = _sparse(b_indices, b, b_shape, validate_indices)
    return _combined(first, second, set_operation, a.dtype)


@host_op("SetSize")
def set_size(
    indices: Static, values: Static, shape: Static, *, validate_indices: bool
) -> np.ndarray:
    leading, rows = _sparse(indices, values, shape, validate_indices)
    sizes = np.zeros(leading, np.int32)
    for key, row in rows.items():
        sizes[key] = len(set(row.tolist()))
    return sizes


def _levenshtein(a: np.ndarray, b: np.ndarray) -> int:
    steps = distances = np.arange(len(b) + 1)
    for index in range(len(a)):
        kept = np.minimum(distances[1:] + 1, distances[:-1] + (b != a[index : index + 1]))
        # Insertions carry a distance along the row, at a cost of one for each step.
        distances = np.minimum.accumulate(np.append(index + 1, kept) - steps) + steps
    return int(distances[-1])


@host_op("EditDistance")
def edit_distance(
    a_indices: Static, a: Static, a_shape: Static, b_indices: Static, b: Static, b_shape: Static, *,
    normalize: bool,
) -> np.ndarray:  # fmt: skip
    guesses, truths = sparse_rows(a_indices, a, a_shape), sparse_rows(b_indices, b, b_shape)
    expect(a_shape.shape == b_shape.shape, f"The shapes {a_shape} and {b_shape} differ in rank.")
    result = np.zeros(as_shape(np.maximum(a_shape, b_shape)[:-1]), np.float32)
    for key in guesses.keys() | truths.keys():
        truth = truths.get(key, b[:0])
        distance = _levenshtein(guesses.get(key, a[:0]), truth)
        result[key] = distance if not normalize else distance / len(truth) if len(truth) else np.inf
    return result
