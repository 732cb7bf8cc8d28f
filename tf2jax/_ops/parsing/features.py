"""One feature of a batch of `tf.Example`s, as a dense, sparse or ragged tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.parsing.columns import Column
from tf2jax.errors import InvalidArgumentError


def zero(dtype: np.dtype) -> np.ndarray:
    return np.array(b"" if dtype == STRING else 0, dtype)


def padded(values: np.ndarray, lengths: np.ndarray, shape: Any, filler: np.ndarray) -> np.ndarray:
    """Rows of elements of this shape, filled up to the longest."""
    stride, longest = math.prod(shape), lengths.max(initial=0)
    result = np.full((len(lengths), longest), filler.reshape(()), filler.dtype)
    result[np.arange(longest) < lengths[:, None]] = values
    return result.reshape(len(lengths), longest // max(stride, 1), *shape)


def dense(found: Column, key: str, shape: Shape, default: np.ndarray) -> np.ndarray:
    expect(shape is not None and None not in shape[1:], f"The shape of {key!r} is not known.")
    sizes: Any = shape
    values, lengths, is_present = found
    if sizes[:1] == (None,):
        expect(default.size == 1, f"The padding of {key!r} must be one value.")
        stride = math.prod(sizes[1:])
        is_whole = not (lengths % max(stride, 1)).any()
        expect(is_whole, f"The feature {key!r} must have a multiple of {stride} values.")
        return padded(values, lengths, sizes[1:], default)
    count = math.prod(sizes)
    expect(default.size == 0 or default.shape == sizes, f"The default of {key!r} must be {sizes}.")
    if count and (lengths == count).all():
        return values.reshape(len(lengths), *sizes)
    if (is_wrong := np.where(is_present, lengths != count, not default.size)).any():
        index = is_wrong.argmax()
        fault = f"has {lengths[index]} values" if is_present[index] else "is missing"
        raise InvalidArgumentError(
            f"In record {index}, the feature {key!r} {fault}; it must have {count} values."
        )
    result = np.empty((len(lengths), *sizes), default.dtype)
    if default.size:
        result[...] = default
        result[is_present] = values.reshape(-1, *sizes)
    return result


def by_part(tensors: Sequence[Sequence[np.ndarray]], count: int) -> list[list[np.ndarray]]:
    """The ops return all first parts of their composite tensors, then all second parts."""
    return [[parts[index] for parts in tensors] for index in range(count)]


def unbatched(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A sparse tensor without its batch axis of size one."""
    indices, values, shape = parts
    return [indices[:, 1:], values, shape[1:]]


def keys_in(given: Any) -> list[str]:
    """From an attribute, a vector, or a list of scalars."""
    items = given.ravel() if isinstance(given, np.ndarray) else given
    return [
        key if isinstance(key, str) else np.asarray(key, object).item().decode() for key in items
    ]
