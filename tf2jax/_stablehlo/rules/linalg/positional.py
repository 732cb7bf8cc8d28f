"""LAPACK as JAX called it until 2024: options and sizes come first, and workspaces last."""

from __future__ import annotations

from typing import Any

from tf2jax._eval.registry import Array, Static, op
from tf2jax._stablehlo.rules.linalg import factorizations, solvers, spectra
from tf2jax._stablehlo.rules.linalg.routines import WORKSPACE, lapack, success


def _with_workspaces(results: Any, types: tuple[Any, ...]) -> list[Any]:
    return [*results, *[WORKSPACE] * (len(types) - len(results))]


@op(*lapack("potrf", suffix=""))
def potrf(lower: Static, *operands: Array) -> Any:
    return factorizations.potrf(operands[-1], lower=bool(lower))


@op(*lapack("getrf", suffix=""))
def getrf(*operands: Array) -> Any:
    return factorizations.getrf(operands[-1])


@op(*lapack("geqrf", suffix=""))
def geqrf(*operands: Array) -> Any:
    return *factorizations.geqrf(operands[-1]), success(operands[-1]), WORKSPACE


@op(*lapack("orgqr", "ungqr", suffix=""))
def orgqr(*operands: Array) -> Any:
    return factorizations.orgqr(*operands[-2:]), success(operands[-2]), WORKSPACE


@op(*lapack("syevd", "heevd", suffix=""))
def syevd(lower: Static, *operands: Array, result_types: tuple[Any, ...]) -> Any:
    return _with_workspaces(spectra.syevd(operands[-1], lower=bool(lower)), result_types)


@op(*lapack("gesdd", suffix=""))
def gesdd(full: Static, vectors: Static, *operands: Array, result_types: tuple[Any, ...]) -> Any:
    mode = ord("N" if not vectors else "A" if full else "S")
    return _with_workspaces(spectra.gesdd(operands[-1], mode=mode), result_types)


@op(*(f"custom_call.blas_{dtype}trsm" for dtype in "sdcz"))
def trsm(left: Static, lower: Static, transpose: Static, unit: Static, *operands: Array) -> Array:
    alpha, a, b = operands[-3:]
    return solvers.triangular_solve(
        a,
        alpha * b,
        left_side=bool(left),
        lower=bool(lower),
        unit_diagonal=bool(unit),
        transpose_a=("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")[int(transpose)],
    )
