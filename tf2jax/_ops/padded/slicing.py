"""Slices of a padded tensor, and slices whose length is traced."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.padded.common import array_of, dims_of, rows_at
from tf2jax._runtime import elements, padded, sizes
from tf2jax._runtime.checks import require
from tf2jax._runtime.elements import is_number
from tf2jax._runtime.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._runtime.values import to_device

_DOES_NOT_FIT = "The slice does not fit."


def _window(x: Any, axis: int, start: Any, stride: int, bound: Any) -> jax.Array:
    return rows_at(array_of(x), axis, start + jnp.arange(bound) * stride)


def _tensor(given: list[Any], like: Any) -> Any:
    return sizes.as_tensor(given, (len(given),), like.dtype)


@takes_padded("Slice", also_makes=True)
def slice_(call: PaddedCall) -> Any:
    call.only(0)
    x, (begins, counts) = call.inputs[0], map(sizes.sizes_in, call.inputs[1:])
    call.expect(len(begins) == len(counts) == len(x.shape))
    axes = {
        axis
        for axis, (begin, count) in enumerate(zip(begins, counts, strict=True))
        if not is_number(count) or (count == -1 and not is_number(begin))
    }
    axes |= {x.axis} if is_padded(x) else set()
    call.expect(len(axes) == 1)
    axis = axes.pop()
    own, begin, count = dims_of(x)[axis], begins[axis], counts[axis]
    for number in (n for n in (begin, count) if isinstance(n, int)):
        expect(number >= -1 and elements.less(x.shape[axis], number) is not True, _DOES_NOT_FIT)
    start, length, wanted = map(sizes.value_of, (begin, own, count))
    found = jnp.where(wanted == -1, length - start, wanted)
    require((start >= 0) & (found >= 0) & (found <= length - start), _DOES_NOT_FIT)
    bound = x.shape[axis] - (min(max(begin, 0), x.shape[axis]) if isinstance(begin, int) else 0)
    low, high = sizes.range_of(count)
    if is_number(count) and count >= 0:
        size = bound = count
    elif count == -1 and begin == 0:
        size = own
    elif low >= 0 and high <= bound:
        size, bound = count, high
    else:
        bound = min(bound, high) if low >= 0 else bound
        size = sizes.ranged(jnp.clip(found, 0, bound), 0, bound)
    begins[axis], counts[axis] = 0, bound
    rows = _window(x, axis, start, 1, bound)
    (result,) = call.run(rows, _tensor(begins, call.inputs[1]), _tensor(counts, call.inputs[2]))
    return padded.make(result, axis, size, call.origin)


def _clamped(end: Any, length: Any, stride: int) -> Any:
    """A slice's begin or end as Python reads it."""
    if isinstance(end, int):
        end = max(-(2**31) + 1, min(end, 2**31 - 1))
    position = jnp.where(end < 0, end + length, end)
    return jnp.clip(position, 0, length) if stride > 0 else jnp.clip(position, -1, length - 1)


def _most_rows(begin: Any, end: Any, stride: int, bound: Any) -> Any:
    """A bound on a slice's length. None is an open end."""
    if stride > 0 and isinstance(bound, int):
        if end is not None and sizes.range_of(end)[0] >= 0:
            bound = min(bound, sizes.range_of(end)[1])
        if isinstance(begin, int):
            bound = max(bound - begin, 0) if begin >= 0 else min(bound, -begin)
    return -(-bound // abs(stride))


def _has_fixed_length(begin: Any, end: Any, stride: int, dim: Any) -> bool:
    """Whether the ends are a known distance apart, and sure to lie within the axis."""
    if begin is None or end is None or not is_number(elements.subtract(end, begin)):
        return False
    reach = [*sizes.range_of(begin), *sizes.range_of(end), dim]
    return all(isinstance(n, int) for n in reach) and all(
        0 <= n <= dim - (stride < 0) for n in reach[:-1]
    )


@takes_padded("StridedSlice", also_makes=True)
def strided_slice(call: PaddedCall) -> Any:
    call.only(0)
    x, attrs, strides = call.inputs[0], dict(call.node.attrs), call.static(3)
    begins, ends = map(sizes.sizes_in, call.inputs[1:3])

    def has(mask: str, entry: int) -> bool:
        return bool(attrs[f"{mask}_mask"] >> entry & 1)

    # For each axis that an entry slices: that entry, and the axis of the result.
    entries: dict[int, tuple[int | None, int]] = {}
    given = [e for e in range(len(strides)) if not has("ellipsis", e) and not has("new_axis", e)]
    axis = place = 0
    for entry in [*range(len(strides)), None]:
        if entry is None or has("ellipsis", entry):
            count = len(x.shape) - (axis if entry is None else len(given))
            entries |= {axis + i: (None, place + i) for i in range(count)}
            axis, place = axis + count, place + count
        elif entry in given:
            entries[axis] = (entry, place)
            axis, place = axis + 1, place + (not has("shrink_axis", entry))
        else:
            place += 1

    def limits(entry: int) -> list[Any]:
        pairs = (("begin", begins), ("end", ends))
        return [None if has(mask, entry) else listed[entry] for mask, listed in pairs]

    traced = [
        axis
        for axis, (entry, _) in entries.items()
        if entry is not None
        and not has("shrink_axis", entry)
        and not all(map(is_number, limits(entry)))
    ]
    call.expect((is_padded(x) or len(traced) == 1) and len(entries) == len(x.shape))
    axis = x.axis if is_padded(x) else traced[0]
    entry, place = entries[axis]
    if entry is None or (
        not has("shrink_axis", entry) and limits(entry) == [None, None] and strides[entry] == 1
    ):
        return x.like(*call.run(x.harmless(), *call.inputs[1:]), place)

    length, stride = sizes.value_of(dims_of(x)[axis]), strides[entry]
    require(stride != 0, "A stride must not be 0.")
    if has("shrink_axis", entry):
        require(stride > 0, "An index that removes its axis needs a positive stride.")
        start = sizes.value_of(begins[entry])
        require((start >= -length) & (start < length), "An index is out of range.")
        start, bound, size = jnp.where(start < 0, start + length, start), 1, None
    else:
        begin, end = limits(entry)
        call.expect(is_padded(x) or not _has_fixed_length(begin, end, stride, x.shape[axis]))
        first, last = (0, length) if stride > 0 else (length - 1, -1)
        start = first if begin is None else _clamped(sizes.value_of(begin), length, stride)
        stop = last if end is None else _clamped(sizes.value_of(end), length, stride)
        bound = _most_rows(begin, end, stride, x.shape[axis])
        size = sizes.ranged(jnp.clip(-((start - stop) // stride), 0, bound), 0, bound)
        if begin in (None, 0) and stride == 1 and end is not None and not is_number(end):
            low, high = sizes.range_of(end)
            is_inside = low >= 0 and high <= sizes.range_of(dims_of(x)[axis])[0]
            size = end if is_inside or end == dims_of(x)[axis] else size
        attrs["begin_mask"] |= 1 << entry
        attrs["end_mask"] |= 1 << entry
    begins[entry], ends[entry], strides[entry] = 0, 1, 1
    bounds = [_tensor(listed, call.inputs[1]) for listed in (begins, ends, strides)]
    (result,) = call.run(_window(x, axis, start, stride, bound), *bounds, attrs=attrs)
    return to_device(result) if size is None else padded.make(result, place, size, call.origin)
