"""Ops along an axis whose size is traced: windows, shifts, searches and decoding."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, is_padded, makes_padded, takes_padded
from tf2jax._ops.audio.ctc import best_path
from tf2jax._ops.math.common import limits
from tf2jax._ops.nn.windows import spatial_axes
from tf2jax._ops.padded.common import array_of, dims_of, rows_at
from tf2jax._ops.padded.selections import chosen
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.tensors import to_device


@takes_padded("Conv2D DepthwiseConv2dNative AvgPool MaxPool")
def windows(call: PaddedCall) -> Any:
    x, attrs = call.first, call.node.attrs
    if x.axis == 0:
        return call.row_by_row({0: 0})
    call.only(0)
    axes = spatial_axes(4, attrs["data_format"].decode())
    call.expect(len(x.shape) == 4 and x.axis in axes)
    stride, is_pool = attrs["strides"][x.axis], "ksize" in attrs
    if attrs["padding"] == b"SAME" and stride == 1 and not is_pool:
        return x.like(*call.run(x.filled(0), *call.inputs[1:]))
    # With any other padding, the size decides where the windows lie.
    call.expect(attrs["padding"] == b"VALID")
    width = attrs["ksize"][x.axis] if is_pool else call.inputs[1].shape[axes.index(x.axis)]
    extent = (width - 1) * (1 if is_pool else attrs["dilations"][x.axis]) + 1
    require(x.length - extent > -2 * stride, "The window does not fit the input.")
    roomy = padded.resized(x.filled(0), x.axis, jax.core.max_dim(x.bound, extent))
    count = jnp.maximum((x.length - extent) // stride + 1, 0)
    (result,) = call.run(roomy, *call.inputs[1:])
    return padded.counted(result, x.axis, count, x.origin)


@takes_padded("Roll")
def roll(call: PaddedCall) -> Any:
    call.only(0)
    x, shifts = call.first, to_device(call.inputs[1])
    is_own = np.equal(call.axes(2, len(x.shape)), x.axis)
    call.expect(shifts.ndim <= 1 and shifts.size == is_own.size)
    (array,) = call.run(
        x.harmless(), jnp.where(is_own, 0, shifts.ravel()), np.ravel(call.static(2))
    )
    total = jnp.where(is_own, shifts.ravel(), 0).sum().astype(np.int32)
    length = jnp.maximum(x.length, 1)
    return x.like(rows_at(array, x.axis, (jnp.arange(x.bound) - total % length) % length))


@takes_padded("ReverseSequence")
def reverse_sequence(call: PaddedCall) -> Any:
    x, lengths = call.inputs
    if is_padded(lengths) or x.axis == call.node.attrs["batch_dim"]:
        return call.row_by_row({0: call.node.attrs["batch_dim"], 1: 0})
    if x.axis == call.node.attrs["seq_dim"]:
        require(to_device(lengths) <= x.length, "A sequence length exceeds the input's.")
    return x.like(*call.run(x.harmless(), lengths))


@takes_padded("LowerBound UpperBound")
def search_sorted(call: PaddedCall) -> Any:
    edges, values = call.inputs
    if call.first.axis == 0:
        return call.row_by_row({0: 0, 1: 0})
    call.expect(not is_padded(values) or values.axis == 1)
    rows = edges.filled(limits(edges.dtype)[1]) if is_padded(edges) else edges
    found = to_device(*call.run(rows, array_of(values)))
    found = jnp.minimum(found, sizes.value_of(dims_of(edges)[1])).astype(found.dtype)
    return values.like(found) if is_padded(values) else found


@makes_padded("CTCGreedyDecoder")
def greedy_decoder(call: PaddedCall) -> list[Any]:
    attrs, (logits, lengths) = call.node.attrs, map(to_device, call.inputs)
    best, kept, scores = best_path(
        jnp, logits, lengths, attrs["merge_repeated"], attrs["blank_index"]
    )
    (batch, steps), (places, count) = kept.shape, chosen(kept.ravel())
    indices = jnp.stack([places // steps, (kept.cumsum(1) - 1).ravel()[places]], 1)
    size, longest = sizes.ranged(count, 0, kept.size), kept.sum(1).max(initial=0)
    return [
        padded.make(indices.astype(np.int64), 0, size, call.origin),
        padded.make(best.ravel()[places].astype(np.int64), 0, size, call.origin),
        sizes.as_tensor([batch, sizes.ranged(longest, 0, steps)], (2,), np.int64),
        jax.lax.stop_gradient(scores),
    ]
