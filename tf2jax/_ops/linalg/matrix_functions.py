"""The square root and the exponential of a matrix."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.linalg.matrices import check_square, identity_like, product
from tf2jax._ops.math.common import TRUE_COMPLEX_GRADIENT, is_complex, is_empty
from tf2jax._values.checks import require
from tf2jax.errors import UnsupportedError

# Each step at least halves the error, and the last few square it.
_ITERATIONS = 40


def _root_by_schur(x: Array) -> Array:
    from jax.scipy.linalg import sqrtm

    root = jnp.vectorize(sqrtm, signature="(n,n)->(n,n)")(x)
    if is_complex(x):
        return root
    # A negative eigenvalue leaves a real matrix without a real root.
    noise = np.sqrt(np.finfo(x.dtype).eps) * jnp.max(jnp.abs(root), (-2, -1), keepdims=True)
    is_real = jnp.all(jnp.abs(root.imag) <= noise, (-2, -1), keepdims=True)
    return jnp.where(is_real, root.real, np.nan)


def _root_by_iteration(x: Array) -> Array:
    """Denman and Beavers' iteration, for devices without a Schur decomposition."""

    def step(_: Array, pair: Any) -> tuple[Array, Array]:
        root, inverse = pair
        return (root + jnp.linalg.inv(inverse)) / 2, (inverse + jnp.linalg.inv(root)) / 2

    size = jnp.max(jnp.abs(x), (-2, -1), keepdims=True)
    root = manual_axes.fori_loop(0, _ITERATIONS, step, (x / size, identity_like(x)))[0] * jnp.sqrt(
        size
    )
    error = jnp.max(jnp.abs(product(root, root) - x), (-2, -1), keepdims=True)
    return jnp.where(error <= np.sqrt(np.finfo(x.dtype).eps) * size, root, np.nan)


@jax.custom_jvp
def _square_root(x: Array) -> Array:
    return lax.platform_dependent(x, cpu=_root_by_schur, default=_root_by_iteration)


@_square_root.defjvp
def _square_root_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Solve root @ change + change @ root = tangent, as one system in all elements."""
    root = _square_root(*primals)
    batch, size = root.shape[:-2], root.shape[-1]
    identity, transposed = jnp.eye(size, dtype=root.dtype), jnp.swapaxes(root, -1, -2)
    left = root[..., :, None, :, None] * identity[:, None, :]
    right = identity[:, None, :, None] * transposed[..., None, :, None, :]
    system = (left + right).reshape(*batch, size * size, size * size)
    change = jnp.linalg.solve(system, tangents[0].reshape(*batch, size * size, 1))
    return root, change.reshape(root.shape)


@op(
    "MatrixSquareRoot",
    limits=f"Off the CPU, a singular or rootless matrix raises. {TRUE_COMPLEX_GRADIENT}",
)
def matrix_square_root(x: Array) -> Array:
    check_square(x)
    if is_empty(x.shape):
        return x
    root = _square_root(x)
    is_on_cpu = lax.platform_dependent(cpu=lambda: True, default=lambda: False)
    message = "On this device, only the root of an invertible matrix can be found, if it has one."
    require(
        is_on_cpu | ~jnp.isnan(root) | ~jnp.isfinite(x).all((-2, -1), keepdims=True),
        message,
        UnsupportedError,
    )
    return root


@op("MatrixExponential")
def matrix_exponential(x: Array) -> Array:
    from jax.scipy.linalg import expm

    check_square(x)
    return x if is_empty(x.shape) else expm(x)
