"""Eigenvalues, singular values, and the reductions that lead to them."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax.lax import linalg

from tf2jax._eval.registry import Array, op
from tf2jax._stablehlo.rules.linalg.routines import (
    WORKSPACE,
    adjoint,
    diagonal,
    is_lower,
    lapack,
    letter,
    on_gpus,
    success,
)
from tf2jax.errors import UnsupportedError


@op(*lapack("syevd", "heevd"), *on_gpus("solver_syevd_ffi"), ignore=["mode", "algorithm"])
def syevd(x: Array, *, uplo: int | None = None, lower: bool = True) -> tuple[Array, ...]:
    return *linalg.eigh(x, lower=is_lower(uplo, lower), symmetrize_input=False), success(x)


@op("custom_call.Eigh")
def jacobi_eigh(x: Array, *, backend_config: str) -> tuple[Array, ...]:
    """The configuration is `lower,sort,iterations,tolerance`; the order is always sorted here."""
    return syevd(x, lower=backend_config.startswith("1"))[:2]


def _svd(x: Array, compute_uv: bool, full_matrices: bool, algorithm: Any = None) -> list[Any]:
    """The results in LAPACK's order: workspace, values, U, the adjoint of V, status."""
    if not compute_uv:
        values = linalg.svd(x, compute_uv=False, full_matrices=False, algorithm=algorithm)
        return [WORKSPACE, values, WORKSPACE, WORKSPACE, success(x)]
    u, values, vt = linalg.svd(x, full_matrices=full_matrices, algorithm=algorithm)
    return [WORKSPACE, values, u, vt, success(x)]


@op(*lapack("gesdd"))
def gesdd(x: Array, *, mode: int) -> list[Any]:
    return _svd(x, letter(mode, "ASN") != "N", chr(mode) == "A")


@op(*lapack("gesvd"))
def gesvd(x: Array, *, mode: int) -> list[Any]:
    return _svd(x, letter(mode, "ASN") != "N", chr(mode) == "A", linalg.SvdAlgorithm.QR)


@op(*on_gpus("solver_gesvd_ffi", "solver_gesdd_ffi"))
def gpu_gesvd(x: Array, *, compute_uv: bool, full_matrices: bool, transposed: bool) -> list[Any]:
    workspace, values, u, vt, status = _svd(x, compute_uv, full_matrices)
    return [workspace, values, *((vt, u) if transposed else (u, vt)), status]


@op(*on_gpus("solver_gesvdj_ffi", "solver_gesvdp_ffi"))
def gpu_gesvdj(x: Array, *, compute_uv: bool, full_matrices: bool) -> list[Any]:
    *first, vt, status = _svd(x, compute_uv, full_matrices)
    return [*first, adjoint(vt) if compute_uv else vt, status]


def _as_lapack_has_them(eigenvalues: Array, x: Array) -> list[Array]:
    return [eigenvalues] if x.dtype.kind == "c" else [eigenvalues.real, eigenvalues.imag]


@op(*on_gpus("hybrid_eig_real", "hybrid_eig_comp"), ignore=["magma"])
def eig(x: Array, *, left: bool, right: bool) -> list[Any]:
    found = iter(linalg.eig(x, compute_left_eigenvectors=left, compute_right_eigenvectors=right))
    values = _as_lapack_has_them(next(found), x)
    return [
        *values,
        *(next(found) if wanted else WORKSPACE for wanted in (left, right)),
        success(x),
    ]


@op(*lapack("geev"))
def geev(x: Array, *, compute_left: int, compute_right: int) -> list[Any]:
    return eig(x, left=letter(compute_left, "VN") == "V", right=letter(compute_right, "VN") == "V")


@op(*lapack("gees"))
def gees(x: Array, *, mode: int, sort: int) -> list[Any]:
    letter(sort, "N")
    form, *vectors = linalg.schur(x, compute_schur_vectors=letter(mode, "VN") == "V")
    if x.dtype.kind == "c":
        values = [diagonal(form)]
    else:
        # Each 2 by 2 block on the diagonal holds a pair of conjugates.
        parts = jnp.sqrt(abs(diagonal(form[..., :-1, 1:]) * diagonal(form[..., 1:, :-1])))
        values = [
            diagonal(form),
            jnp.insert(parts, parts.shape[-1], 0, -1) - jnp.insert(parts, 0, 0, -1),
        ]
    return [form, vectors[0] if vectors else WORKSPACE, *values, success(x), success(x)]


@op(*lapack("gehrd"))
def gehrd(x: Array, *, low: int, high: int) -> tuple[Array, ...]:
    if (low, high) != (1, x.shape[-1]):
        raise UnsupportedError(f"Only a whole matrix can be reduced, not rows {low} to {high}.")
    return *linalg.hessenberg(x), success(x)


@op(*lapack("sytrd", "hetrd"), *on_gpus("solver_sytrd_ffi"))
def sytrd(x: Array, *, uplo: int | None = None, lower: bool = True) -> tuple[Array, ...]:
    return *linalg.tridiagonal(x, lower=is_lower(uplo, lower)), success(x)
