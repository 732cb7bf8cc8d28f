"""Arithmetic in which NumPy gives TensorFlow's very bits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from tf2jax._eval.host_interpreter import in_numpy
from tf2jax._ops.image.resize import linear_taps
from tf2jax._ops.in_numpy.moving import is_modest


def _binary(function: Callable[..., Any], kinds: str, divides: bool = False) -> Callable[..., Any]:
    def kernel(x: ndarray, y: ndarray) -> Any:
        is_usual = x.dtype.kind in kinds and x.dtype == y.dtype and (not divides or y.min() > 0)
        return function(x, y) if is_usual else None

    return kernel


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    def kernel(x: ndarray, axes: ndarray, *, keep_dims: bool) -> Any:
        # The order of a sum of floats changes its last bits.
        if x.dtype.kind not in "bi" or axes.ndim > 1 or not x.ndim:
            return None
        return ufunc.reduce(x, tuple(axes.ravel().tolist()), x.dtype, keepdims=keep_dims)

    return kernel


for _names, _kernel in {
    "Add AddV2": _binary(np.add, "ifO"),
    "Sub": _binary(np.subtract, "if"),
    "Mul": _binary(np.multiply, "if"),
    "RealDiv": _binary(np.divide, "f"),
    "FloorDiv": _binary(np.floor_divide, "i", divides=True),
    "FloorMod": _binary(np.remainder, "i", divides=True),
    "Maximum": _binary(np.maximum, "i"),
    "Minimum": _binary(np.minimum, "i"),
    "Equal": _binary(np.equal, "bifO"),
    "NotEqual": _binary(np.not_equal, "bifO"),
    "Less": _binary(np.less, "if"),
    "LessEqual": _binary(np.less_equal, "if"),
    "Greater": _binary(np.greater, "if"),
    "GreaterEqual": _binary(np.greater_equal, "if"),
    "LogicalAnd": _binary(np.logical_and, "b"),
    "LogicalOr": _binary(np.logical_or, "b"),
    "LogicalNot": lambda x: ~x,
    "Neg": lambda x: -x,
    "Sum": _reduction(np.add),
    "Prod": _reduction(np.multiply),
    "Max": _reduction(np.maximum),
    "Min": _reduction(np.minimum),
    "All": _reduction(np.logical_and),
    "Any": _reduction(np.logical_or),
}.items():
    in_numpy(_names)(_kernel)


@in_numpy("Cast")
def cast(x: ndarray, *, DstT: np.dtype, Truncate: bool) -> Any:
    return None if Truncate or x.dtype.kind not in "biu" else x.astype(DstT, copy=False)


@in_numpy("Range")
def range_(start: ndarray, limit: ndarray, delta: ndarray) -> Any:
    first, end, step = start.tolist(), limit.tolist(), delta.tolist()
    is_usual = start.dtype.kind == "i" and step > 0 and is_modest([end - first])
    return np.arange(first, end, step, dtype=start.dtype) if is_usual else None


@in_numpy("Cumsum")
def cumsum(x: ndarray, axis: ndarray, *, exclusive: bool, reverse: bool) -> Any:
    if x.dtype.kind != "i" or reverse or not x.ndim:
        return None
    sums = x.cumsum(axis.tolist(), x.dtype)
    return sums - x if exclusive else sums


def _counts(
    rows: Any, count: int, bins: ndarray, size: ndarray, weights: ndarray, is_binary: bool
) -> Any:
    """For each of `count` rows, how often each bin is among those that `rows` assigns to it."""
    width = size.tolist()
    if weights.size or bins.min(initial=0) < 0 or not is_modest([count, width]):
        return None
    counts = np.zeros(count * width, weights.dtype)
    places = (rows * width + bins)[bins < width]
    np.add.at(counts, places, counts.dtype.type(1))
    if is_binary:
        counts[places] = 1
    return counts.reshape(count, width)


@in_numpy("Bincount DenseBincount")
def bincount(bins: ndarray, size: ndarray, weights: ndarray, *, binary_output: bool = False) -> Any:
    if bins.ndim != 1:
        return None
    counts = _counts(0, 1, bins, size, weights, binary_output)
    return None if counts is None else counts[0]


@in_numpy("RaggedBincount")
def ragged_bincount(
    splits: ndarray, bins: ndarray, size: ndarray, weights: ndarray, *, binary_output: bool
) -> Any:
    if not (splits[0] == 0 and bins.shape == (splits[-1],)):
        return None
    rows = np.arange(len(splits) - 1).repeat(np.diff(splits))
    return _counts(rows, len(splits) - 1, bins, size, weights, binary_output)


@in_numpy("SparseBincount")
def sparse_bincount(
    indices: ndarray, bins: ndarray, shape: ndarray, size: ndarray, weights: ndarray, *,
    binary_output: bool,
) -> Any:  # fmt: skip
    is_matrix = shape.shape == (2,) and indices.shape == (*bins.shape, 2)
    if not (is_matrix and ((indices >= 0) & (indices < shape)).all()):
        return None
    return _counts(indices[:, 0], shape[0].item(), bins, size, weights, binary_output)


@in_numpy("UnsortedSegmentSum")
def unsorted_segment_sum(data: ndarray, ids: ndarray, count: ndarray) -> Any:
    shape = (count.item(), *data.shape[1:])
    if not (ids.ndim and ids.shape == data.shape[:1] and ids.min() >= 0 and is_modest(shape)):
        return None
    sums = np.zeros(shape, data.dtype)
    np.add.at(sums, ids, data)
    return sums


@in_numpy("SegmentSum")
def segment_sum(data: ndarray, ids: ndarray) -> Any:
    return unsorted_segment_sum(data, ids, ids[-1] + 1) if (ids[1:] >= ids[:-1]).all() else None


@in_numpy("Assert")
def assert_(condition: ndarray, data: list[ndarray]) -> Any:
    return [] if condition.tolist() is True else None


@functools.lru_cache(4096)
def _taps(old: int, new: int, depth: int, corners: bool, half_pixel: bool) -> list[ndarray]:
    """Both ends of each new line, and its weight, for lines of `depth` numbers that lie flat."""
    *ends, shares = linear_taps(old, new, corners, half_pixel)
    lines = np.clip(ends, 0, old - 1).astype(np.intp)
    return [(lines[..., None] * depth + np.arange(depth)).reshape(2, -1), shares.repeat(depth)]


@in_numpy("ResizeBilinear")
def resize_bilinear(
    images: ndarray, size: ndarray, *, align_corners: bool, half_pixel_centers: bool
) -> Any:
    (count, height, width, depth), new = images.shape, size.tolist()
    if not (images.size and min(new) > 0 and is_modest([count, *new, depth])):
        return None
    rows, down = _taps(height, new[0], 1, align_corners, half_pixel_centers)
    columns, across = _taps(width, new[1], depth, align_corners, half_pixel_centers)
    if new == [height, width]:
        return images.astype(np.float32)
    lines = images.reshape(count, height, width * depth).take(rows, 1)
    left, right = (lines.take(ends, 3).astype(np.float32) for ends in columns)
    right -= left
    right *= across
    right += left
    top, bottom = right[:, 0], right[:, 1]
    return (top + (bottom - top) * down[:, None]).reshape(count, *new, depth)
