"""Resolving the bounds, strides and masks of a strided slice against a shape."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._ops.arrays.arguments import Dims, expect
from tf2jax._ops.slicing.windows import Span
from tf2jax._values import symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.tensors import elements_of, to_indices
from tf2jax.errors import DynamicShapeError

_INT32_MAX = np.iinfo(np.int32).max


@dataclasses.dataclass(frozen=True)
class Masks:
    begin: int
    end: int
    ellipsis: int
    new_axis: int
    shrink_axis: int


@dataclasses.dataclass
class Selection:
    """A span per axis of the sliced array, and the shape that TensorFlow gives the result."""

    spans: list[Span] = dataclasses.field(default_factory=list)
    shape: list[Any] = dataclasses.field(default_factory=list)

    def add(self, span: Span) -> None:
        self.spans.append(span)
        self.shape.append(span.size)


def _is_traced(index: Any) -> bool:
    return isinstance(index, jax.Array)


def _from_front(index: Any, dim: Any) -> Any:
    if _is_traced(index):
        return jnp.where(index < 0, index + dim, index)
    return index + dim if index < 0 else index


def _single(index: Any, dim: Any, axis: int) -> Span:
    position = _from_front(index, dim)
    if _is_traced(position):
        require((position >= 0) & (position < dim), f"An index on axis {axis} is out of range.")
        expect(dim != 0, f"Axis {axis} is empty, so it cannot be indexed.")
    else:
        is_outside = symbolic_ints.logical_or(
            symbolic_ints.less(position, 0), symbolic_ints.less(dim - 1, position)
        )
        expect(
            is_outside is not True,
            f"The index {index} is out of range for axis {axis} of size {dim}.",
        )
    return Span(position, 1)


def _clipped(bound: Any, dim: Any, low: int) -> Any:
    """A bound from the front, within `low` (0, or -1 going backwards) and `dim + low`."""
    if isinstance(bound, int) and abs(bound) >= _INT32_MAX and not isinstance(dim, int):
        return dim + low if bound > 0 else low
    return jax.core.min_dim(jax.core.max_dim(_from_front(bound, dim), low), dim + low)


def _span(first: Any, length: Any, stride: int) -> Span:
    """From `first`, over `length` positions in the direction of `stride`."""
    step = abs(stride)
    size = jax.core.max_dim(0, (length + step - 1) // step)
    start = first if stride > 0 else first - (size - 1) * step
    return Span(start, size, 1 if size == 1 else step, stride < 0)


def _known_range(begin: Any, end: Any, stride: int, dim: Any) -> Span:
    low = 0 if stride > 0 else -1
    front, back = (0, dim) if stride > 0 else (dim - 1, -1)
    first = front if begin is None else _clipped(begin, dim, low)
    last = back if end is None else _clipped(end, dim, low)
    return _span(first, last - first if stride > 0 else first - last, stride)


def _traced_range(begin: Any, end: Any, gap: Any, stride: int, dim: Any) -> Span:
    """A range of known length at a traced place."""
    if begin is None or end is None or not symbolic_ints.is_number(gap):
        raise DynamicShapeError(
            "The length of this slice depends on traced values. Pass its bounds as Python or"
            " NumPy values, or call the function outside `jit`."
        )
    low, sign = (0, 1) if stride > 0 else (-1, -1)
    first, last = (jnp.clip(_from_front(bound, dim), low, dim + low) for bound in (begin, end))
    span = _span(first, jax.core.min_dim(sign * gap, dim), stride)
    is_whole = jnp.maximum(0, (sign * (last - first) + abs(stride) - 1) // abs(stride)) == span.size
    require(
        is_whole,
        "A slice with traced bounds crosses an edge, which changes its length. Call the function"
        " outside `jit`.",
        DynamicShapeError,
    )
    return span


def select(shape: Dims, begin: Any, end: Any, strides: np.ndarray, masks: Masks) -> Selection:
    """`begin` and `end` are values of the graph; `strides` is known."""
    expect(
        strides.ndim == 1 and begin.shape == end.shape == strides.shape,
        f"begin, end and strides must be vectors of one length, not {begin.shape}, {end.shape}"
        f" and {strides.shape}.",
    )
    expect(masks.ellipsis & (masks.ellipsis - 1) == 0, "A slice can have only one ellipsis.")
    count, begins, ends = len(strides), to_indices(begin), to_indices(end)
    indexing = [i for i in range(count) if not (masks.ellipsis | masks.new_axis) >> i & 1]
    expect(len(indexing) <= len(shape), f"Too many indices for the shape {shape}.")
    selection = Selection()

    def take_whole_axes(until: int) -> None:
        for dim in shape[len(selection.spans) : until]:
            selection.add(Span(0, dim))

    for i, stride in enumerate(strides.tolist()):
        axis = len(selection.spans)
        if masks.ellipsis >> i & 1:
            take_whole_axes(len(shape) - sum(later > i for later in indexing))
            continue
        if masks.new_axis >> i & 1:
            selection.shape.append(1)
            continue
        expect(stride != 0, "A stride cannot be 0.")
        if masks.shrink_axis >> i & 1:
            expect(stride > 0, "An index that removes its axis needs a positive stride.")
            selection.spans.append(_single(begins[i], shape[axis], axis))
            continue
        first = None if masks.begin >> i & 1 else begins[i]
        last = None if masks.end >> i & 1 else ends[i]
        if _is_traced(first) or _is_traced(last):
            gap = symbolic_ints.subtract(elements_of(end).item(i), elements_of(begin).item(i))
            span = _traced_range(first, last, gap, stride, shape[axis])
        else:
            span = _known_range(first, last, stride, shape[axis])
        selection.add(span)
    take_whole_axes(len(shape))
    return selection
