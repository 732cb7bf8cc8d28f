"""Matrices that are given by a few of their diagonals."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.linalg.matrices import broadcast_batches, check_matrices
from tf2jax._ops.math.common import TRUE_COMPLEX_GRADIENT, is_empty


def _shifted(x: Array, steps: int, axis: int) -> Array:
    """Move elements to higher indices, filling with zeros."""
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = (steps, -steps, 0)
    return lax.pad(x, jnp.zeros((), x.dtype), padding)


def _check_bands(bands: Array, count: Any, rhs: Array) -> None:
    check_matrices(rhs)
    shape = (*rhs.shape[:-2], count, rhs.shape[-2])
    expect(bands.shape == shape, f"The diagonals must have shape {shape}, not {bands.shape}.")


@op("TridiagonalMatMul", is_heavy=True)
def tridiagonal_mat_mul(above: Array, main: Array, below: Array, rhs: Array) -> Array:
    for band in (above, main, below):
        _check_bands(band, 1, rhs)
    if is_empty(rhs.shape):
        return rhs
    above, main, below = (jnp.swapaxes(band, -1, -2) for band in (above, main, below))
    result = (main * rhs).at[..., :-1, :].add(above[..., :-1, :] * rhs[..., 1:, :])
    return result.at[..., 1:, :].add(below[..., 1:, :] * rhs[..., :-1, :])


def _meets_zero_pivot(below: Array, main: Array, above: Array) -> Array:
    """Whether elimination without row exchanges fails."""

    def step(previous: Array, row: Any) -> tuple[Array, Array]:
        pivot = row[0] - row[1] / previous
        return pivot, pivot == 0

    rows = [jnp.moveaxis(x, -1, 0) for x in (main, below * _shifted(above, 1, -1))]
    return manual_axes.scan(step, jnp.ones_like(main[..., 0]), lax.stop_gradient(rows))[1].any(0)


@op("TridiagonalSolve", limits=TRUE_COMPLEX_GRADIENT)
def tridiagonal_solve(
    diagonals: Array, rhs: Array, *, partial_pivoting: bool, perturb_singular: bool
) -> Array:
    _check_bands(diagonals, 3, rhs)
    expect(partial_pivoting or not perturb_singular, "perturb_singular needs partial_pivoting.")
    if is_empty(rhs.shape):
        return rhs
    above, main, below = jnp.moveaxis(diagonals, -2, 0)
    above, below = above.at[..., -1].set(0), below.at[..., 0].set(0)
    x = lax.linalg.tridiagonal_solve(below, main, above, rhs, perturb_singular=perturb_singular)
    if partial_pivoting:
        return x
    has_failed = _meets_zero_pivot(below, main, above)[..., None, None]
    # As a product, it makes the gradient NaN too.
    return x * jnp.where(has_failed, np.nan, 1)


def _substitute_forward(bands: Array, rhs: Array) -> Array:
    """Solve a lower triangular system, where bands[..., k, i] is at row i and column i - k."""

    def step(recent: Array, row: Any) -> tuple[Array, Array]:
        weights, target = row
        x = (target - jnp.sum(weights[..., 1:, None] * recent, -2)) / weights[..., :1]
        return jnp.concatenate([x[..., None, :], recent], -2)[..., :-1, :], x

    recent = jnp.zeros_like(rhs[..., : bands.shape[-2] - 1, :])
    rows = jnp.moveaxis(jnp.triu(bands), -1, 0), jnp.moveaxis(rhs, -2, 0)
    return jnp.moveaxis(manual_axes.scan(step, recent, rows)[1], 0, -2)


@op("BandedTriangularSolve")
def banded_triangular_solve(bands: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    bands, rhs = broadcast_batches(bands, rhs)
    count, size = bands.shape[-2:]
    _check_bands(bands, count, rhs)
    expect(0 < count <= size, f"A matrix of size {size} cannot have {count} bands.")
    # Numbering rows and columns from the end turns an upper triangle into a lower one.
    if not lower:
        bands = bands[..., ::-1, ::-1]
    if adjoint:
        by_column = jnp.stack([_shifted(bands[..., k, :], -k, -1) for k in range(count)], -2)
        bands = jnp.conj(by_column)[..., ::-1]
    if lower != adjoint:
        return _substitute_forward(bands, rhs)
    return _substitute_forward(bands, rhs[..., ::-1, :])[..., ::-1, :]
