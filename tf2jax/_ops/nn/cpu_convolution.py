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
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.common import is_fixed
from tf2jax._ops.nn.windows import Ints

CPU_CONVOLUTION = f"{INTERNAL_PREFIX}CpuConvolution"
# Each tap, or place in the window, is one more op to compile.
_MAX_TAPS = 49
# On an image with more positions than this, copying its patches costs more than it saves.
_MAX_POSITIONS_FOR_PATCHES = {OUTPUT: 16, INPUT: 36, WEIGHTS: 36}
_FEW_EXAMPLES, _COLOURS, _MANY_CHANNELS = 2, 4, 32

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
    def is_worth_rewriting(self) -> bool:
        is_empty = 0 in (*self.sizes, *self.counts, *self.kernel_shape)
        return not is_empty and any(_faster_way(self, part) for part in range(3))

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
    if part == INPUT and (is_dense or is_depthwise) and max(conv.strides) > 1 == max(conv.rates):
        return _input_by_phases
    if part == WEIGHTS and conv.kernel_shape[-1] < _MANY_CHANNELS and conv.depth > _COLOURS:
        return _narrow_kernel
    if is_depthwise:
        return _depthwise_input if part == INPUT else _sum_of_shifts
    return None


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
    extent, spans = windows.dilated(conv.window, conv.rates), _tap_spans(conv)
    if max(conv.strides) > 1:
        gaps = [(0, 0, stride - 1) for stride in (1, *conv.strides, 1)]
        y = lax.pad(y, np.zeros((), y.dtype), gaps)
    axes = zip(conv.sizes, extent, spans, conv.pads, strict=True)
    pads = tuple((width - 1 - pad[0], size + pad[0] - span) for size, width, span, pad in axes)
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
        return conv.anywhere(WEIGHTS, x, y)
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
