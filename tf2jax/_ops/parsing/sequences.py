"""Parsing `tf.SequenceExample`s."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats import protos
from tf2jax._formats.protos import Message
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.parsing import columns, examples, features
from tf2jax._ops.parsing.examples import DTypes, Shapes
from tf2jax._ops.parsing.features import keys_in
from tf2jax._ops.strings.common import flattened, positions, scalar, splits_of

# For each example and each of its steps, the values.
Steps = list[list[Sequence[Any]]]
Keys = tuple[str, ...]


def _steps(records: Sequence[Message], key: str, dtype: np.dtype) -> Steps:
    lists = [record.feature_lists.feature_list for record in records]
    return [
        [columns.values_of(step, key, dtype) or () for step in own[key].feature]
        if key in own
        else []
        for own in lists
    ]


def _ragged(steps: Steps, dtype: np.dtype) -> list[np.ndarray]:
    rows = [row for example in steps for row in example]
    return [flattened(rows, dtype), splits_of(map(len, steps)), splits_of(map(len, rows))]


def _sparse(steps: Steps, dtype: np.dtype) -> list[np.ndarray]:
    values, outer, inner = _ragged(steps, dtype)
    counts, lengths = np.diff(outer), np.diff(inner)
    places = positions(lengths)
    indices = np.column_stack([positions(counts)[places[:, 0]], places[:, 1]])
    return [indices, values, np.array([len(steps), counts.max(initial=0), lengths.max(initial=0)])]


def _dense(
    records: Sequence[Message], key: str, dtype: np.dtype, shape: Any, may_lack: bool
) -> list[np.ndarray]:
    is_there = all(key in record.feature_lists.feature_list for record in records)
    expect(may_lack or is_there, f"A record lacks the feature list {key!r}.")
    steps, count = _steps(records, key, dtype), math.prod(shape)
    is_even = all(len(row) == count for example in steps for row in example)
    expect(is_even, f"Each step of the feature list {key!r} must have {count} values.")
    values, outer, _ = _ragged(steps, dtype)
    lengths = np.diff(outer)
    return [features.padded(values, lengths * count, shape, features.zero(dtype)), lengths]


def _lists(
    records: Sequence[Message], is_batch: bool, sparse_keys: Any, sparse_types: DTypes,
    dense_keys: Any, dense_types: DTypes, shapes: Shapes, optional: Sequence[str],
) -> list[Any]:  # fmt: skip
    pairs = zip(keys_in(sparse_keys), sparse_types, strict=True)
    sparse = [_sparse(_steps(records, key, dtype), dtype) for key, dtype in pairs]
    dense = [
        _dense(records, key, dtype, shape, key in optional)
        for key, dtype, shape in zip(keys_in(dense_keys), dense_types, shapes, strict=True)
    ]
    if not is_batch:
        sparse = list(map(features.unbatched, sparse))
        dense = [[part[0, ...] for part in parts] for parts in dense]
    return [*features.by_part(sparse, 3), *features.by_part(dense, 2)]


@host_op("ParseSequenceExampleV2")
def parse(
    serialized: Static, names: Static, sparse_keys: Static, dense_keys: Static, ragged_keys: Static,
    list_sparse_keys: Static, list_dense_keys: Static, list_ragged_keys: Static,
    may_lack: Static, defaults: list[Static], *,
    Tcontext_dense: DTypes, context_sparse_types: DTypes, context_ragged_value_types: DTypes,
    context_dense_shapes: Shapes, feature_list_dense_types: DTypes,
    feature_list_sparse_types: DTypes, feature_list_ragged_value_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    records, is_batch = columns.parsed(protos.SequenceExample, serialized), serialized.ndim == 1
    contexts = [record.context for record in records]
    flags = zip(keys_in(list_dense_keys), may_lack.ravel(), strict=True)
    pairs = zip(keys_in(list_ragged_keys), feature_list_ragged_value_types, strict=True)
    ragged = [_ragged(_steps(records, key, dtype), dtype) for key, dtype in pairs]
    *parts, splits = examples.tensors(
        contexts, is_batch, sparse_keys, context_sparse_types, dense_keys, Tcontext_dense,
        context_dense_shapes, defaults, ragged_keys, context_ragged_value_types,
    )  # fmt: skip
    items, outer, inner = features.by_part(ragged, 3)
    if not is_batch:
        # One example has no rows to split, and TensorFlow gives a scalar that it never sets.
        splits, outer = ([x[0, ...] for x in part] for part in (splits, outer))
    return [
        [parts, splits],
        _lists(
            records, is_batch, list_sparse_keys, feature_list_sparse_types, list_dense_keys,
            feature_list_dense_types, feature_list_dense_shapes, [k for k, flag in flags if flag],
        ),
        [items, outer, inner],
    ]  # fmt: skip


@host_op("ParseSequenceExample", ignore=["Ncontext_dense"])
def parse_v1(
    serialized: Static, names: Static, defaults: list[Static], *,
    feature_list_dense_missing_assumed_empty: Keys, context_sparse_keys: Keys,
    context_dense_keys: Keys, feature_list_sparse_keys: Keys, feature_list_dense_keys: Keys,
    Tcontext_dense: DTypes, context_sparse_types: DTypes, context_dense_shapes: Shapes,
    feature_list_dense_types: DTypes, feature_list_sparse_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    expect(serialized.ndim == 1, f"The records must be a vector, not of shape {serialized.shape}.")
    records = columns.parsed(protos.SequenceExample, serialized)
    return examples.tensors(
        [record.context for record in records], True, context_sparse_keys, context_sparse_types,
        context_dense_keys, Tcontext_dense, context_dense_shapes, defaults,
    ) + _lists(
        records, True, feature_list_sparse_keys, feature_list_sparse_types, feature_list_dense_keys,
        feature_list_dense_types, feature_list_dense_shapes,
        feature_list_dense_missing_assumed_empty,
    )  # fmt: skip


@host_op("ParseSingleSequenceExample")
def parse_single(
    serialized: Static, may_lack: Static, sparse_keys: list[Static], dense_keys: list[Static],
    list_sparse_keys: list[Static], list_dense_keys: list[Static], defaults: list[Static],
    name: Static, *,
    Tcontext_dense: DTypes, context_sparse_types: DTypes, context_dense_shapes: Shapes,
    feature_list_dense_types: DTypes, feature_list_sparse_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    scalar(serialized, "The record")
    records = columns.parsed(protos.SequenceExample, serialized)
    return examples.tensors(
        [records[0].context], False, sparse_keys, context_sparse_types,
        dense_keys, Tcontext_dense, context_dense_shapes, defaults,
    ) + _lists(
        records, False, list_sparse_keys, feature_list_sparse_types, list_dense_keys,
        feature_list_dense_types, feature_list_dense_shapes, keys_in(may_lack),
    )[:4]  # fmt: skip
