"""Feature crosses: for each example, every combination of one value from each column."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings import hashes
from tf2jax._ops.strings.common import each, positions, scalar, sparse_matrix, splits_of, vector
from tf2jax.errors import UnsupportedError

Arrays = Sequence[np.ndarray]
_MAX_INT64 = 2**63 - 1


class Column(NamedTuple):
    """Strings or integers, and how many of them each example has."""

    values: np.ndarray
    lengths: np.ndarray


def _sparse_columns(indices: Arrays, values: Arrays, shapes: Arrays) -> list[Column]:
    columns = []
    for places, items, shape in zip(indices, values, shapes, strict=True):
        expect(shape.shape == (2,) and places.shape == (len(items), 2), "A column is no matrix.")
        rows = places[:, 0]
        is_sound = not rows.size or (rows[0] >= 0 and rows[-1] < shape[0])
        is_sound = is_sound and (rows[1:] >= rows[:-1]).all()
        expect(is_sound, "The rows of a sparse column are out of order or out of range.")
        columns.append(Column(items, np.bincount(rows, minlength=shape[0])))
    return columns


def _ragged_column(values: np.ndarray, splits: np.ndarray) -> Column:
    lengths = np.diff(splits)
    is_sound = splits.size and splits[0] == 0 and splits[-1] == len(values) and (lengths >= 0).all()
    expect(is_sound, "The row splits are not valid.")
    return Column(values, lengths)


def _dense_columns(dense: Arrays) -> list[Column]:
    expect(all(column.ndim == 2 for column in dense), "A dense column must be a matrix.")
    return [Column(x.ravel(), np.full(len(x), x.shape[1])) for x in dense]


def _crossed(columns: Sequence[Column]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's value in each combination, and how many of those each example has."""
    sizes = {len(column.lengths) for column in columns}
    expect(len(sizes) <= 1, "The columns differ in their number of examples.")
    counts = np.prod([x.lengths for x in columns], 0) if columns else np.zeros(0, np.int64)
    (examples, numbers), chosen = positions(counts).T, []
    for values, lengths in reversed(columns):
        numbers, places = np.divmod(numbers, lengths[examples])
        chosen.append(values[splits_of(lengths)[examples] + places])
    return chosen[::-1], counts


def _mapped(function: Callable[[np.ndarray], Any], columns: Sequence[Column]) -> list[Column]:
    return [Column(function(values), lengths) for values, lengths in columns]


def _as_text(columns: Sequence[Column], separator: bytes) -> Column:
    texts = _mapped(lambda x: x if x.dtype == STRING else each(b"%d".__mod__, x), columns)
    chosen, counts = _crossed(texts)
    return Column(vector(map(separator.join, zip(*chosen, strict=True))), counts)


def _as_buckets(codes: Sequence[Column], count: int, *start: int) -> Column:
    chosen, counts = _crossed(codes)
    joined = functools.reduce(hashes.combined, chosen, *start) if chosen else vector((), np.uint64)
    return Column((joined % np.uint64(count or _MAX_INT64)).astype(np.int64), counts)


def _codes(function: hashes.Hash, x: np.ndarray) -> np.ndarray:
    return each(function, x, dtype=np.uint64) if x.dtype == STRING else x.astype(np.uint64)


def _cross(columns: Sequence[Column], is_hashed: bool, count: int, key: int) -> Column:
    if not is_hashed:
        return _as_text(columns, b"_X_")
    codes = _mapped(functools.partial(_codes, hashes.farm_hash()), columns)
    return _as_buckets(codes, count, key & hashes.MASK)


@host_op("SparseCross", needs_structure=True, ignore=["hashed_output", "internal_type"])
def sparse_cross(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static], *,
    out_type: np.dtype, num_buckets: int, hash_key: int,
) -> list[np.ndarray]:  # fmt: skip
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    # TensorFlow chooses the kernel by `out_type`, whatever `hashed_output` says.
    return sparse_matrix(*_cross(columns, out_type == np.int64, num_buckets, hash_key))


@host_op("SparseCrossV2", needs_structure=True)
def sparse_cross_as_text(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static],
    separator: Static,
) -> list[np.ndarray]:  # fmt: skip
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    return sparse_matrix(*_as_text(columns, scalar(separator, "sep")))


@host_op("SparseCrossHashed", needs_structure=True)
def sparse_cross_hashed(
    indices: list[Static], values: list[Static], shapes: list[Static], dense: list[Static],
    count: Static, is_strong: Static, salt: Static,
) -> list[np.ndarray]:  # fmt: skip
    function = hashes.sip_hash(salt.tolist()) if is_strong else hashes.farm_hash()

    def sparse_codes(x: np.ndarray) -> np.ndarray:
        # TensorFlow hashes only the first four bytes of an integer.
        texts = x if x.dtype == STRING else each(lambda n: (n % 2**32).to_bytes(4, "little"), x)
        return _codes(function, texts)

    if is_strong and any(x.dtype != STRING and x.size for x in dense):
        raise UnsupportedError("TensorFlow has no strong hash of dense integers: it crashes.")
    codes = _mapped(sparse_codes, _sparse_columns(indices, values, shapes))
    codes += _mapped(functools.partial(_codes, function), _dense_columns(dense))
    return sparse_matrix(*_as_buckets(codes, max(scalar(count, "num_buckets"), 0)))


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
    crossed = _cross(columns, hashed_output, num_buckets, hash_key)
    return [crossed.values, splits_of(crossed.lengths)]
