"""Triangular factorizations and determinants."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.linalg.matrices import (
    adjoint_of,
    check_matrices,
    check_square,
    diagonal_of,
    hermitian_from_lower,
    identity_like,
    product,
)
from tf2jax._ops.linalg.spectral import svd
from tf2jax._ops.math.common import is_complex, is_empty, widened, with_tangents
from tf2jax._values.checks import require

# Cholesky reads the lower triangle, yet its gradient is spread over both.
_as_hermitian = jax.custom_jvp(hermitian_from_lower)
_as_hermitian.defjvps(lambda tangent, *_: (tangent + adjoint_of(tangent)) / 2)


@op("Cholesky", "BatchCholesky")
def cholesky(x: Array) -> Array:
    check_square(x)
    return lax.linalg.cholesky(_as_hermitian(x), symmetrize_input=False)


@op("CholeskyGrad", "BatchCholeskyGrad")
def cholesky_grad(lower: Array, grad: Array) -> Array:
    check_square(lower)
    expect(lower.shape == grad.shape, f"The shapes {lower.shape} and {grad.shape} must be equal.")
    lower, identity = jnp.tril(lower), identity_like(lower)
    inverse = lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
    middle = jnp.tril(product(adjoint_of(lower), jnp.tril(grad))) * (1 - identity / 2)
    one_sided = product(adjoint_of(inverse), middle, inverse)
    return (one_sided + adjoint_of(one_sided)) / 2


# LAPACK reflects a column that starts with -0.0 the other way, and TensorFlow does not.
_without_negative_zeros = with_tangents(lambda x: jnp.where(x == 0, 0, x), lambda t, *_: t)


@op("Qr")
def qr(x: Array, *, full_matrices: bool) -> list[Array]:
    check_matrices(x)
    rows, columns = x.shape[-2:]
    wide = _without_negative_zeros(widened(x))
    # Only a tall matrix has a fuller form, which JAX does not differentiate.
    q, r = lax.linalg.qr(wide, full_matrices=full_matrices and rows > columns)
    return [q.astype(x.dtype), r.astype(x.dtype)]


def _lu_by_modulus(x: Array) -> tuple[Array, Array]:
    """TensorFlow pivots on the largest modulus, and LAPACK on the largest |real| + |imag|."""
    index = lax.iota(np.int32, x.shape[0])

    def eliminate(k: Array, state: Any) -> tuple[Array, Array]:
        pivot = jnp.argmax(jnp.where(index >= k, jnp.abs(state[0][:, k]), -1))
        order = jnp.where(index == k, pivot, jnp.where(index == pivot, k, index))
        x, permutation, is_later = state[0][order], state[1][order], index > k
        column = jnp.where(is_later, x[:, k] / jnp.where(x[k, k] == 0, 1, x[k, k]), x[:, k])
        x = jnp.where(is_later[:, None] & is_later, x - column[:, None] * x[k], x)
        return x.at[:, k].set(column), permutation

    return manual_axes.fori_loop(0, x.shape[0], eliminate, (x, index))


@op("Lu")
def lu(x: Array) -> tuple[Array, Array]:
    check_square(x)
    if is_complex(x) and not is_empty(x.shape):
        factors, permutation = jnp.vectorize(_lu_by_modulus, signature="(n,n)->(n,n),(n)")(x)
    else:
        factors, _, permutation = lax.linalg.lu(x)
    require(jnp.abs(diagonal_of(factors)) > 0, "The matrix is not invertible.")
    return factors, permutation


# `jnp.linalg.det` expands small matrices by a formula whose terms cancel, and its derivative
# is wrong for some singular ones.
@jax.custom_jvp
def _determinant(x: Array) -> Array:
    sign, logarithm = jnp.linalg.slogdet(x)
    return sign * jnp.exp(logarithm)


def _adjugate_by_svd(x: Array) -> Array:
    s, u, v = svd(x, compute_uv=True, full_matrices=False)
    others = jnp.prod(jnp.where(identity_like(x) != 0, 1, s[..., None, :]), -1)
    phase = jnp.linalg.det(product(u, adjoint_of(v)))
    return product(v * (phase[..., None] * others)[..., None, :], adjoint_of(u))


@_determinant.defjvp
def _determinant_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    determinant = _determinant(x)
    scale = determinant[..., None, None]
    inverse = jnp.linalg.inv(jnp.where(scale == 0, identity_like(x), x))
    adjugate = jnp.where(scale == 0, _adjugate_by_svd(x), scale * inverse)
    return determinant, jnp.sum(jnp.swapaxes(adjugate, -1, -2) * tangent, (-2, -1))


@op("MatrixDeterminant", "BatchMatrixDeterminant")
def matrix_determinant(x: Array) -> Array:
    check_square(x)
    return jnp.ones(x.shape[:-2], x.dtype) if is_empty(x.shape) else _determinant(x)


@jax.custom_jvp
def _log_determinant(x: Array) -> tuple[Array, Array]:
    sign, logarithm = jnp.linalg.slogdet(x)
    return sign, logarithm


@_log_determinant.defjvp
def _log_determinant_jvp(primals: Any, tangents: Any) -> Any:
    (x,), (tangent,) = primals, tangents
    sign, logarithm = _log_determinant(x)
    # The pseudo-inverse keeps the gradient of a singular matrix finite.
    inverse = jnp.linalg.pinv(x, rtol=np.finfo(x.dtype).eps * x.shape[-1])
    change = jnp.sum(jnp.swapaxes(inverse, -1, -2) * tangent, (-2, -1))
    return (sign, logarithm), (jnp.zeros_like(sign), jnp.real(change))


@op("LogMatrixDeterminant")
def log_matrix_determinant(x: Array) -> tuple[Array, Array]:
    check_square(x)
    if is_empty(x.shape):
        return jnp.ones(x.shape[:-2], x.dtype), jnp.zeros(x.shape[:-2], x.dtype)
    sign, logarithm = _log_determinant(x)
    return sign, logarithm.astype(x.dtype)
