"""Other ways to write a convolution and its gradients, where XLA's own are slow on a CPU."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import bilinear
from tf2jax._eval.bilinear import INPUT, OUTPUT, WEIGHTS
from tf2jax._eval.registry import Array, op
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.nn import windows, winograd
from tf2jax._ops.nn.arithmetic import after
from tf2jax._ops.nn.common import is_fixed
from tf2jax._ops.nn.windows import Ints

CPU_CONVOLUTION = f"{INTERNAL_PREFIX}CpuConvolution"
# Each tap, or place in the window, is one more op to compile.
_MAX_TAPS = 49
# On an image with more positions than this, copying its patches costs more than it saves.
_MAX_POSITIONS_FOR_PATCHES = {OUTPUT: 16, INPUT: 36, WEIGHTS: 36}
_FEW_EXAMPLES, _COLOURS, _MANY_CHANNELS = 2, 4, 32
_FEW_FILTERS = 2
# From so many channels on, in and out, Winograd's transforms cost less than they save.
_MANY_CHANNELS_FOR_WINOGRAD = 128
# A way that copies its input takes examples in groups of about so many elements, to stay in cache.
_GROUP_SIZE = 400_000
# An input with so many elements is computed again for the kernel's gradient, and not kept.
_LARGE_INPUT = 1 << 14

Way = Callable[["Convolution", Array, Array], Array]


@dataclasses.dataclass(frozen=True)
class Convolution:
    """A `bilinear.Product` of an input that has its channels last, and a kernel."""

    sizes: Ints
    depth: int
    kernel_shape: Ints
    strides: Ints
    pads: tuple[tuple[int, int], ...]
    rates: Ints

    @property
    def window(self) -> Ints:
        return self.kernel_shape[:-2]

    @property
    def groups(self) -> int:
        return self.depth // self.kernel_shape[-2]

    @property
    def axes(self) -> Ints:
        return tuple(range(1, len(self.sizes) + 1))

    @functools.cached_property
    def counts(self) -> Ints:
        """The output's sizes."""
        padded = [size + sum(pad) for size, pad in zip(self.sizes, self.pads, strict=True)]
        extent = windows.dilated(self.window, self.rates)
        return tuple(map(int, windows.window_counts(padded, extent, self.strides)))

    @property
    def is_tiling(self) -> bool:
        """Whether the windows lie side by side."""
        return self.window == self.strides and max(self.rates) == 1

    @property
    def is_empty(self) -> bool:
        return 0 in (*self.sizes, *self.counts, *self.kernel_shape)

    def shape(self, part: int, a: Any, b: Any) -> tuple[Any, ...]:
        if part == INPUT:
            return (b.shape[0], *self.sizes, self.depth)
        if part == OUTPUT:
            return (a.shape[0], *self.counts, self.kernel_shape[-1])
        return self.kernel_shape

    def anywhere(self, part: int, a: Array, b: Array) -> Array:
        return _part_of(_native, part, self, a, b)

    def on_cpu(self, part: int, a: Array, b: Array) -> Array:
        way = _faster_way(self, part)
        # What follows would gather examples that are sharded.
        if not (bilinear.has_mesh(a, b) or 0 in (a.size, b.size)):
            if part == WEIGHTS and is_fixed(a.size) and a.size >= _LARGE_INPUT:
                a = after(a, b)
            if _suits_winograd(self, (b if part == INPUT else a).shape[0]):
                return _in_groups(_by_winograd, part, self, a, b)
            if way is None and self.groups == 1:
                way = _CANONICAL[part]
        return way(self, a, b) if way else self.anywhere(part, a, b)


@op(CPU_CONVOLUTION, is_heavy=True)
def cpu_convolution(
    a: Array, b: Array, *, conv: Convolution, part: int, stored_shape: Ints
) -> Array:
    """One part, from the two others. TensorFlow has its own shape for a depthwise kernel."""
    if part == WEIGHTS:
        return bilinear.compute(conv, part, a, b).reshape(stored_shape)
    if part == INPUT:
        return bilinear.compute(conv, part, a.reshape(conv.kernel_shape), b)
    return bilinear.compute(conv, part, a, b.reshape(conv.kernel_shape))


def _faster_way(conv: Convolution, part: int) -> Way | None:
    taps, is_dense = math.prod(conv.window), conv.groups == 1
    is_depthwise = 1 < conv.groups == conv.depth == conv.kernel_shape[-1]
    if is_dense and conv.is_tiling and (part != OUTPUT or taps == 1):
        return functools.partial(_part_of, _product_of_patches, part)
    if 1 < conv.groups == conv.depth < conv.kernel_shape[-1] <= conv.depth * _MAX_TAPS:
        return functools.partial(_with_repeated_channels, part)
    if part == WEIGHTS and not is_dense:
        return _grouped_kernel
    if taps > _MAX_TAPS:
        return None
    if is_dense and (taps == 1 or math.prod(conv.counts) <= _MAX_POSITIONS_FOR_PATCHES[part]):
        return functools.partial(_part_of, _product_of_patches, part)
    if part == OUTPUT and is_dense and conv.kernel_shape[-1] < _MANY_CHANNELS:
        if conv.depth <= _COLOURS:
            return functools.partial(
                _in_groups, functools.partial(_part_of, _product_of_patches), part
            )
        if conv.kernel_shape[-1] <= _FEW_FILTERS and max(conv.strides) == 1:
            return functools.partial(_in_groups, functools.partial(_part_of, _product_first), part)
    if part == INPUT and (is_dense or is_depthwise) and max(conv.strides) > 1 == max(conv.rates):
        return _input_by_phases
    if part == WEIGHTS and conv.kernel_shape[-1] < _MANY_CHANNELS and conv.depth > _COLOURS:
        return _narrow_kernel
    if is_depthwise:
        return _depthwise_input if part == INPUT else _sum_of_shifts
    return None


def _suits_winograd(conv: Convolution, examples: Any) -> bool:
    if conv.window != (3, 3) or max(*conv.strides, *conv.rates, conv.groups) > 1:
        return False
    channels, tiles = conv.kernel_shape[2:], examples * math.prod(conv.counts) // 4
    # The kernel is transformed in each call, so a large one needs more tiles.
    is_large = is_fixed(tiles) and tiles >= 2 * max(channels)
    return is_large and min(channels) >= _MANY_CHANNELS_FOR_WINOGRAD


def _by_winograd(part: int, conv: Convolution, a: Array, b: Array) -> Array:
    if part == INPUT:
        return winograd.convolve(b, a[::-1, ::-1].mT, _mirrored_pads(conv))
    return _part_of(
        lambda conv, x, kernel: winograd.convolve(x, kernel, conv.pads), part, conv, a, b
    )


def _in_groups(
    way: Callable[..., Array], part: int, conv: Convolution, a: Array, b: Array
) -> Array:
    """`way(part, conv, a, b)`, on a few examples at a time."""
    count = (b if part == INPUT else a).shape[0]
    most = max(1, _GROUP_SIZE // (math.prod(conv.counts) * max(conv.kernel_shape[-2:])))
    if not is_fixed(count) or count <= most or bilinear.has_mesh(a, b):
        return way(part, conv, a, b)
    size = next(n for n in range(most, 0, -1) if count % n == 0)

    def grouped(x: Array) -> Array:
        return x.reshape(-1, size, *x.shape[1:])

    if part == WEIGHTS:
        zeros = jnp.zeros_like(a, shape=conv.kernel_shape)
        pairs = grouped(a), grouped(b)
        return lax.scan(lambda total, xy: (total + way(part, conv, *xy), None), zeros, pairs)[0]
    if part == INPUT:
        return lax.collapse(lax.map(lambda y: way(part, conv, a, y), grouped(b)), 0, 2)
    return lax.collapse(lax.map(lambda x: way(part, conv, x, b), grouped(a)), 0, 2)


def _part_of(forward: Way, part: int, conv: Convolution, a: Array, b: Array) -> Array:
    """Any part, from a way to compute the output."""
    if part == OUTPUT:
        return forward(conv, a, b)
    like = jax.ShapeDtypeStruct(conv.shape(part, a, b), a.dtype)
    if part == INPUT:
        return jax.linear_transpose(lambda x: forward(conv, x, a), like)(b)[0]
    return jax.linear_transpose(lambda kernel: forward(conv, a, kernel), like)(b)[0]


def _native(conv: Convolution, x: Array, kernel: Array) -> Array:
    numbers = windows.dimension_numbers(conv.axes)
    return lax.conv_general_dilated(
        x, kernel, conv.strides, conv.pads, None, conv.rates, numbers, conv.groups
    )


def _canonical_input(conv: Convolution, kernel: Array, y: Array) -> Array:
    mirrored, numbers = (
        lax.rev(kernel, range(len(conv.axes))).mT,
        windows.dimension_numbers(conv.axes),
    )
    ones = (1,) * len(conv.axes)
    return lax.conv_general_dilated(
        y, mirrored, ones, _mirrored_pads(conv), conv.strides, conv.rates, numbers
    )


def _canonical_kernel(conv: Convolution, x: Array, y: Array) -> Array:
    widths, spans = windows.dilated(conv.window, conv.rates), _tap_spans(conv)
    axes = zip(conv.sizes, widths, spans, conv.pads, strict=True)
    pads = [(low, width + span - 1 - size - low) for size, width, span, (low, _) in axes]
    x, y, numbers = x.swapaxes(0, -1), jnp.moveaxis(y, 0, -2), windows.dimension_numbers(conv.axes)
    found = lax.conv_general_dilated(x, y, conv.rates, pads, None, conv.strides, numbers)
    return jnp.moveaxis(found, 0, -2)


# With the channels last. JAX's gradients have other layouts, which XLA puts right only outside of
# loops. Inside one it falls back on a kernel that is fifty times slower.
_CANONICAL = {OUTPUT: _native, INPUT: _canonical_input, WEIGHTS: _canonical_kernel}


def _mirrored_pads(conv: Convolution) -> tuple[tuple[int, int], ...]:
    """Those with which the output, spread out, gives the input's sizes."""
    widths, spans = windows.dilated(conv.window, conv.rates), _tap_spans(conv)
    axes = zip(conv.sizes, widths, spans, conv.pads, strict=True)
    return tuple((width - 1 - low, size + low - span) for size, width, span, (low, _) in axes)


def _padded(conv: Convolution, x: Array) -> Array:
    return windows.padded(x, conv.axes, list(conv.pads)) if any(map(any, conv.pads)) else x


def _tap_starts(conv: Convolution) -> list[Ints]:
    places = itertools.product(*map(range, conv.window))
    return [tuple(map(operator.mul, place, conv.rates)) for place in places]


def _tap_spans(conv: Convolution) -> list[int]:
    return windows.dilated(conv.counts, conv.strides)


def _tap(conv: Convolution, padded: Array, starts: Ints) -> Array:
    """The part of the input that one place in the window meets."""
    limits = (padded.shape[0], *map(operator.add, starts, _tap_spans(conv)), conv.depth)
    return lax.slice(padded, (0, *starts, 0), limits, (1, *conv.strides, 1))


def _product_of_patches(conv: Convolution, x: Array, kernel: Array) -> Array:
    x = _padded(conv, x)
    if conv.is_tiling:
        patches = windows.tiles(x, conv.axes, conv.window)
        last = patches.ndim - 1
        patches = patches.transpose(0, *range(1, last, 2), *range(2, last, 2), last)
    else:
        # Axis by axis, since XLA compiles a kernel for each part of a longer concatenation.
        patches = x
        lines = zip(conv.axes, conv.window, conv.rates, conv.strides, _tap_spans(conv), strict=True)
        for axis, taps, rate, stride, span in reversed(list(lines)):
            starts = range(0, taps * rate, rate)
            parts = [lax.slice_in_dim(patches, at, at + span, stride, axis) for at in starts]
            patches = jnp.concatenate(parts, -1)
    matrix = lax.collapse(kernel, 0, -1)
    rows = patches.reshape(x.shape[0] * math.prod(conv.counts), len(matrix))
    return lax.dot(rows, matrix).reshape(conv.shape(OUTPUT, x, kernel))


def _product_first(conv: Convolution, x: Array, kernel: Array) -> Array:
    """One product for all taps, whose parts are then shifted and added."""
    filters = conv.kernel_shape[-1]
    parts = _padded(conv, x) @ lax.collapse(jnp.moveaxis(kernel, -2, 0), 1)
    taps = jnp.split(parts, parts.shape[-1] // filters, -1)
    narrow = dataclasses.replace(conv, depth=filters)
    return functools.reduce(lax.add, map(functools.partial(_tap, narrow), taps, _tap_starts(conv)))


def _sum_of_shifts(conv: Convolution, x: Array, kernel: Array) -> Array:
    x, places = _padded(conv, x), itertools.product(*map(range, conv.window))
    weights = (
        lax.slice(kernel, (*at, 0, 0), (*(i + 1 for i in at), 1, conv.depth)) for at in places
    )
    taps = (_tap(conv, x, starts) for starts in _tap_starts(conv))
    return functools.reduce(lax.add, map(lax.mul, taps, weights))


def _with_repeated_channels(part: int, conv: Convolution, a: Array, b: Array) -> Array:
    """A depth multiplier, as a plain depthwise convolution of more channels."""
    wide = dataclasses.replace(conv, depth=conv.kernel_shape[-1])
    if part != INPUT:
        return wide.on_cpu(part, jnp.repeat(a, wide.depth // conv.depth, -1), b)
    x = wide.on_cpu(INPUT, a, b)
    copies = x.reshape(*x.shape[:-1], conv.depth, wide.depth // conv.depth)
    return functools.reduce(lax.add, jnp.unstack(copies, axis=-1))


def _depthwise_input(conv: Convolution, kernel: Array, y: Array) -> Array:
    """The output, spread out again and convolved with the mirrored kernel."""
    spans, pads = _tap_spans(conv), _mirrored_pads(conv)
    if max(conv.strides) > 1:
        gaps = [(0, 0, stride - 1) for stride in (1, *conv.strides, 1)]
        y = lax.pad(y, np.zeros((), y.dtype), gaps)
    mirrored = dataclasses.replace(conv, sizes=tuple(spans), strides=(1,) * len(spans), pads=pads)
    return _sum_of_shifts(mirrored, y, lax.rev(kernel, range(len(spans))))


def _tap_by_tap(
    conv: Convolution, padded: Array, first_axis: int, gradient: Callable[..., Array]
) -> Array:
    """A kernel from `gradient` of each tap, in a loop, so that only one is in memory at a time."""

    def at_tap(starts: Array) -> Array:
        tap, lines = padded, zip(starts, _tap_spans(conv), conv.strides, strict=True)
        for axis, (start, span, stride) in enumerate(lines, first_axis):
            tap = lax.dynamic_slice_in_dim(tap, start, span, axis, allow_negative_indices=False)
            tap = lax.slice_in_dim(tap, 0, span, stride, axis)
        return gradient(tap)

    return lax.map(at_tap, np.array(_tap_starts(conv), np.int32)).reshape(conv.kernel_shape)


def _grouped_kernel(conv: Convolution, x: Array, y: Array) -> Array:
    rows = y.size // y.shape[-1]

    def gradient(tap: Array) -> Array:
        if conv.groups == y.shape[-1] == conv.depth:
            # XLA sums columns twice as fast if that is written as a matrix product.
            return lax.dot(jnp.ones(rows, y.dtype), (tap * y).reshape(rows, conv.depth))
        grouped = (v.reshape(rows, conv.groups, v.shape[-1] // conv.groups) for v in (tap, y))
        return jnp.einsum("rgi,rgo->igo", *grouped)

    return _tap_by_tap(conv, _padded(conv, x), 1, gradient)


def _narrow_kernel(conv: Convolution, x: Array, y: Array) -> Array:
    """XLA's own way is fast for many examples or for many output channels."""
    if not (is_fixed(x.shape[0]) and x.shape[0] <= _FEW_EXAMPLES):
        return (
            conv.anywhere(WEIGHTS, x, y)
            if bilinear.has_mesh(x, y)
            else _canonical_kernel(conv, x, y)
        )
    planes, rows = jnp.moveaxis(_padded(conv, x), -1, 0), lax.collapse(y, 0, -1)
    return _tap_by_tap(conv, planes, 2, lambda tap: lax.dot(lax.collapse(tap, 1), rows))


def _input_by_phases(conv: Convolution, kernel: Array, y: Array) -> Array:
    """Each `stride`-th line of the input meets only each `stride`-th tap.

    XLA instead spreads the output out, and multiplies by all the zeros in between.
    """
    axis = next(axis for axis, stride in enumerate(conv.strides) if stride > 1)
    stride, size, count = conv.strides[axis], conv.sizes[axis], conv.counts[axis]
    lines = -(-size // stride)

    def changed(values: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        return (*values[:axis], value, *values[axis + 1 :])

    def phase(line: int) -> Array:
        before, first_tap = divmod(line + conv.pads[axis][0], stride)
        taps = len(range(first_tap, conv.window[axis], stride))
        unstrided = dataclasses.replace(
            conv,
            sizes=changed(conv.sizes, lines),
            kernel_shape=changed(conv.kernel_shape, taps),
            strides=changed(conv.strides, 1),
            pads=changed(conv.pads, (before, count + taps - 1 - lines - before)),
        )
        if not taps or before >= count + taps - 1:
            return jnp.zeros(unstrided.shape(INPUT, kernel, y), y.dtype)
        return unstrided.on_cpu(INPUT, lax.slice_in_dim(kernel, first_tap, None, stride, axis), y)

    woven = jnp.stack(list(map(phase, range(stride))), axis + 2)
    return lax.slice_in_dim(lax.collapse(woven, axis + 1, axis + 3), 0, size, axis=axis + 1)
