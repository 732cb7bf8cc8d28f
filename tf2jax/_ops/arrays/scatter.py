"""Writing elements and slices by index."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.arrays.gather import as_indices, check_indices, take_slices
from tf2jax._values.checks import require
from tf2jax.errors import UnsupportedError

# Takes an array, index vectors of shape [count, depth], and `count` slices.
Scatter = Callable[[Array, Array, Array], Array]


def _scatter(primitive: Any, x: Array, indices: Array, slices: Array) -> Array:
    if 0 in x.shape or 0 in slices.shape:
        return x
    indexed = tuple(range(indices.shape[1]))
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, slices.ndim)), indexed, indexed)
    return primitive(x, indices, slices, numbers, mode="drop")


# For indices that are all different.
overwrite = functools.partial(_scatter, lax.scatter)


def add(x: Array, indices: Array, slices: Array) -> Array:
    return _scatter(lax.scatter_max if x.dtype == bool else lax.scatter_add, x, indices, slices)


def subtract(x: Array, indices: Array, slices: Array) -> Array:
    if x.dtype == bool:
        return add(x.astype(np.int32), indices, slices.astype(np.int32)) % 2 == 1
    return add(x, indices, -slices)


def _extreme(primitive: Any, neutral: float) -> Scatter:
    @jax.custom_jvp
    def of_floats(x: Array, indices: Array, slices: Array) -> Array:
        # TensorFlow passes over a NaN among the updates, though it keeps one in the tensor.
        return _scatter(primitive, x, indices, jnp.where(jnp.isnan(slices), neutral, slices))

    # JAX's own derivative leaves rounding errors in elements that should get nothing.
    @of_floats.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
        (x, indices, slices), (x_dot, _, slices_dot) = primals, tangents
        result = of_floats(*primals)
        is_kept, is_chosen = x == result, slices == take_slices(result, indices)
        ties = add(is_kept.astype(np.int32), indices, is_chosen.astype(np.int32))
        # A NaN ties with nothing, so its share is 0 / 0.
        own, others = is_kept / ties, is_chosen / take_slices(ties, indices)
        return result, add(
            x_dot * own.astype(x.dtype), indices, slices_dot * others.astype(x.dtype)
        )

    def scatter(x: Array, indices: Array, slices: Array) -> Array:
        if jnp.issubdtype(x.dtype, jnp.floating):
            return of_floats(x, indices, slices)
        return _scatter(primitive, x, indices, slices)

    return scatter


minimum = _extreme(lax.scatter_min, np.inf)
maximum = _extreme(lax.scatter_max, -np.inf)


@jax.custom_jvp
def update(x: Array, indices: Array, slices: Array) -> Array:
    """Overwrite slices. Of those with the same index the last wins, which XLA does not promise."""
    count, depth = indices.shape
    if count != 1:
        order = lax.iota(np.int32, count)
        last = maximum(jnp.zeros(x.shape[:depth], np.int32), indices, order)
        indices = jnp.where((take_slices(last, indices) == order)[:, None], indices, -1)
    return overwrite(x, indices, slices)


@update.defjvp
def _update_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # TensorFlow gives a gradient to every slice, also to one that a later one overwrites.
    (_, indices, slices), (x_dot, _, slices_dot) = primals, tangents
    if x_dot.dtype == jax.dtypes.float0:
        return update(*primals), x_dot
    is_written = add(
        jnp.zeros(x_dot.shape[: indices.shape[1]], bool), indices, jnp.ones(len(slices), bool)
    )
    is_written = lax.expand_dims(is_written, range(is_written.ndim, x_dot.ndim))
    return update(*primals), add(jnp.where(is_written, 0, x_dot), indices, slices_dot)


def scatter_nd(
    scatter: Scatter, x: Array, indices: Array, updates: Array, *, bad_indices_policy: str = ""
) -> Array:
    """Apply `scatter` at index vectors that lie on the last axis of `indices`."""
    if indices.ndim == 1 and updates.shape == (*indices.shape, *x.shape[1:]):
        indices = indices[:, None]
    if indices.size == 0 and updates.size == 0:
        return x
    depth = indices.shape[-1] if indices.ndim else 0
    expect(
        0 < depth <= x.ndim and updates.shape == (*indices.shape[:-1], *x.shape[depth:]),
        f"Updates of shape {updates.shape} at indices of shape {indices.shape} do not fit"
        f" a tensor of shape {x.shape}.",
    )
    require(0 not in x.shape, "There are indices, and nothing to write to.")
    vectors = as_indices(indices).reshape(-1, depth)
    check_indices(vectors, x.shape[:depth], bad_indices_policy)
    return scatter(x, vectors, updates.reshape(vectors.shape[0], *x.shape[depth:]))


op("TensorScatterUpdate", moves_data=True)(functools.partial(scatter_nd, update))
op("TensorScatterAdd", "ScatterNdNonAliasingAdd")(functools.partial(scatter_nd, add))
op("TensorScatterSub")(functools.partial(scatter_nd, subtract))
op("TensorScatterMin")(functools.partial(scatter_nd, minimum))
op("TensorScatterMax")(functools.partial(scatter_nd, maximum))


@op(
    "ScatterNd",
    dynamic_size=True,
    compares=True,
    limits="Strings with the same index, which TensorFlow joins, raise.",
)
def scatter_into_zeros(
    indices: Array, updates: Array, shape: Static, *, bad_indices_policy: str, T: np.dtype
) -> Array:
    zeros = jnp.zeros(as_shape(shape), updates.dtype)
    # Unlike the other scatters, this one minds the shapes even if there is nothing to write.
    expect(
        indices.ndim < 2 or updates.shape[indices.ndim - 1 :] == zeros.shape[indices.shape[-1] :],
        f"Updates of shape {updates.shape} do not fit a tensor of shape {zeros.shape}.",
    )
    summed = functools.partial(
        scatter_nd, add, zeros, indices, bad_indices_policy=bad_indices_policy
    )
    if T == STRING:
        is_alone = summed(jnp.ones_like(updates)) <= 1
        require(is_alone, "Strings with the same index cannot be joined.", UnsupportedError)
    return summed(updates)


def _inplace(scatter: Scatter, x: Array, rows: Array, values: Array) -> Array:
    expect(rows.ndim == 1, f"The rows must be a vector, not of shape {rows.shape}.")
    return x if x.size == 0 else scatter_nd(scatter, x, (rows % x.shape[0])[:, None], values)


op("InplaceUpdate", moves_data=True)(functools.partial(_inplace, update))
op("InplaceAdd")(functools.partial(_inplace, add))
op("InplaceSub")(functools.partial(_inplace, subtract))


@op("InvertPermutation")
def invert_permutation(x: Array) -> Array:
    expect(x.ndim == 1, f"The permutation must be a vector, not of shape {x.shape}.")
    inverse = maximum(jnp.full_like(x, -1), x[:, None], lax.iota(x.dtype, x.shape[0]))
    require(inverse >= 0, "The input is not a permutation.")
    return jnp.maximum(inverse, 0)


def _is_increasing(vectors: Array) -> Array:
    """Whether each index vector comes after the one before it, in row-major order."""
    steps = jnp.diff(vectors, axis=0)
    first_change = jnp.argmax(steps != 0, axis=1, keepdims=True)
    return jnp.take_along_axis(steps, first_change, 1) > 0


@jax.custom_jvp
def _fill_in(dense: Array, indices: Array, values: Array) -> Array:
    return update(dense, indices, values)


@_fill_in.defjvp
def _fill_in_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # TensorFlow takes each value's gradient from the default's, also at a repeated index.
    indices, (dense_dot, _, values_dot) = primals[1], tangents
    return _fill_in(*primals), add(dense_dot, indices, values_dot - take_slices(dense_dot, indices))


@op("SparseToDense", moves_data=True, needs_structure=True)
def sparse_to_dense(
    indices: Array, shape: Static, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    expect(indices.ndim <= 2 and default.ndim == 0, "Needs a matrix of indices, a scalar default.")
    vectors = indices if indices.ndim == 2 else indices.reshape(indices.size, 1)
    dense, (count, depth) = jnp.full(as_shape(shape), default), vectors.shape
    expect(
        depth == dense.ndim and values.shape in ((), (count,)),
        f"Indices of shape {indices.shape} and values of shape {values.shape} do not fit"
        f" a tensor of shape {dense.shape}.",
    )
    check_indices(vectors, dense.shape)
    if validate_indices:
        require(_is_increasing(vectors), "The indices are repeated or out of order.")
    values = jnp.broadcast_to(values, (count,))
    return (_fill_in if jnp.issubdtype(dense.dtype, jnp.inexact) else update)(
        dense, vectors, values
    )
