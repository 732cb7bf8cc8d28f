"""Inverses, and solutions of dense linear systems."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.linalg.matrices import (
    adjoint_of,
    broadcast_batches,
    check_square,
    check_system,
    identity_like,
    product,
    require_invertible,
)
from tf2jax._ops.math.common import is_empty, widened
from tf2jax._values.checks import require


@op("MatrixSolve", "BatchMatrixSolve")
def matrix_solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    check_square(matrix)
    check_system(matrix, rhs)
    if is_empty(rhs.shape):
        return rhs
    matrix = widened(adjoint_of(matrix) if adjoint else matrix)
    require_invertible(matrix)
    return jnp.linalg.solve(matrix, widened(rhs)).astype(rhs.dtype)


@op("MatrixInverse", "BatchMatrixInverse")
def matrix_inverse(matrix: Array, *, adjoint: bool) -> Array:
    check_square(matrix)
    return matrix_solve(matrix, identity_like(matrix), adjoint=adjoint)


@op("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def matrix_triangular_solve(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    check_square(matrix)
    matrix, rhs = broadcast_batches(matrix, rhs)
    check_system(matrix, rhs)
    if adjoint:
        matrix, lower = adjoint_of(matrix), not lower
    solution = lax.linalg.triangular_solve(
        widened(matrix), widened(rhs), left_side=True, lower=lower
    )
    return solution.astype(rhs.dtype)


def _solve_regularized(gramian: Array, rhs: Array, weight: Array) -> Array:
    factor = lax.linalg.cholesky(gramian + weight * identity_like(gramian))
    require(
        ~jnp.isnan(factor) | jnp.isnan(gramian).any((-2, -1), keepdims=True),
        "The matrix is rank deficient or ill-conditioned. Use fast=False or an l2_regularizer.",
    )
    halfway = matrix_triangular_solve(factor, rhs, lower=True, adjoint=False)
    return matrix_triangular_solve(factor, halfway, lower=True, adjoint=True)


@op("MatrixSolveLs", "BatchMatrixSolveLs")
def matrix_solve_ls(matrix: Array, rhs: Array, l2_regularizer: Array, *, fast: bool) -> Array:
    check_system(matrix, rhs)
    expect(l2_regularizer.ndim == 0, "l2_regularizer must be a scalar.")
    require(l2_regularizer >= 0, "l2_regularizer must not be negative.")
    rows, columns = matrix.shape[-2:]
    if is_empty(matrix.shape + rhs.shape):
        return jnp.zeros((*rhs.shape[:-2], columns, rhs.shape[-1]), rhs.dtype)
    if not fast:
        cutoff = np.finfo(matrix.dtype).eps * jax.core.min_dim(rows, columns)
        return product(jnp.linalg.pinv(matrix, rtol=cutoff), rhs)
    weight, adjoint = lax.stop_gradient(l2_regularizer).astype(matrix.dtype), adjoint_of(matrix)
    if rows >= columns:
        return _solve_regularized(product(adjoint, matrix), product(adjoint, rhs), weight)
    return product(adjoint, _solve_regularized(product(matrix, adjoint), rhs, weight))
