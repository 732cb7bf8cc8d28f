"""Ops that rearrange or recode the elements of a tensor."""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Indices, Static, Value, op
from tf2jax._ops.arrays.arguments import as_vector, expect
from tf2jax._ops.xla import messages
from tf2jax._stablehlo.semantics import indexing
from tf2jax._values import sizes
from tf2jax._values.checks import require
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import known, to_device
from tf2jax.errors import UnsupportedError


@op("XlaBroadcastHelper")
def broadcast_helper(a: Array, b: Array, axes: Static) -> tuple[Array, Array]:
    rank, dims = max(a.ndim, b.ndim), as_vector(axes)
    if not dims:
        expect(a.ndim == b.ndim or 0 in (a.ndim, b.ndim), "Unequal ranks need broadcast_dims.")
        return a, b
    smaller = a if a.ndim < b.ndim else b
    expect(
        len(dims) == smaller.ndim and list(dims) == sorted(set(dims) & set(range(rank))),
        f"broadcast_dims {dims} must place the {smaller.ndim} axes in order among {rank}.",
    )
    expanded = lax.expand_dims(smaller, [axis for axis in range(rank) if axis not in dims])
    return (expanded, b) if a.ndim < b.ndim else (a, expanded)


@op("XlaDynamicSlice", moves_data=True)
def dynamic_slice(x: Array, starts: Indices, sizes: Static) -> Array:
    return lax.dynamic_slice(x, _clamped(starts), as_vector(sizes), allow_negative_indices=False)


@op("XlaDynamicUpdateSlice", moves_data=True)
def dynamic_update_slice(x: Array, update: Array, starts: Indices) -> Array:
    return lax.dynamic_update_slice(x, update, _clamped(starts), allow_negative_indices=False)


def _clamped(starts: tuple[Any, ...]) -> list[Array]:
    return [jnp.maximum(jnp.asarray(start), 0).astype(int) for start in starts]


@op("XlaPad", moves_data=True)
def pad(x: Array, value: Array, low: Static, high: Static, interior: Static) -> Array:
    return lax.pad(x, value, list(zip(*map(as_vector, (low, high, interior)), strict=True)))


@op("XlaGather")
def gather(
    x: Array, indices: Array, sizes: Static, *, dimension_numbers: bytes, indices_are_sorted: bool
) -> Array:
    numbers = messages.decode("GatherDimensionNumbers", dimension_numbers)
    return indexing.gather(x, indices, numbers, as_vector(sizes), indices_are_sorted)


@op("XlaOptimizationBarrier")
def optimization_barrier(arrays: list[Array]) -> list[Array]:
    return lax.optimization_barrier(arrays)


@op("XlaReducePrecision")
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    return lax.reduce_precision(x, exponent_bits, mantissa_bits)


@op("XlaDequantize")
def dequantize(
    x: Array, *, min_range: float, max_range: float, mode: str, transpose_output: bool
) -> Array:
    """Each element packs four bytes, the highest first."""
    if mode != "MIN_COMBINED":
        raise UnsupportedError(f"The mode must be MIN_COMBINED, not {mode!r}.")
    unpacked = (x[..., None] >> np.array([24, 16, 8, 0], np.uint32)) & 255
    unpacked = unpacked.reshape(*x.shape[:-1], 4 * x.shape[-1]).astype(jnp.bfloat16)
    low, high, steps = np.array([min_range, max_range, 255], jnp.bfloat16)
    values = unpacked * ((high - low) / steps) + low
    return values.T if transpose_output else values


@op("XlaSetBound")
def set_bound(size: Value, bound: Static) -> Any:
    elements = known(size)
    within = (to_device(size) if elements is None else elements) <= bound
    require(within, f"The size exceeds its bound of {bound}.")
    if elements is not None or size.shape != ():
        return size
    limited = jnp.minimum(to_device(size), bound.item())
    return sizes.as_tensor([sizes.ranged(limited, -np.inf, bound.item())], (), size.dtype)


@op("XlaSetDynamicDimensionSize", dynamic_size=True)
def set_dimension_size(x: Array, axis: Static, size: Static) -> Array:
    return lax.slice_in_dim(x, 0, size.item(), axis=axis.item())


def _check_grid(counts: tuple[int, ...], paddings: tuple[int, ...], rank: int, total: int) -> None:
    expect(
        len(counts) == rank and min(counts, default=1) > 0 and math.prod(counts) == total,
        f"{counts} is not a grid of {total} tiles of rank {rank}.",
    )
    expect(
        len(paddings) in (0, rank) and min(paddings, default=0) >= 0,
        f"The paddings {paddings} must be {rank} sizes.",
    )


@op("XlaSplitND", moves_data=True)
def split(x: Array, *, N: int, num_splits: tuple[int, ...], paddings: tuple[int, ...]) -> Any:
    _check_grid(num_splits, paddings, x.ndim, N)
    tiles = [jnp.pad(x, [(0, size) for size in paddings]) if paddings else x]
    for axis, count in enumerate(num_splits):
        tiles = list(itertools.chain(*(jnp.split(tile, count, axis) for tile in tiles)))
    return tiles


@op("XlaConcatND", moves_data=True)
def concat(tiles: list[Array], *, num_concats: tuple[int, ...], paddings: tuple[int, ...]) -> Array:
    _check_grid(num_concats, paddings, tiles[0].ndim, len(tiles))
    expect(len({tile.shape for tile in tiles}) == 1, "All tiles must have the same shape.")
    for axis, count in reversed(list(enumerate(num_concats))):
        tiles = [lax.concatenate(tiles[i : i + count], axis) for i in range(0, len(tiles), count)]
    (whole,) = tiles
    ends = [size - padding for size, padding in zip(whole.shape, paddings, strict=False)]
    return lax.slice(whole, [0] * whole.ndim, ends) if paddings else whole


@op("ReadVariableXlaSplitND")
def read_split(
    ctx: Context,
    variable: Resource,
    *,
    N: int,
    num_splits: tuple[int, ...],
    paddings: tuple[int, ...],
) -> list[Array]:
    return split(ctx.read_array(variable), N=N, num_splits=num_splits, paddings=paddings)


@op("AssignVariableXlaConcatND", has_effect=True)
def assign_concat(
    ctx: Context,
    variable: Resource,
    tiles: list[Array],
    *,
    num_concats: tuple[int, ...],
    paddings: tuple[int, ...],
) -> None:
    ctx.write(variable, concat(tiles, num_concats=num_concats, paddings=paddings))
