"""Reductions over the rows that share a segment id."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Static, op
from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._ops.math.common import (
    Function,
    as_int32,
    finite_limits,
    is_empty,
    is_inexact,
    limits,
    widened,
)
from tf2jax._ops.math.half_sums import repeated
from tf2jax._values.checks import require
from tf2jax._values.tensors import to_device


def _scatter(kind: str, initial: Any, data: Array, ids: Array, count: Any) -> Array:
    """Combine the rows of each segment. Those whose id is out of range are dropped."""
    result = jnp.full((count, *data.shape[ids.ndim :]), initial, data.dtype)
    if is_empty(result.shape):
        return result
    return getattr(result.at[as_int32(ids)], kind)(data, mode="drop", wrap_negative_indices=False)


def rows_of(x: Array, ids: Array) -> Array:
    """The row of each id, and zeros for an id that is out of range."""
    if x.shape[0] == 0:
        return jnp.zeros((*ids.shape, *x.shape[1:]), x.dtype)

    def take(x: Array, ids: Array) -> Array:
        return x.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    return repeated(take, x, as_int32(ids))


def segment_sum(data: Array, ids: Array, count: Any) -> Array:
    return _scatter("add", 0, widened(data), ids, count).astype(data.dtype)


def segment_sizes(ids: Array, count: Any, rank: int) -> Array:
    """The number of rows in each segment, to broadcast against a result of this rank."""
    sizes = segment_sum(jnp.ones(ids.shape, np.int32), ids, count)
    return lax.expand_dims(sizes, range(1, rank))


def _divided_sum(divisor: Function, data: Array, ids: Array, count: Any) -> Array:
    total = segment_sum(widened(data), ids, count)
    sizes = jnp.maximum(segment_sizes(ids, count, total.ndim), 1).astype(total.dtype)
    return lax.div(total, jnp.broadcast_to(divisor(sizes), total.shape)).astype(data.dtype)


def _with_row_tangents(reduce: Function, term: Function) -> Function:
    """Differentiate a reduction as the sum of `term(tangent, result, data, ids, count)`."""
    differentiable = jax.custom_jvp(reduce, nondiff_argnums=(2,))

    @differentiable.defjvp
    def _(count: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
        data, ids = primals
        result = differentiable(data, ids, count)
        return result, segment_sum(term(tangents[0], result, data, ids, count), ids, count)

    return lambda data, ids, count: (differentiable if is_inexact(data) else reduce)(
        data, ids, count
    )


def _times_the_others(tangent: Array, result: Array, data: Array, ids: Array, count: Any) -> Array:
    is_zero = data == 0
    factors = jnp.where(is_zero, 1, data)
    other_zeros = rows_of(segment_sum(is_zero.astype(np.int32), ids, count), ids) - is_zero
    others = rows_of(segment_prod(factors, ids, count), ids) / factors
    return tangent * jnp.where(other_zeros > 0, 0, others)


def _share_of_ties(tangent: Array, result: Array, data: Array, ids: Array, count: Any) -> Array:
    is_chosen = data == rows_of(result, ids)
    ties = rows_of(segment_sum(is_chosen.astype(np.int32), ids, count), ids)
    return jnp.where(is_chosen, tangent, 0) / jnp.maximum(ties, 1).astype(data.dtype)


def _extreme(kind: str, ends: Any) -> Function:
    def reduce(data: Array, ids: Array, count: Any) -> Array:
        return _scatter(kind, ends(data.dtype)[kind == "min"], data, ids, count)

    return _with_row_tangents(reduce, _share_of_ties)


segment_prod: Function = _with_row_tangents(
    lambda data, ids, count: _scatter("multiply", 1, data, ids, count), _times_the_others
)


def _zero_if_empty(reduce: Function, data: Array, ids: Array, count: Any) -> Array:
    return jnp.where(segment_sizes(ids, count, data.ndim) == 0, 0, reduce(data, ids, count))


SORTED_REDUCTIONS: dict[str, Function] = {
    "Sum": segment_sum,
    "Prod": segment_prod,
    "Mean": functools.partial(_divided_sum, lambda sizes: sizes),
    "SqrtN": functools.partial(_divided_sum, jnp.sqrt),
    "Max": functools.partial(_zero_if_empty, _extreme("max", limits)),
    "Min": functools.partial(_zero_if_empty, _extreme("min", limits)),
}


def as_count(number: np.ndarray) -> Any:
    expect(number.size == 1 and not is_negative(number.item()), f"{number} is not a count.")
    return number.item()


def count_of_sorted(ids: np.ndarray) -> int:
    """How many segments these ids, which must be sorted, call for."""
    expect(ids.ndim == 1, f"The segment ids must be a vector, not of shape {ids.shape}.")
    expect(
        np.all(ids[1:] >= ids[:-1]) and np.all(ids >= 0),
        "The segment ids must be sorted and not negative.",
    )
    return int(ids[-1]) + 1 if ids.size else 0


def check_rows(data: Array, ids: Any) -> None:
    expect(
        data.shape[: ids.ndim] == ids.shape,
        f"The data's shape {data.shape} must start with that of the segment ids, {ids.shape}.",
    )


def _counted(reduce: Function) -> Function:
    def rule(data: Array, segment_ids: Array, num_segments: Static) -> Array:
        count = as_count(num_segments)
        check_rows(data, segment_ids)
        # TensorFlow does not look at the ids of empty rows.
        if not is_empty(data.shape):
            require(segment_ids < count, f"A segment id is out of range [0, {count}).")
        return reduce(data, segment_ids, count)

    return rule


def _sorted(reduce: Function) -> Function:
    def rule(data: Array, segment_ids: Static) -> Array:
        check_rows(data, segment_ids)
        return reduce(data, to_device(segment_ids), count_of_sorted(segment_ids))

    return rule


op("UnsortedSegmentSum", "SegmentSumV2", dynamic_size=True)(_counted(segment_sum))
op("UnsortedSegmentProd", "SegmentProdV2", dynamic_size=True)(_counted(segment_prod))
op("UnsortedSegmentMax", "SegmentMaxV2", dynamic_size=True)(
    _counted(_extreme("max", finite_limits))
)
op("UnsortedSegmentMin", "SegmentMinV2", dynamic_size=True)(
    _counted(_extreme("min", finite_limits))
)


for _kind in ("Sum", "Prod", "Mean", "Max", "Min"):
    op(f"Segment{_kind}", dynamic_size=True, limits=PADDED_UNDER_JIT)(
        _sorted(SORTED_REDUCTIONS[_kind])
    )
