"""Segment reductions over chosen rows, as in embedding bags, and their gradients."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import Function, widened
from tf2jax._ops.math.segments import (
    SORTED_REDUCTIONS,
    as_count,
    count_of_sorted,
    rows_of,
    segment_sizes,
    segment_sum,
)
from tf2jax._values.checks import require
from tf2jax._values.tensors import to_device


def _check_indices(data: Array, indices: Array, rows: Any, ids: Array, count: Any) -> None:
    expect(
        data.ndim >= 1 and indices.ndim == 1 and indices.shape == ids.shape,
        f"Indices {indices.shape} and segment ids {ids.shape} must be vectors of one length.",
    )
    require((indices >= 0) & (indices < rows), f"An index is out of range [0, {rows}).")
    require((ids >= 0) & (ids < count), f"A segment id is out of range [0, {count}).")


def _register(name: str, divisor: Function | None) -> None:
    """Register the ops that divide each segment's sum by `divisor(its size)`."""
    combine = SORTED_REDUCTIONS[name.removeprefix("SparseSegment")]

    def normalized(x: Array, ids: Array) -> Array:
        if divisor is None:
            return x
        sizes = jnp.maximum(segment_sizes(ids, x.shape[0], x.ndim), 1)
        return x / divisor(sizes.astype(x.dtype))

    def reduce(data: Array, indices: Array, ids: Array, count: Any) -> Array:
        _check_indices(data, indices, data.shape[0], ids, count)
        return combine(rows_of(data, indices), ids, count)

    def spread(grad: Array, indices: Array, ids: Array, rows: Any) -> Array:
        _check_indices(grad, indices, rows, ids, grad.shape[0])
        shares = rows_of(normalized(widened(grad), ids), ids)
        return segment_sum(shares, indices, rows).astype(grad.dtype)

    register = functools.partial(op, needs_structure=True)

    @register(name, dynamic_size=True, ignore=["sparse_gradient"], limits=PADDED_UNDER_JIT)
    def uncounted(data: Array, indices: Array, segment_ids: Static) -> Array:
        return reduce(data, indices, to_device(segment_ids), count_of_sorted(segment_ids))

    @register(f"{name}WithNumSegments", dynamic_size=True, ignore=["sparse_gradient"])
    def counted(data: Array, indices: Array, segment_ids: Array, num_segments: Static) -> Array:
        result = reduce(data, indices, segment_ids, as_count(num_segments))
        require(segment_ids[1:] >= segment_ids[:-1], "The segment ids must be sorted.")
        return result

    @register(f"{name}Grad")
    def dense_grad(grad: Array, indices: Array, segment_ids: Array, output_dim0: Static) -> Array:
        return spread(grad, indices, segment_ids, as_count(output_dim0))

    @register(
        f"{name}GradV2", limits="The indices decide the result's shape, so they must not be traced."
    )
    def sparse_grad(
        grad: Array, indices: Static, segment_ids: Array, dense_output_dim0: Static
    ) -> tuple[Array, np.ndarray]:
        rows = as_count(dense_output_dim0)
        require((indices >= 0) & (indices < rows), f"An index is out of range [0, {rows}).")
        unique, places = np.unique(indices, return_inverse=True)
        return spread(grad, to_device(places), segment_ids, len(unique)), unique


_register("SparseSegmentSum", None)
_register("SparseSegmentMean", lambda sizes: sizes)
_register("SparseSegmentSqrtN", jnp.sqrt)
