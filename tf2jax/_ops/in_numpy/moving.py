"""Shapes, and ops that move elements, which may be strings."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from tf2jax._config import get_config
from tf2jax._eval.host_interpreter import in_numpy, unchanged
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.plumbing import const

in_numpy("Const")(const)
in_numpy("Identity IdentityN")(unchanged)


def is_modest(shape: Sequence[int]) -> bool:
    """Whether these are sizes, of a tensor that is sure to be within the limits."""
    limits = (get_config("max_tensor_bytes"), get_config("max_expanded_bytes"))
    size = 8 * math.prod(shape)
    return min(shape, default=0) >= 0 and all(most is None or size <= most for most in limits)


def _is_within(indices: ndarray) -> bool:
    """NumPy refuses an index that is too large, but counts a negative one from the end."""
    return bool(indices.size and indices.min() >= 0)


@in_numpy("StopGradient")
def stop_gradient(x: ndarray) -> Any:
    return x


@in_numpy("Shape")
def shape_of(x: ndarray, *, out_type: np.dtype) -> Any:
    return np.array(x.shape, out_type)


@in_numpy("Size")
def size_of(x: ndarray, *, out_type: np.dtype) -> Any:
    return np.array(x.size, out_type)


@in_numpy("Rank")
def rank_of(x: ndarray) -> Any:
    return np.array(x.ndim, np.int32)


@in_numpy("Reshape")
def reshape(x: ndarray, shape: ndarray) -> Any:
    return x.reshape(dims) if min(dims := shape.tolist(), default=0) >= -1 else None


@in_numpy("Squeeze")
def squeeze(x: ndarray, *, squeeze_dims: tuple[int, ...]) -> Any:
    return x.squeeze(squeeze_dims or None) if x.ndim else None


@in_numpy("ExpandDims")
def expand_dims(x: ndarray, axis: ndarray) -> Any:
    at = range(x.ndim + 1)[axis.item()]
    return x.reshape(*x.shape[:at], 1, *x.shape[at:])


@in_numpy("Transpose")
def transpose(x: ndarray, order: ndarray) -> Any:
    return x.transpose(axes) if min(axes := order.tolist()) >= 0 else None


@in_numpy("Pack")
def pack(parts: list[ndarray], *, axis: int) -> Any:
    # It is several times faster than `stack`, but would nest arrays of strings.
    return np.array(parts) if axis == 0 and parts[0].dtype != STRING else np.stack(parts, axis)


@in_numpy("Unpack")
def unpack(x: ndarray, *, num: int, axis: int) -> Any:
    rows = np.moveaxis(x, axis, 0)
    return [rows[i, ...] for i in range(num)] if len(rows) == num else None


@in_numpy("ConcatV2")
def concat(parts: list[ndarray], axis: ndarray) -> Any:
    return np.concatenate(parts, axis.tolist())


@in_numpy("Slice")
def slice_(x: ndarray, begins: ndarray, sizes: ndarray) -> Any:
    window: list[Any] = []
    for begin, size, dim in zip(begins.tolist(), sizes.tolist(), x.shape, strict=True):
        end = dim if size == -1 else begin + size
        if not 0 <= begin <= end <= dim:
            return None
        window.append(slice(begin, end))
    return x[(*window, ...)]


@functools.lru_cache(1024)
def _index(masks: tuple[int, ...], count: int, *bounds: int) -> Any:
    index: list[Any] = []
    for i in range(count):
        begin, end, stride = bounds[i::count]
        is_first, is_last, is_ellipsis, is_new, is_shrunk = (mask >> i & 1 for mask in masks)
        if stride == 0 or (is_shrunk and (stride < 0 or is_first or is_last)):
            return None
        ends = slice(None if is_first else begin, None if is_last else end, stride)
        index.append(... if is_ellipsis else None if is_new else begin if is_shrunk else ends)
    is_sound = count and not any(mask >> count for mask in masks)
    return None if not is_sound else tuple(index) if ... in index else (*index, ...)


@in_numpy("StridedSlice")
def strided_slice(
    x: ndarray, begins: ndarray, ends: ndarray, strides: ndarray, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Any:  # fmt: skip
    if not begins.shape == ends.shape == strides.shape:
        return None
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    index = _index(masks, len(begins), *begins.tolist(), *ends.tolist(), *strides.tolist())
    return None if index is None else x[index]


@in_numpy("GatherV2")
def gather(x: ndarray, indices: ndarray, axis: ndarray, *, batch_dims: int) -> Any:
    if batch_dims or not x.ndim or (indices.size and not _is_within(indices)):
        return None
    found = x.take(indices, axis.tolist())
    return found if indices.ndim else np.asarray(found, x.dtype)


@in_numpy("GatherNd")
def gather_nd(x: ndarray, indices: ndarray) -> Any:
    is_usual = indices.ndim > 1 and x.size and _is_within(indices)
    return x[tuple(np.moveaxis(indices, -1, 0))] if is_usual else None


@in_numpy("Fill")
def fill(shape: ndarray, value: ndarray) -> Any:
    dims = shape.tolist()
    return np.full(dims, value, value.dtype) if not value.ndim and is_modest(dims) else None


@in_numpy("BroadcastTo")
def broadcast_to(x: ndarray, shape: ndarray) -> Any:
    dims = tuple(shape.tolist())
    return x if x.shape == dims else np.broadcast_to(x, dims) if is_modest(dims) else None


@in_numpy("ZerosLike")
def zeros_like(x: ndarray) -> Any:
    return np.full(x.shape, b"" if x.dtype == STRING else 0, x.dtype)


@in_numpy("OnesLike")
def ones_like(x: ndarray) -> Any:
    return np.ones(x.shape, x.dtype)


@in_numpy("Tile")
def tile(x: ndarray, multiples: ndarray) -> Any:
    times = multiples.tolist()
    return np.tile(x, times) if len(times) == x.ndim and is_modest([*times, x.size]) else None


@in_numpy("Pad PadV2")
def pad(x: ndarray, widths: ndarray, value: ndarray | None = None) -> Any:
    sides = list(zip(widths.tolist(), x.shape, strict=True))
    dims = np.array([before + n + after for (before, after), n in sides])
    result = fill(dims, zeros_like(np.empty((), x.dtype)) if value is None else value)
    if result is None or not _is_within(widths):
        return None
    result[tuple(slice(before, before + n) for (before, _), n in sides)] = x
    return result


@in_numpy("SelectV2")
def where(condition: ndarray, x: ndarray, y: ndarray) -> Any:
    return np.where(condition, x, y)


@in_numpy("Select")
def select(condition: ndarray, x: ndarray, y: ndarray) -> Any:
    return np.where(condition, x, y) if condition.shape == x.shape == y.shape else None


@in_numpy("SparseToDense")
def sparse_to_dense(indices: ndarray, shape: ndarray, values: ndarray, default: ndarray) -> Any:
    dense = fill(shape, default)
    if dense is None or indices.ndim != 2 or values.shape not in ((), indices.shape[:1]):
        return None
    places = np.ravel_multi_index(tuple(indices.T), dense.shape)
    dense.ravel()[places] = values
    return dense if (places[1:] > places[:-1]).all() else None
