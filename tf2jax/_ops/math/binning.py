"""Finding the bin of each value, and counting the values in each bin."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._ops.math.common import as_int32, is_empty
from tf2jax._ops.math.division import exact_quotient
from tf2jax._values.checks import require

# Up to this many edges, comparing with all of them beats a binary search.
_FEW_EDGES = 32


def _search(edges: Any, values: Array, side: str) -> Array:
    is_short = isinstance(edges.shape[0], int) and edges.shape[0] <= _FEW_EDGES
    return jnp.searchsorted(edges, values, side, method="compare_all" if is_short else "scan")


@op("Bucketize", elementwise=True)
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    expect(list(boundaries) == sorted(boundaries), "The boundaries must be sorted.")
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    return _search(np.array(boundaries, x.dtype), x, "right")


def _search_rows(rows: Array, values: Array, side: str) -> Array:
    expect(
        rows.ndim == values.ndim == 2 and rows.shape[0] == values.shape[0],
        f"Two matrices with as many rows are needed, not shapes {rows.shape} and {values.shape}.",
    )
    return jax.vmap(functools.partial(_search, side=side))(rows, values)


@op("LowerBound")
def lower_bound(sorted_inputs: Array, values: Array) -> Array:
    return jnp.where(jnp.isnan(values), 0, _search_rows(sorted_inputs, values, "left"))


@op("UpperBound")
def upper_bound(sorted_inputs: Array, values: Array) -> Array:
    return _search_rows(sorted_inputs, values, "right")


def _count(bins: Array, weights: Array, size: Any) -> Array:
    return (
        jnp.zeros(size, weights.dtype)
        .at[as_int32(bins)]
        .add(weights, mode="drop", wrap_negative_indices=False)
    )


@op("DenseBincount", dynamic_size=True)
def dense_bincount(bins: Array, size: Static, weights: Array, *, binary_output: bool) -> Array:
    expect(size.ndim == 0 and not is_negative(size.item()), f"{size} is not a number of bins.")
    expect(bins.ndim <= 2, f"The input must have at most two axes, not shape {bins.shape}.")
    expect(
        is_empty(weights.shape) or weights.shape == bins.shape,
        f"The weights must be empty or have shape {bins.shape}, not {weights.shape}.",
    )
    require(bins >= 0, "The input must not be negative.")
    if binary_output or is_empty(weights.shape):
        weights = jnp.ones(bins.shape, weights.dtype)
    count = functools.partial(_count, size=size.item())
    counts = (jax.vmap(count) if bins.ndim == 2 else count)(bins, weights)
    return jnp.minimum(counts, 1) if binary_output else counts


@op("Bincount", dynamic_size=True)
def bincount(bins: Array, size: Static, weights: Array) -> Array:
    return dense_bincount(bins.ravel(), size, weights.ravel(), binary_output=False)


@op("HistogramFixedWidth", needs_x64=True)
def histogram_fixed_width(values: Array, value_range: Array, nbins: Static) -> Array:
    expect(value_range.shape == (2,), f"value_range must be a pair, not {value_range.shape}.")
    expect(nbins.ndim == 0 and nbins.item() > 0, f"nbins must be a positive scalar, not {nbins}.")
    count = np.float64(nbins.item())
    values, (low, high) = values.ravel().astype(np.float64), value_range.astype(np.float64)
    require(low < high, "value_range must be increasing.")
    if count == 1:  # Then TensorFlow does not look at the values.
        return jnp.full(1, values.size, np.int32)
    require(~jnp.isnan(values), "The values must not hold NaN.")
    width = exact_quotient(high, jnp.array(count)) - exact_quotient(low, jnp.array(count))
    position = exact_quotient(jnp.maximum(values, low) - low, width)
    bins = jnp.minimum(position, count - 1).astype(np.int32)
    return _count(bins, jnp.ones(bins.shape, np.int32), nbins.item())
