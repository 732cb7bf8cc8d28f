"""TensorProto and TensorShapeProto as NumPy arrays and tuples."""

from __future__ import annotations

import itertools
import math
import sys

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.budgets import Budget
from tf2jax._formats.protos import Message
from tf2jax._formats.varints import read_varints, varints
from tf2jax.errors import ModelFormatError, UnsupportedError

_MAX_RANK = 64  # NumPy's limit.
_MAX_ELEMENTS = sys.maxsize // 16  # So that the size in bytes fits, for any dtype.

# The repeated field that holds each dtype, and the type of that field.
_FIELDS = {
    "bool": ("bool_val", "bool"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "float16": ("half_val", "int32"),
    "bfloat16": ("half_val", "int32"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
}


def decode_shape(shape: Message) -> tuple[int | None, ...] | None:
    """A TensorShapeProto, with None for an unknown dimension or an unknown rank."""
    if shape.unknown_rank:
        return None
    return tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def decode_static_shape(shape: Message) -> tuple[int, ...]:
    """The TensorShapeProto of a stored tensor, which must be fully known."""
    dims = tuple(dim.size for dim in shape.dim)
    if shape.unknown_rank or any(dim < 0 for dim in dims):
        raise ModelFormatError(f"A stored tensor has the unknown shape {decode_shape(shape)}.")
    if len(dims) > _MAX_RANK or math.prod(dim for dim in dims if dim) > _MAX_ELEMENTS:
        raise ModelFormatError(f"A stored tensor has the impossible shape {dims}.")
    return dims


def require_data_dtype(dtype: np.dtype) -> None:
    """Refuses the dtypes whose values are objects of TensorFlow's runtime."""
    if dtype in (dtypes.RESOURCE, dtypes.VARIANT):
        raise UnsupportedError(
            f"A stored tensor of dtype {dtypes.dtype_name(dtype)} cannot be read."
        )


def decode_tensor(tensor: Message, expansion: Budget | None = None) -> np.ndarray:
    """The value of a TensorProto, read-only. Strings are `bytes` in an object array.

    `expansion` adds up, over several tensors, the bytes that they declare and do not store.
    """
    dtype = dtypes.from_enum(tensor.dtype)
    require_data_dtype(dtype)
    shape = decode_static_shape(tensor.tensor_shape)
    size = math.prod(shape)
    if size == 0:
        array = np.empty(shape, dtype)
    elif content := tensor.tensor_content:  # Each access to the field copies it.
        array = _from_content(content, dtype, size).reshape(shape)
    else:
        values = listed_values(tensor, dtype)[:size]
        if len(values) < size:
            (expansion or Budget("max_expanded_bytes")).spend(
                (size - len(values)) * dtype.itemsize,
                "With a constant of shape {}, the model declares {} bytes that it does not store.",
                shape,
            )
        array = _fill(values, shape)
    array.flags.writeable = False
    return array


def encode_tensor(array: np.ndarray, lists_strings: bool = True) -> bytes:
    """A TensorProto, byte for byte as TensorFlow writes it, which has two forms for strings."""
    shape = {"dim": [{"size": size} for size in array.shape]}
    tensor = protos.TensorProto(dtype=dtypes.to_enum(array.dtype), tensor_shape=shape)
    if array.dtype != dtypes.STRING:
        tensor.tensor_content = little_endian_bytes(array).tobytes()
    elif lists_strings:
        tensor.string_val.extend(array.flat)
    else:
        tensor.tensor_content = b"".join([varints(*map(len, array.flat)), *array.flat])
    return bytes(tensor.SerializeToString())


def little_endian_bytes(array: np.ndarray) -> np.ndarray:
    """The elements of a numeric array as a byte vector, as TensorFlow's files hold them."""
    content = np.ascontiguousarray(array).reshape(-1)
    return (content if sys.byteorder == "little" else content.byteswap()).view(np.uint8)


def listed_values(tensor: Message, dtype: np.dtype) -> np.ndarray:
    """The values in the field of a TensorProto that is meant for `dtype`, as a vector."""
    if dtype.name.startswith(("float8_", "float4_")):
        return np.frombuffer(tensor.float8_val, dtype)
    if dtype == dtypes.STRING:
        return np.fromiter(tensor.string_val, object, len(tensor.string_val))
    name, field_type = _FIELDS.get(dtype.name, ("int_val", "int32"))
    values = np.array(getattr(tensor, name), field_type)
    if name == "half_val":  # It holds bit patterns.
        return values.astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return values[: len(values) // 2 * 2].view(dtype)
    return values.astype(dtype, copy=False)


def split_strings(data: bytes, start: int, lengths: list[int]) -> np.ndarray:
    """The strings that fill `data` from `start` to its end, as a vector."""
    if start + sum(lengths) != len(data):
        raise ModelFormatError("The lengths of a tensor's strings do not match its size.")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=start))
    return np.fromiter((data[begin:end] for begin, end in bounds), object, len(lengths))


def _from_content(content: bytes, dtype: np.dtype, size: int) -> np.ndarray:
    if dtype == dtypes.STRING:
        lengths, start = read_varints(content, 0, size)
        return split_strings(content, start, lengths)
    if len(content) != size * dtype.itemsize:
        raise ModelFormatError(
            f"A tensor of {size} {dtype.name} values holds {len(content)} bytes, "
            f"not {size * dtype.itemsize}."
        )
    return np.frombuffer(content, dtype)


def _fill(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Repeats the last value, or zero if there is none, until `shape` is full."""
    size = math.prod(shape)
    if len(values) == 0:
        values = np.full(1, b"" if values.dtype == dtypes.STRING else 0, values.dtype)
    if len(values) == size:
        return values.reshape(shape)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    try:
        array = np.empty(size, values.dtype)
    except MemoryError:
        raise ModelFormatError(f"A tensor of shape {shape} does not fit in memory.") from None
    array[: len(values)] = values
    array[len(values) :] = values[-1:]
    return array.reshape(shape)
