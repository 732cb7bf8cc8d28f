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
from tf2jax._ops.parsing.columns import Column, column_of, columns
from tf2jax._ops.parsing.features import keys_in
from tf2jax._ops.strings.common import scalar, sparse_matrix, splits_of
from tf2jax.errors import InvalidArgumentError, ModelFormatError

DTypes = tuple[np.dtype, ...]
Shapes = tuple[Shape, ...]
# Serialized Examples, or Features messages.
Records = np.ndarray | Sequence[Message]


def _columns(records: Records, keys: Sequence[str], types: DTypes) -> list[Column]:
    expect(len(keys) == len(types), "Each feature must have a key.")
    if isinstance(records, np.ndarray):
        return columns(records, keys, types)
    return [column_of(records, key, dtype) for key, dtype in zip(keys, types, strict=True)]


def tensors(
    records: Records, is_batch: bool, sparse_keys: Any, sparse_types: DTypes,
    dense_keys: Any, dense_types: DTypes, shapes: Shapes, defaults: Sequence[np.ndarray],
    ragged_keys: Any = (), ragged_types: DTypes = (),
) -> list[Any]:  # fmt: skip
    """The three parts of the sparse features, the dense ones, and the two parts of the ragged."""
    names = keys_in(dense_keys)
    keys = [*keys_in(sparse_keys), *names, *keys_in(ragged_keys)]
    found = iter(_columns(records, keys, sparse_types + dense_types + ragged_types))
    sparse = [sparse_matrix(*next(found)[:2]) for _ in sparse_types]
    dense = [
        features.dense(next(found), key, shape, default.astype(dtype))
        for key, dtype, shape, default in zip(names, dense_types, shapes, defaults, strict=True)
    ]
    ragged = [(column.values, splits_of(column.lengths)) for column in found]
    if not is_batch:
        sparse, dense = list(map(features.unbatched, sparse)), [x[0, ...] for x in dense]
    return [*features.by_part(sparse, 3), dense, *features.by_part(ragged, 2)]


@host_op("ParseExampleV2")
def parse(
    serialized: Static, names: Static, sparse_keys: Static, dense_keys: Static,
    ragged_keys: Static, defaults: list[Static], *,
    Tdense: DTypes, sparse_types: DTypes, ragged_value_types: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    is_batch = serialized.ndim == 1
    *parts, splits = tensors(
        serialized, is_batch, sparse_keys, sparse_types, dense_keys, Tdense, dense_shapes,
        defaults, ragged_keys, ragged_value_types,
    )  # fmt: skip
    # One example has no rows to split.
    return [*parts, splits if is_batch else [x[:0] for x in splits]]


@host_op("ParseExample")
def parse_v1(
    serialized: Static, names: Static, sparse_keys: list[Static], dense_keys: list[Static],
    defaults: list[Static], *, Tdense: DTypes, sparse_types: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    expect(serialized.ndim == 1, f"The records must be a vector, not of shape {serialized.shape}.")
    return tensors(
        serialized, True, sparse_keys, sparse_types, dense_keys, Tdense, dense_shapes, defaults
    )


@host_op("ParseSingleExample")
def parse_single(
    serialized: Static, defaults: list[Static], *, sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...], sparse_types: DTypes, Tdense: DTypes, dense_shapes: Shapes,
) -> list[Any]:  # fmt: skip
    scalar(serialized, "The record")
    return tensors(
        serialized, False, sparse_keys, sparse_types, dense_keys, Tdense, dense_shapes, defaults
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
