"""Parsing `tf.Example`s and serialized tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats import dtypes, protos
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_tensor
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.parsing import features
from tf2jax._ops.parsing.features import keys_in
from tf2jax._ops.strings.common import scalar
from tf2jax.errors import InvalidArgumentError, ModelFormatError

DTypes = tuple[np.dtype, ...]
Shapes = tuple[Shape, ...]


def sparse_and_dense(
    records: Sequence[Message], is_batch: bool, sparse_keys: Any, sparse_types: DTypes,
    dense_keys: Any, dense_types: DTypes, shapes: Shapes, defaults: Sequence[np.ndarray],
) -> list[Any]:  # fmt: skip
    sparse = [
        features.sparse(features.column(records, key, dtype), dtype)
        for key, dtype in zip(keys_in(sparse_keys), sparse_types, strict=True)
    ]
    dense = [
        features.dense(features.column(records, key, dtype), key, shape, default.astype(dtype))
        for key, dtype, shape, default in zip(
            keys_in(dense_keys), dense_types, shapes, defaults, strict=True
        )
    ]
    if not is_batch:
        sparse, dense = list(map(features.unbatched, sparse)), [x[0, ...] for x in dense]
    return [*features.by_part(sparse, 3), dense]


def ragged(records: Sequence[Message], keys: Any, types: DTypes) -> list[Any]:
    pairs = zip(keys_in(keys), types, strict=True)
    tensors = [features.ragged(features.column(records, k, dtype), dtype) for k, dtype in pairs]
    return features.by_part(tensors, 2)


def _records(serialized: np.ndarray) -> list[Message]:
    return [example.features for example in features.parsed(protos.Example, serialized)]


@host_op("ParseExampleV2")
def parse(
    serialized: Static, names: Static, sparse_keys: Static, dense_keys: Static,
    ragged_keys: Static, defaults: list[Static], *,
    Tdense: DTypes, sparse_types: DTypes, ragged_value_types: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    records, is_batch = _records(serialized), serialized.ndim == 1
    values, splits = ragged(records, ragged_keys, ragged_value_types)
    return [
        sparse_and_dense(
            records, is_batch, sparse_keys, sparse_types, dense_keys, Tdense, dense_shapes, defaults
        ),
        values,
        # One example has no rows to split.
        splits if is_batch else [x[:0] for x in splits],
    ]


@host_op("ParseExample")
def parse_v1(
    serialized: Static, names: Static, sparse_keys: list[Static], dense_keys: list[Static],
    defaults: list[Static], *, Tdense: DTypes, sparse_types: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    expect(serialized.ndim == 1, f"The records must be a vector, not of shape {serialized.shape}.")
    return sparse_and_dense(
        _records(serialized),
        True,
        sparse_keys,
        sparse_types,
        dense_keys,
        Tdense,
        dense_shapes,
        defaults,
    )


@host_op("ParseSingleExample")
def parse_single(
    serialized: Static, defaults: list[Static], *, sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...], sparse_types: DTypes, Tdense: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    scalar(serialized, "The record")
    return sparse_and_dense(
        _records(serialized),
        False,
        sparse_keys,
        sparse_types,
        dense_keys,
        Tdense,
        dense_shapes,
        defaults,
    )


@host_op("ParseTensor")
def parse_tensor(serialized: Static, *, out_type: np.dtype) -> np.ndarray:
    try:
        proto = protos.parse(protos.TensorProto, scalar(serialized, "The input"), "The input")
        value = decode_tensor(proto)
    except ModelFormatError as error:
        raise InvalidArgumentError(str(error)) from None
    found, wanted = map(dtypes.dtype_name, (value.dtype, out_type))
    expect(found == wanted, f"The serialized tensor is {found}, and should be {wanted}.")
    return value
