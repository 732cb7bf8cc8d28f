"""Slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Indices, Static, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo.records import Fields, Type
from tf2jax._stablehlo.rewriting.idioms import SIZED_SLICE
from tf2jax._stablehlo.rules.regions import computation, promoted
from tf2jax._stablehlo.semantics import indexing
from tf2jax._values.tensors import to_device
from tf2jax.errors import UnsupportedError

Dims = tuple[Any, ...]


@op("stablehlo.slice", moves_data=True)
def slice_(x: Array, *, start_indices: Dims, limit_indices: Dims, strides: Dims) -> Array:
    return lax.slice(x, start_indices, limit_indices, strides)


@op("stablehlo.real_dynamic_slice", moves_data=True)
def real_dynamic_slice(x: Array, starts: Static, limits: Static, strides: Static) -> Array:
    return lax.slice(x, starts.tolist(), limits.tolist(), strides.tolist())


def _of_one_dtype(starts: Sequence[Any]) -> list[Any]:
    """XLA clamps a start, so a known one may as well be clamped to what an int32 holds."""
    dtype = next((x.dtype for x in starts if isinstance(x, jax.Array)), np.dtype(np.int32))
    limit = min(jnp.iinfo(dtype).max, 2**31 - 1)
    return [
        dtype.type(min(max(x, 0), limit)) if isinstance(x, int) else jnp.asarray(x, dtype)
        for x in starts
    ]


@op("stablehlo.dynamic_slice", moves_data=True)
def dynamic_slice(x: Array, *starts: Indices, slice_sizes: Dims) -> Array:
    return lax.dynamic_slice(x, _of_one_dtype(starts), slice_sizes, allow_negative_indices=False)


@op(SIZED_SLICE, moves_data=True)
def sized_slice(x: Array, starts: Indices, sizes: Static, strides: Static) -> Array:
    window = dynamic_slice(x, *starts, slice_sizes=sizes.tolist())
    is_strided = any(stride != 1 for stride in strides.tolist())
    return lax.slice(window, [0] * x.ndim, window.shape, strides.tolist()) if is_strided else window


@op("stablehlo.dynamic_update_slice", moves_data=True)
def dynamic_update_slice(x: Array, update: Array, *starts: Indices) -> Array:
    return lax.dynamic_update_slice(x, update, _of_one_dtype(starts), allow_negative_indices=False)


@op("stablehlo.gather")
def gather(
    x: Array,
    indices: Array,
    *,
    dimension_numbers: Fields,
    slice_sizes: Dims,
    indices_are_sorted: bool = False,
) -> Array:
    return indexing.gather(x, indices, dimension_numbers, slice_sizes, indices_are_sorted)


@op("stablehlo.dynamic_gather")
def dynamic_gather(
    x: Array,
    indices: Array,
    sizes: Static,
    *,
    dimension_numbers: Fields,
    indices_are_sorted: bool = False,
) -> Array:
    return indexing.gather(x, indices, dimension_numbers, sizes.tolist(), indices_are_sorted)


@op("stablehlo.torch_index_select")
def index_select(x: Array, indices: Array, *, dim: int, batch_dims: int) -> Array:
    if not 0 <= batch_dims <= dim:
        raise UnsupportedError(f"batch_dims={batch_dims} must lie between 0 and dim={dim}.")

    def take(x: Array, indices: Array) -> Array:
        return jnp.take(x, indices, dim - batch_dims, mode="clip")

    for _ in range(batch_dims):
        take = jax.vmap(take)
    return take(x, indices)


@op("stablehlo.scatter")
def scatter(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function],
    scatter_dimension_numbers: Fields,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    result_types: tuple[Type, ...],
) -> list[Array]:
    count = len(result_types)
    return indexing.scatter(
        promoted(operands[:count], result_types),
        to_device(operands[count]),
        promoted(operands[count + 1 :], result_types),
        computation(ctx, regions[0], captured),
        scatter_dimension_numbers,
        indices_are_sorted,
        unique_indices,
    )
