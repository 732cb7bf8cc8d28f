"""Matrix products."""

from __future__ import annotations

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes, mixed_precision
from tf2jax._eval.registry import Array, op
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.linalg.matrices import adjoint_of
from tf2jax._ops.nn.arithmetic import with_derivative_of

THIN_PRODUCT = f"{INTERNAL_PREFIX}ThinProduct"


def _check_inner_sizes(a: Array, b: Array, a_axis: int, b_axis: int) -> None:
    expect(
        a.shape[a_axis] == b.shape[b_axis],
        f"The inner sizes of the matrices {a.shape} and {b.shape} differ.",
    )


def _contract(a: Array, matrix: Array, a_axis: int, matrix_axis: int) -> Array:
    """The matrix is read as it lies: in a loop, XLA would copy its transpose at every step."""
    axes = (((a_axis,), (matrix_axis,)), ((), ()))
    return mixed_precision.product(lambda a, b: lax.dot_general(a, b, axes), a, matrix)


@op(THIN_PRODUCT, is_heavy=True)
def thin_product(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix.T`. On a CPU, XLA repacks the right factor, so that is the small one."""

    def swapped(rows: Array, matrix: Array) -> Array:
        product = _contract(matrix, rows, 1, rows.ndim - 1)
        return jnp.moveaxis(lax.optimization_barrier(product), 0, -1)

    plain = functools.partial(_contract, a_axis=rows.ndim - 1, matrix_axis=1)
    return lax.platform_dependent(
        rows, matrix.reshape(matrix.shape[-2:]), cpu=swapped, default=plain
    )


@op("MatMul", is_heavy=True, ignore=["grad_a", "grad_b"])
def mat_mul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    expect(a.ndim == b.ndim == 2, f"Two matrices are needed, not shapes {a.shape} and {b.shape}.")
    a_axis, b_axis = int(not transpose_a), int(transpose_b)
    _check_inner_sizes(a, b, a_axis, b_axis)
    return _contract(a, b, a_axis, b_axis)


def _skipping_zeros(sparse: Array, dense: Array) -> Array:
    """The product in which a zero of `sparse` times inf or NaN adds nothing."""
    terms = sparse[:, :, None] * dense[None]
    return jnp.where(sparse[:, :, None] == 0, 0, terms).sum(1)


@op("SparseMatMul", is_heavy=True)
def sparse_mat_mul(
    a: Array, b: Array, *,
    transpose_a: bool, transpose_b: bool, a_is_sparse: bool, b_is_sparse: bool,
) -> Array:  # fmt: skip
    a, b = a.astype(np.float32), b.astype(np.float32)
    product = mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    if not (a_is_sparse or b_is_sparse):
        return product
    a, b = lax.stop_gradient((a.T if transpose_a else a, b.T if transpose_b else b))
    is_nan = jnp.isnan(product)
    branches = [
        lambda: [lax.stop_gradient(product)],
        lambda: [_skipping_zeros(a, b) if a_is_sparse else _skipping_zeros(b.T, a.T).T],
    ]
    (mended,) = manual_axes.switch(is_nan.any().astype(np.int32), branches)
    return with_derivative_of(jnp.where(is_nan, mended, product), product)


@op("BatchMatMulV2", is_heavy=True, ignore=["grad_x", "grad_y"])
def batch_mat_mul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    expect(min(x.ndim, y.ndim) >= 2, f"Matrices are needed, not shapes {x.shape} and {y.shape}.")
    _check_inner_sizes(x, y, -2 if adj_x else -1, -1 if adj_y else -2)
    x = adjoint_of(x) if adj_x else x
    if x.dtype == y.dtype and all(size == 1 for size in y.shape[:-2]):
        x, matrix = lax.broadcast_to_rank(x, max(x.ndim, y.ndim)), y.squeeze(range(y.ndim - 2))
        return _contract(x, matrix.conj() if adj_y else matrix, x.ndim - 1, int(adj_y))
    return mixed_precision.matmul(x, adjoint_of(y) if adj_y else y)


@op("BatchMatMul", is_heavy=True, ignore=["grad_x", "grad_y"])
def batch_mat_mul_v1(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    expect(x.shape[:-2] == y.shape[:-2], f"The batch shapes of {x.shape} and {y.shape} differ.")
    return batch_mat_mul(x, y, adj_x=adj_x, adj_y=adj_y)


@op("BatchMatMulV3", is_heavy=True, ignore=["grad_x", "grad_y"])
def batch_mat_mul_v3(x: Array, y: Array, *, adj_x: bool, adj_y: bool, Tout: np.dtype) -> Array:
    return batch_mat_mul(x.astype(Tout), y.astype(Tout), adj_x=adj_x, adj_y=adj_y)
