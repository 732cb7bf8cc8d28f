"""Triangular and tridiagonal systems, and symmetric products."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax.lax import linalg

from tf2jax._eval.registry import Array, op
from tf2jax._stablehlo.rules.linalg.routines import WORKSPACE, lapack, letter, on_gpus, success

_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


@op("stablehlo.triangular_solve")
def triangular_solve(
    a: Array, b: Array, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Array:
    return linalg.triangular_solve(
        a,
        b,
        left_side=left_side,
        lower=lower,
        transpose_a=transpose_a != "NO_TRANSPOSE",
        conjugate_a=transpose_a == "ADJOINT",
        unit_diagonal=unit_diagonal,
    )


@op(*lapack("trsm"))
def trsm(
    a: Array, b: Array, alpha: Any = None, *, side: int, uplo: int, trans_x: int, diag: int
) -> Array:
    return triangular_solve(
        a,
        b if alpha is None else alpha * b,
        left_side=letter(side, "LR") == "L",
        lower=letter(uplo, "LU") == "L",
        unit_diagonal=letter(diag, "UN") == "U",
        transpose_a=_TRANSPOSES[letter(trans_x, "NTC")],
    )


@op(*on_gpus("sparse_gtsv2_ffi"))
def tridiagonal_solve(below: Array, on: Array, above: Array, b: Array) -> Array:
    return linalg.tridiagonal_solve(below, on, above, b)


@op(*lapack("gtsv"))
def gtsv(below: Array, on: Array, above: Array, b: Array) -> tuple[Any, ...]:
    return WORKSPACE, WORKSPACE, WORKSPACE, tridiagonal_solve(below, on, above, b), success(b)


@op("custom_call.tridiagonal_solve_perturbed_ffi", *on_gpus("_tridiagonal_solve_perturbed"))
def perturbed_solve(below: Array, on: Array, above: Array, b: Array) -> Array:
    return linalg.tridiagonal_solve(below, on, above, b, perturb_singular=True)


@op(*on_gpus("solver_syrk_ffi"))
def syrk(a: Array, c: Array, alpha: Array, beta: Array, *, transpose: bool) -> Array:
    a = a.mT if transpose else a
    return alpha * jnp.matmul(a, a.mT, precision="highest") + beta * c
