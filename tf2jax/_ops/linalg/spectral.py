"""Eigenvalues and singular values.

The derivatives are written out because JAX's are NaN at a repeated value and TensorFlow's are not.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.linalg.matrices import (
    adjoint_of,
    check_matrices,
    check_square,
    diagonal_of,
    hermitian_from_lower,
    product,
)
from tf2jax._ops.math.common import is_complex, with_tangents
from tf2jax._values.checks import require

_FREE_SIGNS = "TensorFlow leaves the sign or phase of each vector open."


def _safe_reciprocal(x: Array) -> Array:
    return x / (x * x + 1e-20)


def _inverse_gaps(values: Array, *, of_squares: bool = False) -> Array:
    """1 / (values[j] - values[i]) at [i, j], and zero where they are equal."""
    gaps = values[..., None, :] - values[..., :, None]
    if of_squares:
        # XLA fuses a product with a difference, after which s * s - s * s is not zero.
        gaps *= values[..., None, :] + values[..., :, None]
    return jnp.where(gaps == 0, 0, _safe_reciprocal(jnp.where(gaps == 0, 1, gaps)))


def _not_computed(x: Array) -> Array:
    return jnp.zeros((), x.dtype)


@jax.custom_jvp
def _eigh(x: Array) -> tuple[Array, Array]:
    vectors, values = lax.linalg.eigh(x, symmetrize_input=False)
    return values.astype(x.dtype), vectors


@_eigh.defjvp
def _eigh_jvp(primals: Any, tangents: Any) -> Any:
    values, vectors = _eigh(*primals)
    change = product(adjoint_of(vectors), tangents[0], vectors)
    return (values, vectors), (
        diagonal_of(change),
        product(vectors, _inverse_gaps(values) * change),
    )


@op("SelfAdjointEigV2", "BatchSelfAdjointEigV2", limits=_FREE_SIGNS)
def self_adjoint_eig_v2(x: Array, *, compute_v: bool) -> tuple[Array, Array]:
    check_square(x)
    require(jnp.isfinite(jnp.tril(x)), "The matrix must be finite.")
    values, vectors = _eigh(hermitian_from_lower(x))
    return values, vectors if compute_v else _not_computed(x)


@op("SelfAdjointEig", "BatchSelfAdjointEig", limits=_FREE_SIGNS)
def self_adjoint_eig(x: Array) -> Array:
    values, vectors = self_adjoint_eig_v2(x, compute_v=True)
    return jnp.concatenate([values[..., None, :], jnp.swapaxes(vectors, -1, -2)], -2)


@jax.custom_jvp
def _eig(x: Array) -> tuple[Array, Array]:
    values, vectors = lax.linalg.eig(x, compute_left_eigenvectors=False)
    if not is_complex(x):
        return values, vectors
    order = jnp.argsort(jnp.abs(values), -1)
    return jnp.take_along_axis(values, order, -1), jnp.take_along_axis(
        vectors, order[..., None, :], -1
    )


@_eig.defjvp
def _eig_jvp(primals: Any, tangents: Any) -> Any:
    values, vectors = _eig(*primals)
    change = jnp.linalg.solve(vectors, product(tangents[0].astype(vectors.dtype), vectors))
    turn = product(vectors, _inverse_gaps(values) * change)
    stretch = jnp.real(jnp.sum(jnp.conj(vectors) * turn, -2, keepdims=True))
    return (values, vectors), (diagonal_of(change), turn - vectors * stretch)


@op(
    "Eig",
    limits=f"Not on TPU. TensorFlow leaves the order of the eigenvalues open. {_FREE_SIGNS}",
)
def eig(x: Array, *, compute_v: bool) -> tuple[Array, Array]:
    check_square(x)
    require(jnp.isfinite(x), "The matrix must be finite.")
    values, vectors = _eig(x)
    return values, vectors if compute_v else _not_computed(vectors)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _svd(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    u, s, v_adjoint = lax.linalg.svd(x, full_matrices=full_matrices)
    return s.astype(x.dtype), u, adjoint_of(v_adjoint)


def _completed(basis: Array, inside: Array, pull: Array) -> Array:
    """The change of singular vectors, from its part inside their span and what pulls them out.

    Any columns beyond the singular vectors turn as little as keeps them orthogonal.
    """
    count = inside.shape[-1]
    thin, rest = basis[..., :count], basis[..., count:]
    change = product(thin, inside)
    if basis.shape[-2] != count:
        change += pull - product(thin, product(adjoint_of(thin), pull))
    return jnp.concatenate([change, -product(thin, product(adjoint_of(change), rest))], -1)


@_svd.defjvp
def _svd_jvp(full_matrices: bool, primals: Any, tangents: Any) -> Any:
    (x,), (tangent,) = primals, tangents
    s, u, v = _svd(x, full_matrices)
    thin_u, thin_v = u[..., : s.shape[-1]], v[..., : s.shape[-1]]
    change = product(adjoint_of(thin_u), tangent, thin_v)
    gaps, inverse = _inverse_gaps(s, of_squares=True), _safe_reciprocal(s)[..., None, :]
    right, left = change * s[..., None, :], s[..., :, None] * change
    u_inside, v_inside = gaps * (right + adjoint_of(right)), gaps * (left + adjoint_of(left))
    if is_complex(x):
        v_inside += (
            jnp.eye(s.shape[-1], dtype=x.dtype) * (adjoint_of(change) - change) * inverse / 2
        )
    return (s, u, v), (
        jnp.real(diagonal_of(change)).astype(x.dtype),
        _completed(u, u_inside, product(tangent, thin_v) * inverse),
        _completed(v, v_inside, product(adjoint_of(tangent), thin_u) * inverse),
    )


# LAPACK refuses NaN at once, but may never return from an infinity.
_without_infinities = with_tangents(
    lambda x: jnp.where(jnp.isfinite(x), x, jnp.nan), lambda t, *_: t
)


@op("Svd", "BatchSvd", limits=_FREE_SIGNS)
def svd(x: Array, *, compute_uv: bool, full_matrices: bool) -> tuple[Array, Array, Array]:
    check_matrices(x)
    x = _without_infinities(x)
    if compute_uv:
        return _svd(x, full_matrices)
    values = lax.linalg.svd(x, full_matrices=False, compute_uv=False)
    return values.astype(x.dtype), _not_computed(x), _not_computed(x)
