"""The diagonals and bands of matrices."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import core, lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_vector, expect, is_negative
from tf2jax._values.checks import require
from tf2jax.errors import UnsupportedError

_MAIN = np.zeros((), np.int32)
_INFERRED = np.full((), -1, np.int32)
_TRUE_GRADIENT = "The gradient is the true one; TensorFlow's misplaces short superdiagonals."


def _grid(rows: Any, columns: Any) -> tuple[Array, Array]:
    return lax.iota(np.int32, rows)[:, None], lax.iota(np.int32, columns)[None, :]


def _as_range(k: np.ndarray) -> tuple[int, int]:
    offsets = as_vector(k)
    expect(len(offsets) in (1, 2), f"k must be one or two diagonals, not {offsets}.")
    expect(offsets[0] <= offsets[-1], f"The diagonals k={offsets} are in the wrong order.")
    return offsets[0], offsets[-1]


class _Band:
    """Where the diagonals `k` of a matrix lie when they are packed as rows, highest first."""

    def __init__(self, k: np.ndarray, rows: Any, columns: Any, align: str) -> None:
        if align not in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
            raise UnsupportedError(f"The alignment {align!r} is not supported.")
        self.low, self.high = _as_range(k)
        self.rows, self.columns, self.align = rows, columns, align
        self.count = self.high - self.low + 1
        self.width = core.min_dim(rows + min(self.high, 0), columns - max(self.low, 0))
        self.packed_shape = (self.width,) if self.count == 1 else (self.count, self.width)

    def checked(self) -> _Band:
        """Only MatrixDiag may name diagonals that lie outside the matrix."""
        expect(
            (self.low >= 0 or not is_negative(self.rows + self.low - 1))
            and (self.high <= 0 or not is_negative(self.columns - self.high - 1)),
            f"A matrix of shape {self.rows, self.columns} has no diagonals {self.low, self.high}.",
        )
        return self

    def _length(self, diagonal: Array) -> Array:
        rows, columns = (
            self.rows + jnp.minimum(diagonal, 0),
            self.columns - jnp.maximum(diagonal, 0),
        )
        return jnp.minimum(rows, columns)

    def _indent(self, diagonal: Array) -> Array:
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        return jnp.where(
            jnp.where(diagonal >= 0, above, below), self.width - self._length(diagonal), 0
        )

    def pack(self, matrix: Array, padding: Any) -> Array:
        shape = (*matrix.shape[:-2], *self.packed_shape)
        if matrix.size == 0:
            return jnp.full(shape, padding)
        slot, position = _grid(self.count, self.width)
        diagonal = self.high - slot
        step = position - self._indent(diagonal)
        row, column = step - jnp.minimum(diagonal, 0), step + jnp.maximum(diagonal, 0)
        picked = matrix.at[..., row, column].get(mode="clip")
        is_inside = jnp.broadcast_to((step >= 0) & (step < self._length(diagonal)), picked.shape)
        return jnp.where(is_inside, picked, padding).reshape(shape)

    def unpack(self, packed: Array, background: Array) -> Array:
        batch = background.shape[:-2]
        expected = (*batch, *self.packed_shape)
        expect(
            packed.shape == expected, f"The diagonals have shape {packed.shape}, not {expected}."
        )
        if background.size == 0:
            return background
        row, column = _grid(self.rows, self.columns)
        diagonal = column - row
        if self.count == 1:
            start = max(self.low, 0)
            spread = jnp.pad(
                packed, [*[(0, 0)] * len(batch), (start, self.columns - start - self.width)]
            )
            picked = jnp.broadcast_to(spread[..., None, :], background.shape)
        else:
            position = jnp.minimum(row, column) + self._indent(diagonal)
            picked = packed.at[..., self.high - diagonal, position].get(mode="clip")
        is_inside = (diagonal >= self.low) & (diagonal <= self.high)
        return lax.select(jnp.broadcast_to(is_inside, background.shape), picked, background)


def _as_padding(value: Array | None, dtype: np.dtype) -> Array:
    expect(value is None or value.size == 1, "The padding must be a scalar.")
    return jnp.zeros((), dtype) if value is None else lax.stop_gradient(value.reshape(()))


def _matrix_size(x: Array) -> tuple[Any, ...]:
    expect(x.ndim >= 2, f"A matrix is needed, not a tensor of shape {x.shape}.")
    return x.shape[-2:]


@op("MatrixDiag", "MatrixDiagV3", "BatchMatrixDiag")
@op("MatrixDiagV2", limits=_TRUE_GRADIENT)
def matrix_diag(
    diagonals: Array,
    k: Static = _MAIN,
    num_rows: Static = _INFERRED,
    num_cols: Static = _INFERRED,
    padding: Array | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Array:
    low, high = _as_range(k)
    expect(diagonals.ndim > (low != high), f"The diagonals' shape {diagonals.shape} is too short.")
    least_rows, least_columns = (
        diagonals.shape[-1] - min(high, 0),
        diagonals.shape[-1] + max(low, 0),
    )
    rows, columns = num_rows.item(), num_cols.item()
    if rows == columns == -1:
        rows = columns = core.max_dim(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    shape = (*diagonals.shape[: -1 if low == high else -2], rows, columns)
    background = jnp.full(shape, _as_padding(padding, diagonals.dtype))
    if 0 in shape:
        return background
    return _Band(k, rows, columns, align).unpack(diagonals, background)


@op("MatrixDiagPart", "MatrixDiagPartV3", "BatchMatrixDiagPart", moves_data=True)
@op("MatrixDiagPartV2", limits=_TRUE_GRADIENT)
def matrix_diag_part(
    x: Array, k: Static = _MAIN, padding: Array | None = None, *, align: str = "LEFT_LEFT"
) -> Array:
    rows, columns = _matrix_size(x)
    return _Band(k, rows, columns, align).checked().pack(x, _as_padding(padding, x.dtype))


@op("MatrixSetDiag", "MatrixSetDiagV3", "BatchMatrixSetDiag")
@op("MatrixSetDiagV2", limits=_TRUE_GRADIENT)
def matrix_set_diag(
    x: Array, diagonals: Array, k: Static = _MAIN, *, align: str = "LEFT_LEFT"
) -> Array:
    rows, columns = _matrix_size(x)
    return _Band(k, rows, columns, align).checked().unpack(diagonals, x)


@op("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(x: Array, lower: Array, upper: Array) -> Array:
    expect(lower.ndim == upper.ndim == 0, "The numbers of diagonals must be scalars.")
    rows, columns = _matrix_size(x)
    require((lower <= rows) & (upper <= columns), f"The band is wider than {(rows, columns)}.")
    if 0 in x.shape:
        return x
    row, column = _grid(rows, columns)
    is_kept = ((lower < 0) | (row - column <= lower)) & ((upper < 0) | (column - row <= upper))
    return lax.select(jnp.broadcast_to(is_kept, x.shape), x, jnp.zeros_like(x))


@op("Diag")
def diag(x: Array) -> Array:
    expect(x.ndim > 0, "The diagonal must not be a scalar.")
    return matrix_diag(x.ravel()).reshape(x.shape * 2)


@op("DiagPart")
def diag_part(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    expect(half and x.shape == half * 2, f"The shape {x.shape} must be one shape twice.")
    return matrix_diag_part(x.reshape(math.prod(half), math.prod(half))).reshape(half)
