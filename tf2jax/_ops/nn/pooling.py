"""Average and maximum pooling, and their gradients."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import is_inexact, widened, with_tangents
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.common import check_shape, lowest, transposed
from tf2jax._ops.nn.cpu_pooling import by_platform, by_windows
from tf2jax._ops.nn.patches import split_axis
from tf2jax._ops.nn.windows import Ints
from tf2jax._values.checks import require

CPU_POOL = f"{INTERNAL_PREFIX}CpuPool"
# In a volume, TensorFlow gives the whole gradient to each element this near to the maximum.
_TIE_WIDTH = 1e-5
_LEADING_NAN = (
    "The gradient is the true one; TensorFlow's goes to a NaN that leads a window, though its value"
    " passes over that NaN."
)


@dataclasses.dataclass(frozen=True)
class Pool:
    """A window, its strides and its padding, on every axis."""

    window: Ints
    strides: Ints
    pads: Sequence[tuple[Any, Any]]
    is_over_images: bool = False
    is_for_cpu: bool = False

    def reduce(self, x: Any, initial: Any, combine: Callable[..., Any]) -> Any:
        return lax.reduce_window(x, initial, combine, self.window, self.strides, self.pads)

    def combined(self, x: Array, combine: Callable[..., Any]) -> Array:
        way = by_platform if self.is_for_cpu else by_windows
        return way(x, combine, self.window, self.strides, tuple(self.pads))


def pool_of(
    shape: Sequence[Any],
    window: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Ints = (),
) -> Pool:
    if data_format == "NCHW_VECT_C":
        expect(len(shape) == 5, f"An input in NCHW_VECT_C must have rank 5, not shape {shape}.")
        outer = pool_of(shape[:4], window, strides, padding, "NCHW", explicit_paddings)
        return Pool((*window, 1), (*strides, 1), (*outer.pads, (0, 0)), outer.is_over_images)
    rank, channel = len(data_format), data_format.index("C")
    expect(
        len(shape) == len(window) == len(strides) == rank,
        f"The shape {shape}, ksize {window} and strides {strides} must have {rank} entries each.",
    )
    axes = windows.spatial_axes(rank, data_format)
    pads: windows.Pads = [(0, 0)] * rank
    if window[channel] != 1:
        expect(
            math.prod(window) == window[channel] == strides[channel] == math.prod(strides)
            and shape[channel] % window[channel] == 0,
            "A window across the channels must span nothing else, equal its stride, and divide"
            f" the depth; ksize is {window} and strides is {strides}.",
        )
        return Pool(window, strides, tuple(pads))
    extent = windows.spatial_part(window, axes, "ksize")
    steps = windows.spatial_part(strides, axes, "strides")
    spatial = windows.window_pads(shape, axes, extent, steps, padding, explicit_paddings)
    for axis, pad in zip(axes, spatial, strict=True):
        expect(not explicit_paddings or max(pad) < window[axis], "The padding must be below ksize.")
        pads[axis] = pad
    return Pool(window, strides, tuple(pads), is_over_images=rank == 4)


@op("AvgPool")
@op("AvgPool3D", limits=windows.FIRST_WINDOW_LIMIT)
def avg_pool(x: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Array:
    pool = pool_of(x.shape, ksize, strides, padding, data_format)
    expect(ksize[data_format.index("C")] == 1, "An average cannot be taken across the channels.")
    return _averages(x, pool)


def _averages(x: Array, pool: Pool) -> Array:
    x = widened(x)
    sums = pool.combined(x, lax.add)
    counts: Any = 1
    for axis, (extent, stride, pad) in enumerate(
        zip(pool.window, pool.strides, pool.pads, strict=True)
    ):
        if pad == (0, 0):
            counts *= extent
            continue
        start = jnp.arange(sums.shape[axis], dtype=np.int32) * stride - pad[0]
        inside = jnp.minimum(start + extent, x.shape[axis]) - jnp.maximum(start, 0)
        counts *= inside.reshape(sums.shape[axis], *[1] * (x.ndim - axis - 1))
    return sums / jnp.asarray(counts, x.dtype)


@op("AvgPoolGrad", "AvgPool3DGrad")
def avg_pool_grad(
    shape: Static, grad: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Array:
    def average(x: Array) -> Array:
        return avg_pool(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)

    return transposed(average, shape.tolist(), widened(grad))


def _without_nans(x: Array) -> Array:
    """TensorFlow's maximum of a window passes over NaNs."""
    return jnp.where(jnp.isnan(x), lowest(x.dtype), x)


# TensorFlow's search of an image starts from the lowest finite number, which no NaN replaces.
_above_the_lowest = with_tangents(
    lambda x: jnp.where(x > jnp.finfo(x.dtype).min, x, jnp.finfo(x.dtype).min), lambda t, *_: t
)


def _maxima(x: Array, pool: Pool) -> Array:
    if not is_inexact(x):
        return pool.combined(x, lax.max)
    if pool.is_over_images:
        return pool.combined(_above_the_lowest(x), lax.max)
    # In a volume and across channels, it depends on a NaN's place whether TensorFlow keeps it.
    return pool.combined(x, lax.max)


@op("MaxPool", limits=_LEADING_NAN)
def max_pool(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str,
    explicit_paddings: Ints = (),
) -> Array:
    return _maxima(x, pool_of(x.shape, ksize, strides, padding, data_format, explicit_paddings))


def _sum_at_ties(values: Array, x: Array, y: Array, pool: Pool) -> Array:
    """For each window, the sum of `values` wherever `x` ties with its maximum `y`."""
    axes = tuple(range(x.ndim))
    spread = [axis for axis in axes if (pool.window[axis], pool.strides[axis]) != (1, 1)]
    values, x = (windows.padded(array, axes, list(pool.pads)) for array in (values, x))
    for axis in reversed(spread):
        geometry = axis, y.shape[axis], pool.window[axis], pool.strides[axis], 1
        values, x = split_axis(values, *geometry), split_axis(x, *geometry)
    within = tuple(axis + 1 + before for before, axis in enumerate(spread))
    return jnp.where(abs(x - jnp.expand_dims(y, within)) < _TIE_WIDTH, values, 0).sum(within)


_volume_maxima = jax.custom_jvp(_maxima, nondiff_argnums=(1,))


@_volume_maxima.defjvp
def _volume_maxima_jvp(pool: Pool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = _volume_maxima(primals[0], pool)
    return y, _sum_at_ties(tangents[0], primals[0], y, pool)


@op("MaxPool3D", limits=windows.FIRST_WINDOW_LIMIT)
def max_pool_3d(x: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Array:
    return _volume_maxima(x, pool_of(x.shape, ksize, strides, padding, data_format))


@op(CPU_POOL)
def cpu_pool(x: Array, *, kind: str, pool: Pool) -> Array:
    ways: dict[str, Any] = {"MaxPool": _maxima, "MaxPool3D": _volume_maxima}
    return ways.get(kind, _averages)(x, dataclasses.replace(pool, is_for_cpu=True))


@op("MaxPool3DGrad")
def max_pool_3d_grad(
    x: Array, y: Array, grad: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Array:
    pool = pool_of(x.shape, ksize, strides, padding, data_format)
    check_shape(y, jax.eval_shape(lambda x: _maxima(x, pool), x).shape, "orig_output")
    return transposed(lambda values: _sum_at_ties(values, x, y, pool), x.shape, widened(grad))


def _ints(vector: Static) -> Ints:
    return tuple(vector.tolist())


@op("MaxPoolV2")
def max_pool_v2(
    x: Array, ksize: Static, strides: Static, *, padding: str, data_format: str
) -> Array:
    return _maxima(x, pool_of(x.shape, _ints(ksize), _ints(strides), padding, data_format))


def _flat(x: Array) -> Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


def _with_examples(positions: Array) -> tuple[Array, Array]:
    return lax.broadcasted_iota(np.int32, positions.shape, 0), positions


def _take(x: Array, positions: Array) -> Array:
    return _flat(x)[_with_examples(positions)]


def _scatter(grad: Array, positions: Array, shape: Sequence[Any]) -> Array:
    check_shape(grad, positions.shape, "grad")
    grad = widened(grad)
    zeros = _flat(jnp.zeros(shape, grad.dtype))
    return zeros.at[_with_examples(positions)].add(grad).reshape(shape)


def _better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    keep = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return lax.select(keep, a[0], b[0]), lax.select(keep, a[1], b[1])


def _argmax(x: Array, pool: Pool) -> Array:
    """Each window's first maximum, as a position in its flattened example."""
    x, nowhere = lax.stop_gradient(x), np.int32(np.iinfo(np.int32).max)
    positions = lax.broadcasted_iota(np.int32, _flat(x).shape, 1).reshape(x.shape)
    _, best = pool.reduce((_without_nans(x), positions), (lowest(x.dtype), nowhere), _better)
    # TensorFlow starts from the first element, and nothing compares greater than a NaN.
    first = pool.reduce(positions, nowhere, lax.min)
    return jnp.where(jnp.isnan(_take(x, first)), first, best)


@op("MaxPoolGrad")
def max_pool_grad(
    x: Array,
    y: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str,
    explicit_paddings: Ints = (),
) -> Array:
    pool = pool_of(x.shape, ksize, strides, padding, data_format, explicit_paddings)
    check_shape(y, grad.shape, "orig_output")
    return _scatter(grad, _argmax(x, pool), x.shape)


@op("MaxPoolGradV2")
def max_pool_grad_v2(
    x: Array,
    y: Array,
    grad: Array,
    ksize: Static,
    strides: Static,
    *,
    padding: str,
    data_format: str,
) -> Array:
    pool = pool_of(x.shape, _ints(ksize), _ints(strides), padding, data_format)
    check_shape(y, grad.shape, "orig_output")
    return _scatter(grad, _argmax(x, pool), x.shape)


def _grad_grad(x: Array, y: Array, grad: Array, pool: Pool) -> Array:
    positions = _argmax(x, pool)
    check_shape(y, positions.shape, "orig_output")
    check_shape(grad, x.shape, "grad")
    return _take(grad, positions)


@op("MaxPoolGradGrad", "MaxPool3DGradGrad")
def max_pool_grad_grad(
    x: Array, y: Array, grad: Array, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Array:
    return _grad_grad(x, y, grad, pool_of(x.shape, ksize, strides, padding, data_format))


@op("MaxPoolGradGradV2")
def max_pool_grad_grad_v2(
    x: Array,
    y: Array,
    grad: Array,
    ksize: Static,
    strides: Static,
    *,
    padding: str,
    data_format: str,
) -> Array:
    pool = pool_of(x.shape, _ints(ksize), _ints(strides), padding, data_format)
    return _grad_grad(x, y, grad, pool)


def _batch_offsets(x: Array, include_batch_in_index: bool, dtype: Any) -> Array | int:
    if not include_batch_in_index:
        return 0
    return jnp.arange(x.shape[0], dtype=dtype)[:, None, None, None] * math.prod(x.shape[1:])


@op("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool,
    Targmax: np.dtype,
) -> tuple[Array, Array]:
    expect(ksize[-1] == 1, "An argmax cannot be taken across the channels.")
    positions = _argmax(x, pool_of(x.shape, ksize, strides, padding))
    return _take(x, positions), positions + _batch_offsets(x, include_batch_in_index, Targmax)


def _given_positions(x: Array, argmax: Array, pool: Pool, include_batch: bool) -> Array:
    check_shape(argmax, _maxima(x, pool).shape, "argmax")
    positions = argmax - _batch_offsets(x, include_batch, argmax.dtype)
    is_inside = (positions >= 0) & (positions < math.prod(x.shape[1:]))
    require(is_inside, "An argmax lies outside its example.")
    return positions


@op("MaxPoolGradWithArgmax")
def max_pool_grad_with_argmax(
    x: Array,
    grad: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool,
) -> Array:
    pool = pool_of(x.shape, ksize, strides, padding)
    return _scatter(grad, _given_positions(x, argmax, pool, include_batch_in_index), x.shape)


@op("MaxPoolGradGradWithArgmax")
def max_pool_grad_grad_with_argmax(
    x: Array,
    grad: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool,
) -> Array:
    check_shape(grad, x.shape, "grad")
    pool = pool_of(x.shape, ksize, strides, padding)
    return _take(grad, _given_positions(x, argmax, pool, include_batch_in_index))
