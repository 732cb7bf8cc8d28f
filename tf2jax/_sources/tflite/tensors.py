"""The tensors of a TFLite model: their types, their quantisation and their stored values."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tf2jax._formats import dtypes
from tf2jax._formats.budgets import Budget
from tf2jax._formats.tensors import split_strings
from tf2jax._formats.tflite import enum_name
from tf2jax.errors import ModelFormatError, UnsupportedError

FLOAT32, INT32, INT64 = map(np.dtype, (np.float32, np.int32, np.int64))
_SPECIAL = {"STRING": dtypes.STRING, "RESOURCE": dtypes.RESOURCE, "VARIANT": dtypes.VARIANT}
_SPECIAL |= {"INT4": np.dtype(np.int8)}


def item(listed: Any, index: int, what: str) -> Any:
    if not 0 <= index < len(listed):
        raise ModelFormatError(f"The model refers to {what} {index}, which it lacks.")
    return listed[index]


class Quantization(NamedTuple):
    """A value is `scale * (stored - zero_point)`, with one pair in all, or along `axis`."""

    scales: np.ndarray
    zero_points: np.ndarray
    axis: int

    def along(self, numbers: np.ndarray, rank: int) -> np.ndarray:
        # Some converters give a bias the axis of its kernel.
        trailing = max(rank - 1 - self.axis, 0)
        return numbers.reshape((-1, *[1] * trailing) if len(numbers) > 1 else ())


def _sparse_places(sparsity: Any, shape: tuple[int, ...], count: int) -> tuple[np.ndarray, ...]:
    """Where each of the stored values belongs. Each level is dense, or as in CSR."""
    slots, levels = np.zeros(1, np.int64), list[np.ndarray]()
    for level in sparsity.dim_metadata:
        if enum_name("DimensionType", level.format) == "DENSE":
            starts, sizes = slots * level.dense_size, np.full(len(slots), level.dense_size)
        else:
            bounds = np.asarray(level.array_segments.values, np.int64)
            starts, sizes = bounds[slots], bounds[slots + 1] - bounds[slots]
        if sizes.sum() > max(count, math.prod(shape)):
            raise ValueError("its sparse indices do not fit its shape")
        steps = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        slots = np.repeat(starts, sizes) + steps
        if enum_name("DimensionType", level.format) != "DENSE":
            steps = np.asarray(level.array_indices.values, np.int64)[slots]
        levels = [*(np.repeat(outer, sizes) for outer in levels), steps]
    places = {}
    for axis, level, steps in zip(
        sparsity.traversal_order, sparsity.dim_metadata, levels, strict=True
    ):
        if axis < len(shape):
            places[axis] = steps
        else:  # It runs through a block.
            axis = sparsity.block_map[axis - len(shape)]
            places[axis] = places[axis] * level.dense_size + steps
    return tuple(places[axis] for axis in range(len(shape)))


class LiteTensor:
    """With `dequantize`, one that is stored quantised shows as a float tensor."""

    def __init__(self, record: Any, model: Any, dequantize: bool) -> None:
        self.record, self.name, self._dequantize = record, record.name, dequantize
        self.shape = tuple(map(int, record.shape))
        self.type_name = enum_name("TensorType", record.type)
        self.data = item(model.buffers, record.buffer, "buffer").data if record.buffer else ()
        self.is_constant = not record.is_variable and bool(len(self.data) or record.sparsity)
        if min(self.shape, default=0) < 0 or len(self.shape) > 64:
            raise ModelFormatError(f"The tensor {self.name!r} has the shape {self.shape[:64]}.")

    @functools.cached_property
    def stored_dtype(self) -> np.dtype:
        try:
            if "INT2" in self.type_name or self.type_name == "UINT4":
                raise KeyError
            return _SPECIAL.get(self.type_name) or dtypes.from_name(self.type_name.lower())
        except KeyError:
            raise UnsupportedError(f"tensors of type {self.type_name}") from None

    @functools.cached_property
    def stored_quantization(self) -> Quantization | None:
        found = self.record.quantization
        if found and found.details_type:
            raise UnsupportedError(enum_name("QuantizationDetails", found.details_type))
        if not (found and np.any(found.scale)) or self.stored_dtype.kind not in "iu":
            return None
        zeros = found.zero_point if len(found.zero_point) else [0]
        limits = np.iinfo(self.stored_dtype)
        is_valid = np.all(np.isfinite(found.scale) & (found.scale >= 0))
        if not (is_valid and limits.min <= min(zeros) <= max(zeros) <= limits.max):
            raise ModelFormatError(f"The tensor {self.name!r} has a wrong scale or zero point.")
        zeros = np.broadcast_to(zeros, found.scale.shape)
        return Quantization(found.scale, zeros, found.quantized_dimension)

    @property
    def quantization(self) -> Quantization | None:
        return None if self._dequantize else self.stored_quantization

    @property
    def dtype(self) -> np.dtype:
        return FLOAT32 if self._dequantize and self.stored_quantization else self.stored_dtype

    @property
    def _single(self) -> Quantization:
        if (found := self.stored_quantization) is None:
            raise UnsupportedError(f"{self.type_name} without a scale")
        if len(found.scales) > 1:
            raise UnsupportedError("activations with a scale for each channel")
        return found

    @property
    def scale(self) -> np.float32:
        return self._single.scales[0]

    @property
    def zero_point(self) -> int:
        return int(self._single.zero_points[0])

    def _elements(self) -> np.ndarray:
        data = np.asarray(self.data, np.uint8)
        if self.type_name == "STRING":
            bounds = np.frombuffer(data, "<i4", math.prod(self.shape) + 1, 4)
            return split_strings(data[: bounds[-1]].tobytes(), bounds[0], np.diff(bounds).tolist())
        if self.type_name == "INT4":
            nibbles = np.stack([data << 4, data], 1).view(np.int8).ravel() >> 4
            return nibbles if self.record.sparsity else nibbles[: math.prod(self.shape)]
        return data.view(self.stored_dtype)

    def value(self, expansion: Budget) -> np.ndarray:
        size = math.prod(self.shape) * self.dtype.itemsize
        expansion.spend(size, "With {!r}, the weights grow by {} bytes.", self.name)
        try:
            values = self._elements()
            if sparsity := self.record.sparsity:
                dense = np.zeros(self.shape, values.dtype)
                dense[_sparse_places(sparsity, self.shape, len(values))] = values
                values = dense
            values = values.reshape(self.shape)
        except (ValueError, LookupError, AttributeError) as error:
            raise ModelFormatError(f"The tensor {self.name!r} is damaged ({error}).") from None
        if not (self._dequantize and (found := self.stored_quantization)):
            return values
        zeros, scales = (found.along(x, values.ndim) for x in (found.zero_points, found.scales))
        return np.asarray((values - zeros) * scales.astype(np.float64), FLOAT32)
