"""TensorFlow's DataType enum as NumPy dtypes."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from tf2jax.errors import ModelFormatError, UnsupportedError

STRING = np.dtype(object)
RESOURCE = np.dtype([("resource", "u1")])
VARIANT = np.dtype([("variant", "u1")])
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALF_FLOATS = (np.dtype(np.float16), BFLOAT16)

_REF_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT + 100, and so on.

_TYPES: dict[int, Any] = {
    1: np.float32,
    2: np.float64,
    3: np.int32,
    4: np.uint8,
    5: np.int16,
    6: np.int8,
    7: STRING,
    8: np.complex64,
    9: np.int64,
    10: np.bool_,
    11: np.int8,  # qint8
    12: np.uint8,  # quint8
    13: np.int32,  # qint32
    14: BFLOAT16,
    15: np.int16,  # qint16
    16: np.uint16,  # quint16
    17: np.uint16,
    18: np.complex128,
    19: np.float16,
    20: RESOURCE,
    21: VARIANT,
    22: np.uint32,
    23: np.uint64,
    24: ml_dtypes.float8_e5m2,
    25: ml_dtypes.float8_e4m3fn,
    26: ml_dtypes.float8_e4m3fnuz,
    27: ml_dtypes.float8_e4m3b11fnuz,
    28: ml_dtypes.float8_e5m2fnuz,
    29: ml_dtypes.int4,
    30: ml_dtypes.uint4,
    31: ml_dtypes.int2,
    32: ml_dtypes.uint2,
    33: ml_dtypes.float4_e2m1fn,
}
_DTYPES = {enum: np.dtype(type_) for enum, type_ in _TYPES.items()}
_QUANTIZED = (11, 12, 13, 15, 16)
_NAMES = {STRING: "string", RESOURCE: "resource", VARIANT: "variant"}


def from_enum(enum: int) -> np.dtype:
    """The dtype of a DataType. Reference types give their base, quantized ones their storage."""
    dtype = _DTYPES.get(enum - _REF_OFFSET if enum > _REF_OFFSET else enum)
    if dtype is not None:
        return dtype
    if enum <= 0:
        raise ModelFormatError(f"A dtype is missing or invalid (DataType {enum}).")
    raise UnsupportedError(
        f"DataType {enum} is unknown; the model may come from a newer TensorFlow."
    )


def to_enum(dtype: np.dtype) -> int:
    """The plain DataType of a dtype, never a quantized one."""
    return next(e for e, other in _DTYPES.items() if other == dtype and e not in _QUANTIZED)


def from_name(name: str) -> np.dtype:
    """The dtype of numbers that `dtype_name` calls so. Any other name raises KeyError."""
    return {dtype.name: dtype for dtype in _DTYPES.values() if dtype not in _NAMES}[name]


def dtype_name(dtype: np.dtype) -> str:
    """TensorFlow's name for a dtype, such as "float32" or "string"."""
    dtype = np.dtype(dtype)
    return _NAMES.get(dtype, dtype.name)
