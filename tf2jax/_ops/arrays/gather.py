"""Reading elements and slices by index."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import Dims, as_axis, expect
from tf2jax._ops.math.half_sums import broadcast, repeated
from tf2jax._values.checks import require


def as_indices(indices: Array) -> Array:
    """Indices in a dtype that can also hold the size of any axis."""
    return indices if indices.dtype.itemsize >= 4 else indices.astype(np.int32)


def check_indices(indices: Array, sizes: Dims, policy: str = "") -> Array:
    """Which index vectors (on the last axis) are in range. Raises unless the policy allows it."""
    expect(policy in ("", "DEFAULT", "ERROR", "IGNORE"), f"Unknown bad_indices_policy {policy!r}.")
    limits = jnp.asarray([jnp.asarray(size, indices.dtype) for size in sizes], indices.dtype)
    limits = lax.expand_dims(limits, range(indices.ndim - 1))
    is_inside = jnp.all((indices >= 0) & (indices < limits), -1)
    if policy != "IGNORE":
        require(is_inside, f"An index is out of range for the sizes {list(sizes)}.")
    return is_inside


def take_slices(x: Array, indices: Array, axis: int = 0, batch_dims: int = 0) -> Array:
    """The slices that index vectors (on the last axis) pick from the axes from `axis` on.

    The caller checks the indices. One that is out of range is clamped and gets no gradient.
    """
    end = axis + indices.shape[-1]
    shape = (*x.shape[:axis], *indices.shape[batch_dims:-1], *x.shape[end:])
    if 0 in x.shape or 0 in shape:
        return jnp.zeros(shape, x.dtype)
    batch, indexed = tuple(range(batch_dims)), tuple(range(axis, end))
    numbers = lax.GatherDimensionNumbers(
        offset_dims=(*range(batch_dims, axis), *range(len(shape) - x.ndim + end, len(shape))),
        collapsed_slice_dims=indexed,
        start_index_map=indexed,
        operand_batching_dims=batch,
        start_indices_batching_dims=batch,
    )
    sizes = [1 if i in batch + indexed else size for i, size in enumerate(x.shape)]

    def take(x: Array, indices: Array) -> Array:
        return lax.gather(x, indices, numbers, tuple(sizes), mode="promise_in_bounds")

    return repeated(take, x, indices)


@op("Gather", "GatherV2", moves_data=True, ignore=["validate_indices"])
def gather(x: Array, indices: Array, axis: Static | None = None, *, batch_dims: int = 0) -> Array:
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    position = as_axis(batch if axis is None else axis, x.ndim)
    expect(
        0 <= batch <= min(position, indices.ndim) and x.shape[:batch] == indices.shape[:batch],
        f"batch_dims={batch_dims} does not fit axis {position} of {x.shape} and"
        f" indices of shape {indices.shape}.",
    )
    vectors = as_indices(indices)[..., None]
    result = take_slices(x, vectors, position, batch)
    # TensorFlow does not look at the indices of an empty result.
    if 0 not in result.shape:
        check_indices(vectors, x.shape[position : position + 1])
    return result


@op("GatherNd", moves_data=True)
def gather_nd(x: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    expect(
        x.ndim > 0 and indices.ndim > 0 and indices.shape[-1] <= x.ndim,
        f"Indices of shape {indices.shape} do not index a tensor of shape {x.shape}.",
    )
    require(0 not in x.shape or 0 in indices.shape[:-1], "There is nothing to gather from.")
    if indices.shape[-1] == 0:
        return broadcast(x, (*indices.shape[:-1], *x.shape))
    indices = as_indices(indices)
    is_inside = check_indices(indices, x.shape[: indices.shape[-1]], bad_indices_policy)
    result = take_slices(x, indices)
    if bad_indices_policy != "IGNORE":
        return result
    is_inside = lax.expand_dims(is_inside, range(is_inside.ndim, result.ndim))
    return jnp.where(is_inside, result, np.zeros((), x.dtype))


@op("UnravelIndex")
def unravel_index(indices: Array, dims: Array) -> Array:
    expect(indices.ndim <= 1 and dims.ndim == 1, "The indices and the sizes must be vectors.")
    require(0 not in (*indices.shape, *dims.shape), "The indices and the sizes must not be empty.")
    require(dims > 0, "The sizes must be positive.")
    coordinates = []
    for size in reversed(jnp.unstack(dims)):
        indices, coordinate = jnp.divmod(indices, size)
        coordinates.append(coordinate)
    require(indices == 0, "An index is out of range for the sizes.")
    return jnp.stack(coordinates[::-1])
