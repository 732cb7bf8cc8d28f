"""What the rules for batches of matrices share."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import Array
from tf2jax._ops.arrays.arguments import expect
from tf2jax._values.checks import require


def adjoint_of(x: Array) -> Array:
    return jnp.conj(jnp.swapaxes(x, -1, -2))


def product(*matrices: Array) -> Array:
    """A product inside a solver or a decomposition, which must not lose digits on any device."""
    return functools.reduce(functools.partial(jnp.matmul, precision="highest"), matrices)


def diagonal_of(x: Array) -> Array:
    return jnp.diagonal(x, axis1=-2, axis2=-1)


def identity_like(x: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(x.shape[-1], dtype=x.dtype), x.shape)


def hermitian_from_lower(x: Array) -> Array:
    below = jnp.tril(x, -1)
    return jnp.where(identity_like(x) != 0, jnp.real(x).astype(x.dtype), below + adjoint_of(below))


def check_matrices(x: Array) -> None:
    expect(x.ndim >= 2, f"Matrices are needed, not the shape {x.shape}.")


def check_square(x: Array) -> None:
    check_matrices(x)
    expect(x.shape[-1] == x.shape[-2], f"Square matrices are needed, not the shape {x.shape}.")


def check_system(matrix: Array, rhs: Array) -> None:
    check_matrices(matrix)
    expect(
        matrix.shape[:-1] == rhs.shape[:-1],
        f"The shapes {matrix.shape} and {rhs.shape} may differ only in their last size.",
    )


def broadcast_batches(a: Array, b: Array) -> tuple[Array, Array]:
    check_matrices(a)
    check_matrices(b)
    batch = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return jnp.broadcast_to(a, batch + a.shape[-2:]), jnp.broadcast_to(b, batch + b.shape[-2:])


def require_invertible(matrix: Array) -> None:
    pivots = diagonal_of(lax.linalg.lu(lax.stop_gradient(matrix))[0])
    require(jnp.abs(pivots) > 0, "The matrix is not invertible.")
