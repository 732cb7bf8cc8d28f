"""Feature crosses: for each example, every combination of one value from each column."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings import hashes
from tf2jax._ops.strings.common import as_sparse, flattened, scalar, splits_of
from tf2jax.errors import UnsupportedError

# For each example, its values: bytes or ints.
Column = list[list[Any]]
Arrays = Sequence[np.ndarray]
_MAX_INT64 = 2**63 - 1


def _sparse_columns(indices: Arrays, values: Arrays, shapes: Arrays) -> list[Column]:
    columns = []
    for places, items, shape in zip(indices, values, shapes, strict=True):
        expect(shape.shape == (2,) and places.shape == (len(items), 2), "A column is no matrix.")
        rows = places[:, 0].tolist()
        is_sound = rows == sorted(rows) and all(0 <= row < shape[0] for row in rows)
        expect(is_sound, "The rows of a sparse column are out of order or out of range.")
        columns.append(_ragged_column(items, np.searchsorted(rows, np.arange(shape[0] + 1))))
    return columns


def _ragged_column(values: np.ndarray, splits: np.ndarray) -> Column:
    listed = values.tolist()
    return [listed[start:end] for start, end in itertools.pairwise(splits.tolist())]


def _dense_columns(dense: Arrays) -> list[Column]:
    expect(all(column.ndim == 2 for column in dense), "A dense column must be a matrix.")
    return [column.tolist() for column in dense]


def _crossed(columns: Sequence[Column], join: Callable[[Sequence[Any]], Any]) -> Column:
    expect(len(set(map(len, columns))) <= 1, "The columns differ in their number of examples.")
    return [list(map(join, itertools.product(*example))) for example in zip(*columns, strict=True)]


def _mapped(function: Callable[[Any], Any], columns: Sequence[Column]) -> list[Column]:
    return [[list(map(function, row)) for row in column] for column in columns]


def _as_text(columns: Sequence[Column], separator: bytes) -> Column:
    texts = _mapped(lambda item: item if isinstance(item, bytes) else b"%d" % item, columns)
    return _crossed(texts, separator.join)


def _as_buckets(codes: Sequence[Column], count: int, *start: int) -> Column:
    return _crossed(
        codes,
        lambda items: functools.reduce(hashes.combined, items, *start) % (count or _MAX_INT64),
    )


def _cross(columns: Sequence[Column], is_hashed: bool, count: int, key: int) -> Column:
    if not is_hashed:
        return _as_text(columns, b"_X_")
    function = hashes.farm_hash()
    codes = _mapped(lambda x: function(x) if isinstance(x, bytes) else x & hashes.MASK, columns)
    return _as_buckets(codes, count, key & hashes.MASK)


@host_op("SparseCross", needs_structure=True, ignore=["hashed_output", "internal_type"])
def sparse_cross(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static], *,
    out_type: np.dtype, num_buckets: int, hash_key: int,
) -> list[np.ndarray]:  # fmt: skip
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    # TensorFlow chooses the kernel by `out_type`, whatever `hashed_output` says.
    return as_sparse(_cross(columns, out_type == np.int64, num_buckets, hash_key), out_type)


@host_op("SparseCrossV2", needs_structure=True)
def sparse_cross_as_text(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static],
    separator: Static,
) -> list[np.ndarray]:  # fmt: skip
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    return as_sparse(_as_text(columns, scalar(separator, "sep")))


@host_op("SparseCrossHashed", needs_structure=True)
def sparse_cross_hashed(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static],
    count: Static, is_strong: Static, salt: Static,
) -> list[np.ndarray]:  # fmt: skip
    function = hashes.sip_hash(salt.tolist()) if is_strong else hashes.farm_hash()

    def code(item: Any) -> int:
        # TensorFlow hashes only the first four bytes of an integer.
        return function(item if isinstance(item, bytes) else (item % 2**32).to_bytes(4, "little"))

    def dense_code(item: Any) -> int:
        if is_strong and not isinstance(item, bytes):
            raise UnsupportedError("TensorFlow has no strong hash of dense integers: it crashes.")
        return code(item) if isinstance(item, bytes) else item & hashes.MASK

    codes = _mapped(code, _sparse_columns(indices, values, shapes))
    codes += _mapped(dense_code, _dense_columns(dense))
    return as_sparse(_as_buckets(codes, max(scalar(count, "num_buckets"), 0)), np.int64)


@host_op("RaggedCross", needs_structure=True)
def ragged_cross(
    ragged_values: list[Static], ragged_splits: list[Static], indices: list[Static],
    values: list[Static], shapes: list[Static], dense: list[Static], *,
    input_order: str, hashed_output: bool, num_buckets: int, hash_key: int,
) -> list[np.ndarray]:  # fmt: skip
    by_kind = {
        "R": list(map(_ragged_column, ragged_values, ragged_splits)),
        "S": _sparse_columns(indices, values, shapes),
        "D": _dense_columns(dense),
    }
    given = "".join(kind * len(columns) for kind, columns in by_kind.items())
    expect(sorted(given) == sorted(input_order), "input_order does not fit the inputs.")
    columns = [by_kind[kind].pop(0) for kind in input_order]
    rows = _cross(columns, hashed_output, num_buckets, hash_key)
    return [flattened(rows, np.int64 if hashed_output else object), splits_of(map(len, rows))]
