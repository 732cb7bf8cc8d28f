"""Counting the values in each row, as a sparse tensor."""

from __future__ import annotations

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import positions


def _counted(
    rows: np.ndarray, count: int | None, values: np.ndarray, weights: np.ndarray,
    options: tuple[bool, int, int, np.dtype],
) -> list[np.ndarray]:  # fmt: skip
    """`count` is the number of rows, or None for a vector."""
    is_binary, least, most, dtype = options
    expect(weights.size == 0 or weights.shape == values.shape, "The weights do not fit the values.")
    expect(bool((values >= 0).all()), "A value is negative.")
    is_kept = (values.ravel() < most) | (most < 0)
    pairs = np.stack([rows, values.ravel()], 1)[is_kept].astype(np.int64)
    indices, groups = np.unique(pairs, axis=0, return_inverse=True)
    totals = np.zeros(len(indices), dtype)
    np.add.at(totals, groups.ravel(), weights.ravel()[is_kept] if weights.size else 1)
    width = most if most >= 0 else max(int(pairs[:, 1].max(initial=0)) + 1, least)
    totals = np.ones_like(totals) if is_binary else totals
    first = int(count is None)
    return [indices[:, first:], totals, np.array([count or 0, width], np.int64)[first:]]


@host_op("DenseCountSparseOutput")
def of_dense(
    values: Static, weights: Static, *,
    binary_output: bool, minlength: int, maxlength: int, output_type: np.dtype,
) -> list[np.ndarray]:  # fmt: skip
    expect(values.ndim in (1, 2), "The values must have one or two axes.")
    rows = np.arange(values.size) // max(values.shape[-1], 1)
    count = len(values) if values.ndim == 2 else None
    return _counted(
        rows, count, values, weights, (binary_output, minlength, maxlength, output_type)
    )


@host_op("SparseCountSparseOutput", needs_structure=True)
def of_sparse(
    indices: Static, values: Static, shape: Static, weights: Static, *,
    binary_output: bool, minlength: int, maxlength: int, output_type: np.dtype,
) -> list[np.ndarray]:  # fmt: skip
    expect(shape.shape in ((1,), (2,)), "The tensor must have one or two axes.")
    expect(bool(((indices >= 0) & (indices < shape)).all()), f"An index is outside of {shape}.")
    rows, count = (indices[:, 0], int(shape[0])) if len(shape) == 2 else (0 * values, None)
    return _counted(
        rows, count, values, weights, (binary_output, minlength, maxlength, output_type)
    )


@host_op("RaggedCountSparseOutput", needs_structure=True)
def of_ragged(
    splits: Static, values: Static, weights: Static, *,
    binary_output: bool, minlength: int, maxlength: int, output_type: np.dtype,
) -> list[np.ndarray]:  # fmt: skip
    is_sound = len(splits) > 1 and splits[0] == 0 and splits[-1] == values.size
    expect(bool(is_sound), "The row splits do not fit the values.")
    options = (binary_output, minlength, maxlength, output_type)
    return _counted(positions(np.diff(splits))[:, 0], len(splits) - 1, values, weights, options)
