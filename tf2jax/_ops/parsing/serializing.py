"""Tensors and sparse tensors as bytes, or as variants, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, Value, host_op, op
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._formats.tensors import encode_tensor
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.parsing.examples import parse_tensor
from tf2jax._ops.sparse.moving import KNOWN_STRUCTURE, check_sparse
from tf2jax._ops.sparse.rows import check_order, joined, sliced
from tf2jax._ops.strings.common import vector
from tf2jax._values import variants
from tf2jax._values.tensors import to_static
from tf2jax._values.variants import Boxed

_LIMITS = f"{KNOWN_STRUCTURE} So must the values, to be strings."
_INT64 = np.dtype(np.int64)


@host_op(
    "SerializeTensor", fixed_shapes=True, limits="A quantized type is written as plain integers."
)
def serialize_tensor(x: Static, *, T: np.dtype) -> bytes:
    return encode_tensor(np.asarray(x, T))


def _packed(parts: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if dtype != STRING:
        return variants.shaped(list(map(Boxed, parts)), shape)
    encoded = (encode_tensor(to_static(x, "values"), lists_strings=False) for x in parts)
    return vector(encoded).reshape(shape)


@op("SerializeSparse", limits=_LIMITS)
def serialize_sparse(indices: Static, values: Value, shape: Static, *, out_type: np.dtype) -> Any:
    ranks = (indices.ndim, len(values.shape), shape.ndim)
    expect(ranks == (2, 1, 1), f"A sparse tensor's parts cannot have the ranks {ranks}.")
    return _packed([indices, values, shape], (3,), out_type)


@op("SerializeManySparse", limits=_LIMITS)
def serialize_rows(indices: Static, values: Value, shape: Static, *, out_type: np.dtype) -> Any:
    check_sparse(indices, values, shape)
    check_order(indices)
    expect(len(shape) >= 2, "The sparse tensor must have at least two axes.")
    count = as_shape(shape)[0]
    splits = np.searchsorted(indices[:, 0], np.arange(count + 1)).tolist()
    rows = map(slice, splits, splits[1:])
    parts = [x for row in rows for x in (indices[row, 1:], sliced(values, row), shape[1:])]
    return _packed(parts, (count, 3), out_type)


def _unpacked(item: Any, dtype: np.dtype, rank: int) -> Any:
    expect(isinstance(item, bytes | Boxed), f"{item!r} is no part of a sparse tensor.")
    x = (
        item.values
        if isinstance(item, Boxed)
        else parse_tensor(np.array(item, object), out_type=dtype)
    )
    is_sound = len(x.shape) == rank and x.dtype.kind == dtype.kind
    expect(is_sound, f"A part of a sparse tensor is not {dtype_name(dtype)} with {rank} axes.")
    return x


@op("DeserializeSparse", "DeserializeManySparse", limits=_LIMITS)
def deserialize_sparse(serialized: Value, *, dtype: np.dtype) -> list[Any]:
    items, outer = variants.unshaped(serialized)
    if getattr(serialized, "dtype", None) == STRING:
        items, outer = tuple(to_static(serialized, "serialized").flat), serialized.shape
    expect(
        outer[-1:] == (3,) and items, f"Serialised sparse tensors cannot have the shape {outer}."
    )
    all_indices = [to_static(_unpacked(x, _INT64, 2), "indices") for x in items[0::3]]
    all_values = [_unpacked(x, dtype, 1) for x in items[1::3]]
    shapes = [to_static(_unpacked(x, _INT64, 1), "shape") for x in items[2::3]]
    for indices, values in zip(all_indices, all_values, strict=True):
        expect(indices.shape == (*values.shape, len(shapes[0])), "The sparse tensors do not fit.")
    expect(len(set(map(len, shapes))) == 1, "The sparse tensors differ in rank.")
    places = np.array(list(np.ndindex(outer[:-1])), _INT64).repeat(list(map(len, all_indices)), 0)
    shape = np.array([*outer[:-1], *np.max(shapes, 0)], _INT64)
    return [np.hstack([places, np.concatenate(all_indices)]), joined(all_values, dtype), shape]
