"""Gathering from, and scattering to, tensors with a traced size."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, is_padded, takes_padded
from tf2jax._ops.math.segments import rows_of
from tf2jax._ops.padded.common import array_of, bounded_shape, dims_of, paired, real_places
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.tensors import host_tensor, to_device


def _within(indices: Any, length: Any, coordinate: int | None = None) -> Any:
    """Indices into a padded axis, checked and then kept away from the padding."""
    array = indices.filled(-1) if is_padded(indices) else to_device(indices)
    is_chosen = True if coordinate is None else jnp.arange(array.shape[-1]) == coordinate
    require(~(real_places(indices) & is_chosen & (array >= length)), "An index is out of range.")
    array = jnp.where(is_chosen, jnp.minimum(array, jnp.maximum(length - 1, 0)), array)
    array = array.astype(array_of(indices).dtype)
    return indices.like(array) if is_padded(indices) else array


def _ignores_bad_indices(call: PaddedCall) -> bool:
    return call.node.attrs.get("bad_indices_policy") == b"IGNORE"


def _gathered(call: PaddedCall, source: Any, indices: Any) -> Any:
    inner = dataclasses.replace(call, inputs=[source, indices, *call.inputs[2:]])
    return inner.row_by_row({1: indices.axis}) if is_padded(indices) else inner.run(*inner.inputs)


@takes_padded("Gather GatherV2 ResourceGather")
def gather(call: PaddedCall) -> Any:
    call.only(0, 1)
    source, indices = call.inputs[:2]
    batch_dims = call.node.attrs.get("batch_dims", 0)
    batch_dims += len(indices.shape) if batch_dims < 0 else 0
    if call.first.axis < batch_dims:
        call.expect(call.node.op == "GatherV2")
        return call.row_by_row(dict.fromkeys((0, 1), call.first.axis))
    if not is_padded(source):
        return _gathered(call, source, indices)
    axis = call.axes(2, len(source.shape))[0] if call.node.op == "GatherV2" else 0
    if source.axis != (axis or batch_dims):
        return call.row_by_row({0: source.axis})
    call.expect(not is_padded(indices) or indices.axis >= batch_dims)
    return _gathered(call, source.harmless(), _within(indices, source.length))


@takes_padded("GatherNd ResourceGatherNd")
def gather_nd(call: PaddedCall) -> Any:
    source, indices = call.inputs
    call.expect(not is_padded(indices) or indices.axis < len(indices.shape) - 1)
    if not is_padded(source):
        return _gathered(call, source, indices)
    if source.axis >= indices.shape[-1]:
        return call.row_by_row({0: source.axis})
    if _ignores_bad_indices(call):
        return _gathered(call, source.filled(0), indices)
    return _gathered(call, source.harmless(), _within(indices, source.length, source.axis))


def _scattered(call: PaddedCall, target: Any, positions: tuple[int, int]) -> tuple[Any, Any]:
    """Indices and updates whose padding goes to one more row after the last of `target`."""
    indices, updates = (call.inputs[position] for position in positions)
    updates, indices = paired(call, updates, indices, len(indices.shape) - 1)
    array = array_of(indices)
    call.expect(array.shape[-1] > 0)
    real = indices.filled(-1) if is_padded(indices) else array
    limits = jnp.stack([sizes.value_of(n) for n in dims_of(target)[: array.shape[-1]]])
    if not _ignores_bad_indices(call):
        require(real < limits, "An index is out of range.")
    spare = jnp.zeros(array.shape[-1], array.dtype).at[0].set(target.shape[0])
    return indices.filled(spare) if is_padded(indices) else array, updates


def _without_spare_row(target: Any, result: Any) -> Any:
    array = to_device(result)[:-1]
    return target.like(array) if is_padded(target) else array


@takes_padded(
    "TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate"
)
def tensor_scatter(call: PaddedCall) -> Any:
    target = call.inputs[0]
    call.expect(not is_padded(target) or target.axis < call.inputs[1].shape[-1])
    roomy = padded.resized(array_of(target), 0, target.shape[0] + 1)
    return _without_spare_row(target, *call.run(roomy, *_scattered(call, target, (1, 2))))


@takes_padded("ScatterNd", also_makes=True)
def scatter_nd(call: PaddedCall) -> Any:
    call.only(0, 1)
    dims = sizes.sizes_in(call.inputs[2])
    shape, axis, size = bounded_shape(call, dims)
    call.expect(axis < call.inputs[0].shape[-1])
    rows, *rest = shape.tolist()
    target = padded.make(jnp.zeros([rows, *rest], bool), axis, size, call.origin)
    indices, updates = _scattered(call, target, (0, 1))
    result = to_device(*call.run(indices, updates, host_tensor([rows + 1, *rest], np.int64)))
    return _without_spare_row(target, result)


@takes_padded("DynamicStitch ParallelDynamicStitch", also_makes=True)
def stitch(call: PaddedCall) -> Any:
    count, places, rows = len(call.inputs) // 2, [], []
    for indices, data in zip(call.inputs[:count], call.inputs[count:], strict=True):
        data, indices = paired(call, data, indices, min(len(indices.shape), 1))
        require(array_of(indices) >= 0, "An index is negative.")
        places.append((indices.filled(-1) if is_padded(indices) else to_device(indices)).ravel())
        rows.append(data.reshape(len(places[-1]), *data.shape[len(indices.shape) :]))
    place, data = jnp.concatenate(places), jnp.concatenate(rows)
    wanted = sizes.ranged(place.max(initial=-1) + 1, 0, np.inf)
    size, bound = call.bounded(wanted, guess=len(place))
    # Of rows with the same index, the last one stays.
    last = jax.ops.segment_max(jnp.arange(len(place)), place, bound)
    return padded.make(rows_of(data, last), 0, size, call.origin)
