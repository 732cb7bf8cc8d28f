"""Slices of a padded tensor, and slices whose length is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tf2jax._eval.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.padded.common import array_of, dims_of, rows_at
from tf2jax._values import padded, sizes, symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import elements_of, known, to_device

_DOES_NOT_FIT = "The slice does not fit."


def _window(x: Any, axis: int, start: Any, stride: int, bound: Any) -> jax.Array:
    return rows_at(array_of(x), axis, start + jnp.arange(bound) * stride)


def _tensor(given: list[Any], like: Any) -> Any:
    return sizes.as_tensor(given, (len(given),), like.dtype)


def _ends_at_traced_distance(call: PaddedCall) -> bool:
    pairs = zip(elements_of(call.inputs[1]).flat, elements_of(call.inputs[2]).flat, strict=False)
    return any(count == -1 and not is_number(begin) for begin, count in pairs)


@takes_padded("Slice", also_makes=_ends_at_traced_distance)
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
        expect(
            number >= -1 and symbolic_ints.less(x.shape[axis], number) is not True, _DOES_NOT_FIT
        )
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
    if begin is None or end is None or not is_number(symbolic_ints.subtract(end, begin)):
        return False
    reach = [*sizes.range_of(begin), *sizes.range_of(end), dim]
    return all(isinstance(n, int) for n in reach) and all(
        0 <= n <= dim - (stride < 0) for n in reach[:-1]
    )


class _Slicing:
    """The entries of a StridedSlice."""

    def __init__(self, call: PaddedCall, read: Callable[[Any], list[Any]]) -> None:
        self._attrs, rank, count = call.node.attrs, len(call.inputs[0].shape), len(call.static(3))
        self.begins, self.ends = map(read, call.inputs[1:3])
        # For each axis that an entry slices: that entry, and the axis of the result.
        self.entries: dict[int, tuple[int | None, int]] = {}
        given = [
            e for e in range(count) if not (self.has("ellipsis", e) or self.has("new_axis", e))
        ]
        axis = place = 0
        for entry in [*range(count), None]:
            if entry is None or self.has("ellipsis", entry):
                skipped = rank - (axis if entry is None else len(given))
                self.entries |= {axis + i: (None, place + i) for i in range(skipped)}
                axis, place = axis + skipped, place + skipped
            elif entry in given:
                self.entries[axis] = (entry, place)
                axis, place = axis + 1, place + (not self.has("shrink_axis", entry))
            else:
                place += 1
        # For each axis that is kept and has a traced end, its entry.
        self.traced = {
            axis: entry
            for axis, (entry, _) in self.entries.items()
            if entry is not None
            and not self.has("shrink_axis", entry)
            and not all(map(is_number, self.limits(entry)))
        }

    def has(self, mask: str, entry: int) -> bool:
        return bool(self._attrs[f"{mask}_mask"] >> entry & 1)

    def limits(self, entry: int) -> list[Any]:
        pairs = (("begin", self.begins), ("end", self.ends))
        return [None if self.has(mask, entry) else listed[entry] for mask, listed in pairs]


def _has_traced_length(call: PaddedCall) -> bool:
    x, *bounds = call.inputs
    if all(known(bound) is not None for bound in bounds):
        return False
    if len({bound.shape for bound in bounds}) > 1 or len(bounds[0].shape) != 1:
        return False  # The ordinary rule says what is wrong.
    slicing = _Slicing(call, lambda bound: elements_of(bound).tolist())
    # The ordinary rule would take `x[n:n + 2]` to have two rows, even at the end of `x`.
    may_cross = len(slicing.traced) == 1 and any(map(sizes.holds_counts, bounds))
    for axis, entry in slicing.traced.items():
        begin, end = slicing.limits(entry)
        if begin is None or end is None or not is_number(symbolic_ints.subtract(end, begin)):
            return True
        if may_cross and axis < len(x.shape):
            return not _has_fixed_length(begin, end, call.static(3)[entry], x.shape[axis])
    return False


@takes_padded("StridedSlice", also_makes=_has_traced_length)
def strided_slice(call: PaddedCall) -> Any:
    call.only(0)
    x, attrs, strides = call.inputs[0], dict(call.node.attrs), call.static(3)
    slicing = _Slicing(call, sizes.sizes_in)
    has, limits, begins, ends = slicing.has, slicing.limits, slicing.begins, slicing.ends
    entries, traced = slicing.entries, list(slicing.traced)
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
