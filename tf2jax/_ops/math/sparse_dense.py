"""Sums and products of a sparse tensor with a dense one."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.math.segments import rows_of, segment_sum
from tf2jax._values.checks import require


def _check_entries(indices: Array, values: Array, shape: tuple[Any, ...]) -> None:
    expect(
        values.ndim == 1 and indices.shape == (*values.shape, len(shape)),
        f"Indices {indices.shape} and values {values.shape} make no tensor of rank {len(shape)}.",
    )
    for axis, size in enumerate(shape):
        index = indices[:, axis]
        require((index >= 0) & (index < size), f"A sparse index is outside the shape {shape}.")


@op("SparseTensorDenseAdd")
def sparse_tensor_dense_add(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    expect(shape.shape == (dense.ndim,), f"The sparse tensor must have rank {dense.ndim}.")
    require(shape == jnp.array(dense.shape), f"The sparse tensor must have shape {dense.shape}.")
    _check_entries(indices, values, dense.shape)
    return dense.at[tuple(indices.T)].add(values, mode="drop", wrap_negative_indices=False)


@op("SparseTensorDenseMatMul", is_heavy=True, needs_structure=True)
def sparse_tensor_dense_mat_mul(
    indices: Array, values: Array, a_shape: Static, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    shape = as_shape(a_shape)
    expect(len(shape) == b.ndim == 2, f"Two matrices are needed, not shapes {shape} and {b.shape}.")
    _check_entries(indices, values, shape)
    if adjoint_a:
        indices, values, shape = indices[:, ::-1], jnp.conj(values), shape[::-1]
    if adjoint_b:
        b = jnp.conj(b.T)
    expect(shape[1] == b.shape[0], f"The inner sizes of {shape} and {b.shape} differ.")
    products = widened(values)[:, None] * widened(rows_of(b, indices[:, 1]))
    return segment_sum(products, indices[:, 0], shape[0]).astype(b.dtype)
