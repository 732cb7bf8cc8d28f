"""Constants, and ops that rearrange elements. A `dynamic_*` op finds its shape on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.numpy_primitives import MOVEMENT
from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE, fits
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._values.tensors import Symbolic, host_tensor, is_host, known, to_device

Dims = tuple[Any, ...]


def _broadcast(x: Any, shape: Sequence[Any], axes: Sequence[int]) -> Any:
    """Only what may be a shape stays on the host: a literal costs more than a broadcast."""
    if is_host(x) and fits(shape, MAX_PARTIAL_SIZE) and list(axes) == sorted(axes):
        spread = MOVEMENT["broadcast_in_dim"](known(x), shape=shape, broadcast_dimensions=axes)
        return host_tensor(spread, x.dtype) if isinstance(x, Symbolic) else spread
    array = lax.transpose(to_device(x), np.argsort(axes).tolist())
    return lax.broadcast_in_dim(array, shape, sorted(axes))


@op("stablehlo.constant", "chlo.constant", "sdy.constant")
def constant(*, value: np.ndarray) -> Any:
    is_splat = value.size > 1 and not any(value.strides)
    return _broadcast(np.asarray(value.flat[0]), value.shape, ()) if is_splat else value


@op("stablehlo.broadcast_in_dim")
def broadcast_in_dim(x: Value, *, broadcast_dimensions: Dims, result_shape: Dims) -> Any:
    return _broadcast(x, result_shape, broadcast_dimensions)


@op(
    "stablehlo.dynamic_broadcast_in_dim",
    ignore=["known_expanding_dimensions", "known_nonexpanding_dimensions"],
)
def dynamic_broadcast_in_dim(x: Value, shape: Static, *, broadcast_dimensions: Dims) -> Any:
    return _broadcast(x, shape.tolist(), broadcast_dimensions)


@op("stablehlo.broadcast")
def broadcast(x: Value, *, broadcast_sizes: Dims) -> Any:
    shape = (*broadcast_sizes, *x.shape)
    return _broadcast(x, shape, range(len(broadcast_sizes), len(shape)))


@op("stablehlo.iota")
def iota(*, iota_dimension: int, result_shape: Dims, result_dtype: np.dtype) -> Any:
    if fits(result_shape, MAX_PARTIAL_SIZE):
        return MOVEMENT["broadcast_in_dim"](
            np.arange(result_shape[iota_dimension]).astype(result_dtype),
            shape=result_shape,
            broadcast_dimensions=[iota_dimension],
        )
    return lax.broadcasted_iota(result_dtype, result_shape, iota_dimension)


@op("stablehlo.dynamic_iota")
def dynamic_iota(shape: Static, *, iota_dimension: int, result_dtype: np.dtype) -> Array:
    return lax.broadcasted_iota(result_dtype, shape.tolist(), iota_dimension)


@op("custom_call.AllocateBuffer")
def allocate(*, result_shape: Dims, result_dtype: np.dtype) -> Array:
    return jnp.zeros(result_shape, result_dtype)


@op("stablehlo.get_dimension_size")
def dimension_size(x: Value, *, dimension: int) -> Any:
    return host_tensor(x.shape[dimension], np.int32)


@op("stablehlo.set_dimension_size", moves_data=True)
def set_dimension_size(x: Array, size: Static, *, dimension: int) -> Array:
    return lax.slice_in_dim(x, 0, size.item(), axis=dimension)


@op("stablehlo.reshape", moves_data=True)
def reshape(x: Array, *, result_shape: Dims) -> Array:
    return lax.reshape(x, result_shape)


@op("stablehlo.dynamic_reshape", moves_data=True)
def dynamic_reshape(x: Array, shape: Static) -> Array:
    return lax.reshape(x, shape.tolist())


@op("stablehlo.transpose", moves_data=True)
def transpose(x: Array, *, permutation: Dims) -> Array:
    return lax.transpose(x, permutation)


@op("stablehlo.reverse", moves_data=True)
def reverse(x: Array, *, dimensions: Dims) -> Array:
    return lax.rev(x, dimensions)


@op("stablehlo.concatenate", moves_data=True)
def concatenate(*arrays: Array, dimension: int) -> Array:
    return lax.concatenate(arrays, dimension)


@op("stablehlo.pad", moves_data=True)
def pad(
    x: Array,
    value: Array,
    *,
    edge_padding_low: Dims,
    edge_padding_high: Dims,
    interior_padding: Dims,
) -> Array:
    return lax.pad(
        x, value, [*zip(edge_padding_low, edge_padding_high, interior_padding, strict=True)]
    )


@op("stablehlo.dynamic_pad", moves_data=True)
def dynamic_pad(x: Array, value: Array, *paddings: Static) -> Array:
    return lax.pad(x, value, [*zip(*(sizes.tolist() for sizes in paddings), strict=True)])
