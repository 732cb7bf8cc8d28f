"""Finding the bin of each value, and counting the values in each bin."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._ops.math.common import is_empty, is_inexact
from tf2jax._ops.math.division import exact_quotient
from tf2jax._runtime.checks import require
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.precision import HOW_TO_ENABLE_X64, is_narrowed
from tf2jax._runtime.registry import Array, Static, Value, op
from tf2jax._runtime.values import known
from tf2jax._runtime.wide import as_array

# Up to this many edges, comparing with all of them beats a binary search.
_FEW_EDGES = 32
# Enough to find all the digits of an edge that is almost zero.
_BISECTIONS = 128


def _search(edges: Any, values: Array, side: str) -> Array:
    is_short = isinstance(edges.shape[0], int) and edges.shape[0] <= _FEW_EDGES
    return jnp.searchsorted(edges, values, side, method="compare_all" if is_short else "scan")


@op("Bucketize")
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
        .at[bins]
        .add(weights, mode="drop", wrap_negative_indices=False)
    )


@op("DenseBincount")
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


@op("Bincount")
def bincount(bins: Array, size: Static, weights: Array) -> Array:
    return dense_bincount(bins.ravel(), size, weights.ravel(), binary_output=False)


def _bin_starts(low: float, high: float, count: int, dtype: np.dtype) -> np.ndarray:
    """For each bin but the first, the least value that TensorFlow, in float64, puts there."""
    bins, width = np.arange(1, count), high / count - low / count
    below, above = np.full(count - 1, low), np.full(count - 1, high)
    for _ in range(_BISECTIONS):
        middle = below / 2 + above / 2
        reaches = (middle - low) / width >= bins
        below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)
    if dtype.kind != "f":
        return np.ceil(above).astype(dtype)
    nearest = above.astype(dtype)
    return np.where(nearest < above, np.nextafter(nearest, dtype.type(np.inf)), nearest)


def _histogram_on_host(values: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    values = values.astype(np.float64).ravel()
    expect(not np.isnan(values).any(), "The values must not hold NaN.")
    position = (np.maximum(values, low) - low) / (high / count - low / count)
    return np.bincount(np.minimum(position, count - 1).astype(np.int64), minlength=count)


@op("HistogramFixedWidth")
def histogram_fixed_width(ctx: Context, values: Value, value_range: Value, nbins: Static) -> Any:
    expect(value_range.shape == (2,), f"value_range must be a pair, not {value_range.shape}.")
    expect(nbins.ndim == 0 and nbins.item() > 0, f"nbins must be a positive scalar, not {nbins}.")
    count, ends = nbins.item(), known(value_range)
    low, high = lax.stop_gradient(as_array(value_range))
    require(low < high if ends is None else ends[0] < ends[1], "value_range must be increasing.")
    if isinstance(values, np.ndarray) and isinstance(value_range, np.ndarray):
        return _histogram_on_host(values, float(value_range[0]), float(value_range[1]), count)
    values = as_array(values).ravel()
    if is_inexact(values):
        require(~jnp.isnan(values), "The values must not hold NaN.")
    if ends is not None and is_narrowed(np.float64):
        bins = _search(
            _bin_starts(float(ends[0]), float(ends[1]), count, values.dtype), values, "right"
        )
    else:
        if is_narrowed(np.float64):
            ctx.warn_once(
                "histogram",
                f"{ctx.node} has a traced range and JAX's x64 mode is off, so a value at the edge"
                f" of a bin may be counted in the next. {HOW_TO_ENABLE_X64}",
            )
        values, low, high = (x.astype(float) for x in (values, low, high))
        width = exact_quotient(high, jnp.array(count)) - exact_quotient(low, jnp.array(count))
        position = exact_quotient(jnp.maximum(values, low) - low, width)
        bins = jnp.minimum(position, count - 1).astype(np.int32)
    return _count(bins, jnp.ones(bins.shape, np.int32), count)
