"""Ops that keep some of their input, so that its size is a bound on theirs."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._ops.image import suppression
from tf2jax._ops.padded.common import array_of, paired, real_places
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.tensors import host_tensor, known


def chosen(mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The positions of a vector's true elements, then zeros; and their number."""
    (count,) = mask.shape
    places = jnp.where(mask, jnp.cumsum(mask, dtype=np.int32) - 1, count)
    positions = jnp.zeros(count, np.int32).at[places].set(lax.iota(np.int32, count), mode="drop")
    return positions, mask.sum(dtype=np.int32)


def _declared(call: PaddedCall, port: int, array: jax.Array) -> jax.Array:
    return array.astype((call.node.dtypes or ())[port])


@takes_padded("Where", also_makes=True)
def where(call: PaddedCall) -> Any:
    (x,) = call.inputs
    positions, count = chosen(((array_of(x) != 0) & real_places(x)).ravel())
    coordinates = jnp.zeros((len(positions), len(x.shape)), np.int32)
    if coordinates.size:
        coordinates = jnp.stack(jnp.unravel_index(positions, x.shape), 1)
    return padded.counted(_declared(call, 0, coordinates), 0, count, str(call.node))


@takes_padded("DynamicPartition", also_makes=True)
def partition(call: PaddedCall) -> list[Any]:
    data, ids = call.inputs
    data, ids = paired(call, data, ids, len(ids.shape))
    count, flat = call.node.attrs["num_partitions"], array_of(ids).ravel()
    require(data.shape[: len(ids.shape)] == ids.shape, "The shapes of the inputs do not fit.")
    require((flat >= 0) & (flat < count), "A partition is out of range.")
    rows = data.reshape(len(flat), *data.shape[len(ids.shape) :])
    parts = (chosen((flat == index) & real_places(ids).ravel()) for index in range(count))
    return [padded.counted(rows[positions], 0, n, str(call.node)) for positions, n in parts]


@takes_padded("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", also_makes=True)
def unique(call: PaddedCall) -> list[Any]:
    x = call.inputs[0]
    call.expect(len(x.shape) == 1 and x.dtype.kind != "c")
    values, is_real, places = array_of(x), real_places(x), lax.iota(np.int32, x.shape[0])
    keys = (~is_real, lax.stop_gradient(values), places)
    _, ordered, order = lax.sort(keys, num_keys=2, is_stable=True)
    starts = jnp.ones(x.shape, bool).at[1:].set(ordered[1:] != ordered[:-1])
    # For each element, the place of the first one that equals it.
    first = jnp.zeros_like(places).at[order].set(order[lax.cummax(jnp.where(starts, places, 0))])
    is_first = (first == places) & is_real
    positions, count = chosen(is_first)
    codes = _declared(call, 1, (jnp.cumsum(is_first) - 1)[first])
    size = sizes.ranged(count, 0, x.shape[0])
    counts = jax.ops.segment_sum(is_real.astype(codes.dtype), codes, x.shape[0])
    kept, counts = (padded.make(y, 0, size, str(call.node)) for y in (values[positions], counts))
    return [kept, x.like(codes) if is_padded(x) else codes, counts][: len(call.node.dtypes or ())]


@takes_padded("ListDiff", also_makes=True)
def list_diff(call: PaddedCall) -> list[Any]:
    x, y = call.inputs
    call.expect(len(x.shape) == len(y.shape) == 1)
    is_listed = ((array_of(x)[:, None] == array_of(y)) & real_places(y)).any(1)
    positions, count = chosen(~is_listed & real_places(x))
    size, results = sizes.ranged(count, 0, x.shape[0]), (array_of(x)[positions], positions)
    return [
        padded.make(_declared(call, *pair), 0, size, str(call.node)) for pair in enumerate(results)
    ]


def _has_traced_count(call: PaddedCall) -> bool:
    is_full = call.node.attrs.get("pad_to_max_output_size", False)
    return not is_full and any(known(x) is None for x in call.inputs)


@takes_padded(
    """NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
    NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps""",
    also_makes=_has_traced_count,
)
def suppress(call: PaddedCall) -> list[Any]:
    boxes, scores, most, *limits = call.inputs
    op, attrs = call.node.op, call.node.attrs
    if any(map(is_padded, call.inputs)):
        call.expect("Overlaps" not in op)
        (boxes, scores, *_), size = call.aligned({0: 0, 1: 0})
        scores = padded.make(scores, 0, size, call.origin)
        scores = scores.filled(-np.inf) if is_padded(scores) else scores
    (wanted,), is_full = sizes.sizes_in(most), attrs.get("pad_to_max_output_size", False)
    require(sizes.value_of(wanted) >= 0, "max_output_size must not be negative.")
    high = sizes.range_of(wanted)[1]
    if is_full:
        size, bound = call.bounded(wanted)
    else:
        bound = (
            jax.core.min_dim(high, scores.shape[0]) if sizes.is_finite(high) else scores.shape[0]
        )
    limits = limits or [np.asarray(attrs["iou_threshold"], np.float32)]
    selected, kept, found = suppression.suppress_to_fixed_size(
        boxes, scores, host_tensor(bound, np.int32), limits, has_overlaps="Overlaps" in op
    )
    found = jnp.minimum(found, sizes.value_of(wanted)).astype(np.int32)
    size = size if is_full else sizes.ranged(found, 0, bound)
    rows = [padded.make(x, 0, size, str(call.node)) for x in (selected, kept)]
    count = sizes.as_tensor([sizes.ranged(found, 0, bound)], (), np.int32)
    return {"V4": [rows[0], count], "V5": [*rows, count]}.get(op[-2:], rows[:1])
