"""JAX's simplest primitives in NumPy, on numbers and on partly known elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tf2jax._values import symbolic_ints
from tf2jax._values.precision import kind_of
from tf2jax._values.symbolic_ints import UNKNOWN

# Each index takes a step in Python.
_MAX_GATHER_INDICES = 256


class NeedsXlaError(Exception):
    """NumPy would not give XLA's result for these operands."""


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - _remainder(a, b)) // b


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != "f" and not np.all(b):
        raise NeedsXlaError
    return np.fmod(a, b)


def _convert(a: np.ndarray, *, new_dtype: np.dtype, **_: Any) -> np.ndarray:
    if a.dtype == object:
        if kind_of(new_dtype) == "b":
            return _lift(lambda item: symbolic_ints.logical_not(symbolic_ints.equal(item, 0)))(a)
        is_index = kind_of(new_dtype) == "i" and new_dtype.itemsize >= 4
        return a if is_index else np.full(a.shape, UNKNOWN)
    if a.dtype.kind == "f" and new_dtype.kind in "iu":
        limits = np.iinfo(new_dtype)
        if not np.all((a >= limits.min) & (a < float(limits.max))):
            raise NeedsXlaError
    return a.astype(new_dtype)


def _broadcast(a: np.ndarray, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, a.shape, strict=True))
    return np.broadcast_to(a.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _window(slices: Iterable[slice]) -> Any:
    # The ellipsis keeps a scalar an array.
    return (*slices, ...)


def _slice(a: np.ndarray, *, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    steps = strides or [1] * a.ndim
    return a[_window(map(slice, start_indices, limit_indices, steps))]


def _dynamic_slice(a: np.ndarray, *starts: np.ndarray, slice_sizes: Any) -> np.ndarray:
    if any(start.dtype == object for start in starts):
        raise NeedsXlaError
    bounds = zip(starts, a.shape, slice_sizes, strict=True)
    firsts = [min(max(int(start), 0), dim - size) for start, dim, size in bounds]
    return a[_window(slice(f, f + size) for f, size in zip(firsts, slice_sizes, strict=True))]


def _gather(
    a: np.ndarray, indices: np.ndarray, *, dimension_numbers: Any, slice_sizes: Any, **_: Any
) -> np.ndarray:
    numbers = dimension_numbers
    is_long = indices.size > _MAX_GATHER_INDICES
    if indices.dtype == object or numbers.operand_batching_dims or is_long:
        raise NeedsXlaError
    slices = []
    for index in indices.reshape(math.prod(indices.shape[:-1]), indices.shape[-1]):
        starts = np.zeros(a.ndim, np.int64)
        starts[list(numbers.start_index_map)] = index
        if np.any((starts < 0) | (starts > np.subtract(a.shape, slice_sizes))):
            raise NeedsXlaError
        slices.append(_dynamic_slice(a, *starts, slice_sizes=slice_sizes))
    kept = [n for axis, n in enumerate(slice_sizes) if axis not in numbers.collapsed_slice_dims]
    gathered = np.array(slices, a.dtype).reshape((*indices.shape[:-1], *kept))
    return np.moveaxis(gathered, range(indices.ndim - 1, gathered.ndim), numbers.offset_dims)


def _pad(a: np.ndarray, value: np.ndarray, *, padding_config: Any) -> np.ndarray:
    if any(low < 0 or high < 0 or interior for low, high, interior in padding_config):
        raise NeedsXlaError
    sides = list(zip(padding_config, a.shape, strict=True))
    shape = [low + n + high for (low, high, _), n in sides]
    padded = np.full(shape, value, np.result_type(a, value))
    padded[_window(slice(low, low + n) for (low, _, _), n in sides)] = a
    return padded


def _iota(*, dtype: np.dtype, shape: Any, dimension: int, **_: Any) -> np.ndarray:
    steps = np.arange(shape[dimension]).astype(dtype)
    return _broadcast(steps, shape=shape, broadcast_dimensions=(dimension,))


def _reshape(a: np.ndarray, *, new_sizes: Any, dimensions: Any = None, **_: Any) -> np.ndarray:
    return (a if dimensions is None else a.transpose(dimensions)).reshape(new_sizes)


def _lift(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    def lifted(*arrays: np.ndarray) -> np.ndarray:
        objects = np.broadcast_arrays(*(array.astype(object) for array in arrays))
        result = np.empty(objects[0].shape, object)
        for index in np.ndindex(result.shape):
            result[index] = function(*(array[index] for array in objects))
        return result

    return lifted


def _elementwise(numeric: Callable[..., Any], partial: Any = None) -> Callable[..., np.ndarray]:
    def apply(*arrays: np.ndarray, **_: Any) -> np.ndarray:
        if not any(array.dtype == object for array in arrays):
            return numeric(*arrays)
        if partial is None or any(array.dtype.kind == "f" for array in arrays):
            raise NeedsXlaError
        return _lift(partial)(*arrays)

    return apply


def _reduction(ufunc: np.ufunc, partial: Callable[[Any, Any], Any]) -> Callable[..., np.ndarray]:
    def apply(a: np.ndarray, *, axes: Any, **_: Any) -> np.ndarray:
        if a.size == 0 and ufunc.identity is None:
            raise NeedsXlaError
        if a.dtype != object:
            return ufunc.reduce(a, tuple(axes), dtype=a.dtype)
        rows = np.moveaxis(a, axes, range(len(axes)))
        rows = rows.reshape(-1, *rows.shape[len(axes) :])
        return functools.reduce(_lift(partial), (rows[i, ...] for i in range(len(rows))))

    return apply


def _same(a: np.ndarray, **_: Any) -> np.ndarray:
    return a


def _not_less(a: Any, b: Any) -> Any:
    return symbolic_ints.logical_not(symbolic_ints.less(a, b))


# Primitives that only move elements, whatever their dtype.
MOVEMENT: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "copy": _same,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda a, *, dimensions: np.flip(a, dimensions),
    "select_n": _elementwise(
        lambda which, *cases: np.choose(which.astype(int), cases, mode="clip"), symbolic_ints.select
    ),
    "slice": _slice,
    "split": lambda a, *, sizes, axis: np.split(a, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda a, *, dimensions: a.squeeze(tuple(dimensions)),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "pvary": _same,
    "stop_gradient": _same,
    "tile": lambda a, *, reps: np.tile(a, reps),
    "transpose": lambda a, *, permutation: a.transpose(permutation),
    "unstack": lambda a, *, axis: [a.take(i, axis) for i in range(a.shape[axis])],
}

# Primitives whose result NumPy and XLA agree on for bools, integers and IEEE floats.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "abs": _elementwise(np.abs, symbolic_ints.absolute),
    "add": _elementwise(np.add, symbolic_ints.add),
    "and": _elementwise(np.bitwise_and, symbolic_ints.logical_and),
    "ceil": _elementwise(np.ceil),
    "clamp": _elementwise(
        lambda low, a, high: np.minimum(np.maximum(a, low), high),
        lambda low, a, high: symbolic_ints.minimum(symbolic_ints.maximum(a, low), high),
    ),
    "convert_element_type": _convert,
    "dim_as_value": lambda *, dim: np.array(dim, object),
    "div": _elementwise(_divide, symbolic_ints.divide),
    "eq": _elementwise(np.equal, symbolic_ints.equal),
    "floor": _elementwise(np.floor),
    "ge": _elementwise(np.greater_equal, _not_less),
    "gt": _elementwise(np.greater, lambda a, b: symbolic_ints.less(b, a)),
    "iota": _iota,
    "le": _elementwise(np.less_equal, lambda a, b: _not_less(b, a)),
    "lt": _elementwise(np.less, symbolic_ints.less),
    "max": _elementwise(np.maximum, symbolic_ints.maximum),
    "min": _elementwise(np.minimum, symbolic_ints.minimum),
    "mul": _elementwise(np.multiply, symbolic_ints.multiply),
    "ne": _elementwise(
        np.not_equal, lambda a, b: symbolic_ints.logical_not(symbolic_ints.equal(a, b))
    ),
    "neg": _elementwise(np.negative, symbolic_ints.negative),
    "not": _elementwise(np.invert, symbolic_ints.logical_not),
    "or": _elementwise(np.bitwise_or, symbolic_ints.logical_or),
    "reduce_and": _reduction(np.bitwise_and, symbolic_ints.logical_and),
    "reduce_max": _reduction(np.maximum, symbolic_ints.maximum),
    "reduce_min": _reduction(np.minimum, symbolic_ints.minimum),
    "reduce_or": _reduction(np.bitwise_or, symbolic_ints.logical_or),
    "reduce_prod": _reduction(np.multiply, symbolic_ints.multiply),
    "reduce_sum": _reduction(np.add, symbolic_ints.add),
    "rem": _elementwise(_remainder, symbolic_ints.remainder),
    "sign": _elementwise(lambda a: np.where(a == 0, a, np.sign(a)), symbolic_ints.sign),
    "sqrt": _elementwise(np.sqrt),
    "sub": _elementwise(np.subtract, symbolic_ints.subtract),
    "xor": _elementwise(np.bitwise_xor),
}

# The low bits of their results follow from the low bits of their operands.
MODULAR = frozenset({"add", "mul", "neg", "reduce_prod", "reduce_sum", "sub"})

# On elements these mean logic, which is not what they do to the bits of an integer.
LOGICAL = frozenset({"and", "not", "or", "reduce_and", "reduce_or"})
