"""Cholesky, LU and QR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import linalg

from tf2jax._eval.gradients import derivatives
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._stablehlo.rewriting.idioms import Q_FACTOR, QR_FACTOR
from tf2jax._stablehlo.rules.linalg.routines import (
    WORKSPACE,
    adjoint,
    diagonal,
    first_of,
    is_lower,
    lapack,
    on_gpus,
)
from tf2jax._values.checks import require


@op("stablehlo.cholesky")
def cholesky(x: Array, *, lower: bool = False) -> Array:
    factor = linalg.cholesky(x if lower else adjoint(x), symmetrize_input=False)
    return factor if lower else adjoint(factor)


@op(*lapack("potrf"), *on_gpus("solver_potrf_ffi"))
def potrf(x: Array, *, uplo: int | None = None, lower: bool = True) -> tuple[Array, Array]:
    lower = is_lower(uplo, lower)
    factor, untouched = cholesky(x, lower=lower), jnp.triu(x, 1) if lower else jnp.tril(x, -1)
    return factor + untouched, first_of(jnp.isnan(diagonal(factor)))


@op(*on_gpus("_cholesky_update_ffi"))
def cholesky_update(factor: Array, vector: Array) -> tuple[Array, Any]:
    return linalg.cholesky_update(factor, vector), WORKSPACE


@op("custom_call.LuDecomposition")
def lu(x: Array) -> tuple[Array, ...]:
    return tuple(linalg.lu(x))


@op(*lapack("getrf"), *on_gpus("solver_getrf_ffi"))
def getrf(x: Array) -> tuple[Array, ...]:
    factors, pivots, _ = linalg.lu(x)
    return factors, pivots + 1, first_of(diagonal(factors) == 0)


@op(*on_gpus("_lu_pivots_to_permutation"), ignore=["permutation_size"])
def permutation(pivots: Array, shape: Static | None = None, *, result_shape: tuple[int]) -> Array:
    size = (result_shape if shape is None else shape.tolist())[-1]
    # The GPU kernel skips a pivot that is out of range.
    in_place = jnp.arange(pivots.shape[-1], dtype=pivots.dtype)
    return linalg.lu_pivots_to_permutation(jnp.where(pivots < size, pivots, in_place), size)


@op(*lapack("geqrf"), *on_gpus("solver_geqrf_ffi"), "custom_call.Qr")
def geqrf(x: Array) -> tuple[Array, Array]:
    transposed, taus = jnp.linalg.qr(x, mode="raw")
    return transposed.mT, taus


@op(*lapack("geqp3"), *on_gpus("hybrid_geqp3"), has_effect=True, ignore=["magma"])
def geqp3(x: Array, fixed: Array) -> tuple[Array, ...]:
    require(fixed == 0, "A pivoted QR decomposition with fixed columns is not supported.")
    order = linalg.qr(x, pivoting=True, full_matrices=False)[2]
    packed, taus = geqrf(jnp.take_along_axis(x, order[..., None, :], -1))
    return packed, order + 1, taus


@op(
    *lapack("orgqr", "ungqr"),
    *on_gpus("solver_orgqr_ffi"),
    "custom_call.ProductOfElementaryHouseholderReflectors",
)
def orgqr(packed: Array, taus: Array) -> Array:
    return linalg.householder_product(packed, taus)


@op(*lapack("ormqr", "unmqr"), *on_gpus("solver_ormqr_ffi"))
def ormqr(packed: Array, taus: Array, x: Array, *, left: bool, transpose: bool) -> Array:
    return linalg.ormqr(packed, taus, x, left=left, transpose=transpose)


@op(QR_FACTOR)
def differentiable_r(x: Array) -> tuple[Array, Any]:
    """`geqrf` where only R is read."""

    def jvp(args: Sequence[Any], _: list[int], tangents: list[Any]) -> Any:
        _, of_r = jax.jvp(lambda x: linalg.qr(x, full_matrices=False)[1], args, tuple(tangents))
        return packed(*args), [jnp.zeros_like(args[0]).at[..., : of_r.shape[-2], :].set(of_r)]

    packed = derivatives.with_jvp(lambda x: [geqrf(x)[0]], jvp)
    return packed(x)[0], WORKSPACE


@op(Q_FACTOR)
def q_factor(x: Array, like: Value) -> Array:
    is_full = like.shape[-2] == like.shape[-1]
    return linalg.qr(x, full_matrices=is_full)[0][..., : like.shape[-1]]
