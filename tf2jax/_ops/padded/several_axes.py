"""The ops of attention and of pairwise scores, whose tensors have several padded axes."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.padded_axes import from_the_end, has_several, run_labelled, takes_several
from tf2jax._eval.padded_calls import PaddedCall
from tf2jax._eval.registry import RULES
from tf2jax._ops.math.common import is_integer, widened
from tf2jax._ops.padded.common import dims_of
from tf2jax._ops.padded.reductions import einsum_labels, product_labels
from tf2jax._ops.padded.selections import where
from tf2jax._ops.padded.slicing import Slicing
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.padded import sizes_by_axis


def _axes(call: PaddedCall) -> list[Any]:
    return list(range(len(call.inputs[0].shape)))


@takes_several("Identity IdentityN PartitionedCall StatefulPartitionedCall")
def passed_on(call: PaddedCall) -> Any:
    return call.run(*call.inputs) if has_several(call) else None


@takes_several("Shape")
def shape(call: PaddedCall) -> Any:
    (x,), dtype = call.inputs, call.node.attrs["out_type"]
    return sizes.as_tensor(dims_of(x), (len(x.shape),), dtype) if has_several(call) else None


@takes_several("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum")
def product(call: PaddedCall) -> Any:
    labels, kept = (einsum_labels if call.node.op == "Einsum" else product_labels)(call)
    if not has_several(call, labels):
        return None
    call.expect(all(len(set(own)) == len(own) for own in [*labels, kept]))
    summed = {label for own in labels for label in own} - set(kept)
    return run_labelled(call, labels, kept, dict.fromkeys(summed, 0))


@takes_several("Sum Prod Max Min All Any ArgMax ArgMin Mean")
def reduction(call: PaddedCall) -> Any:
    if not has_several(call):
        return None
    x, op, labels = call.inputs[0], call.node.op, _axes(call)
    axes, keeps = set(call.axes(1, len(labels))), call.node.attrs.get("keep_dims")
    kept = [None if axis in axes else axis for axis in labels if keeps or axis not in axes]
    count = math.prod(sizes.value_of(dims_of(x)[axis]) for axis in axes)
    if op != "Mean":
        require(not op.startswith("Arg") or count > 0, "The axis to search is empty.")
        neutral: Any = RULES[op].reduces
        return run_labelled(call, [labels], kept, dict.fromkeys(axes, neutral(x.dtype)))
    call.expect(not is_integer(x.array))
    wide = widened(x.array)
    inner = PaddedCall(call.ctx, [padded.with_sizes(wide, x.sizes, x.origin), call.inputs[1]])
    total = run_labelled(
        inner, [labels], kept, dict.fromkeys(axes, 0), op="Sum", dtypes=(wide.dtype,)
    )
    array = total.array if sizes_by_axis(total) else total
    mean = jnp.where(count > 0, lax.div(array, jnp.maximum(count, 1).astype(array.dtype)), np.nan)
    return padded.with_sizes(mean.astype(x.dtype), sizes_by_axis(total), x.origin)


@takes_several("Softmax LogSoftmax")
def softmax(call: PaddedCall) -> Any:
    if not has_several(call):
        return None
    labels, length = _axes(call), sizes.value_of(dims_of(call.inputs[0])[-1])
    return run_labelled(call, [labels], labels, {labels[-1]: jnp.where(length > 0, -np.inf, 0)})


@takes_several("Cumsum")
def cumsum(call: PaddedCall) -> Any:
    if not has_several(call):
        return None
    labels = _axes(call)
    return run_labelled(call, [labels], labels, dict.fromkeys(call.axes(1, len(labels)), 0))


@takes_several("MatrixBandPart")
def band(call: PaddedCall) -> Any:
    x, labels = call.inputs[0], from_the_end(call.inputs[0])
    for position, size in zip((1, 2), dims_of(x)[-2:], strict=True):
        require(call.static(position) <= sizes.value_of(size), "The band is wider than the matrix.")
    return run_labelled(call, [labels], labels)


@takes_several("Transpose ExpandDims Squeeze StridedSlice")
def moving_axes(call: PaddedCall) -> Any:
    if not has_several(call):
        return None
    x, op, labels = call.inputs[0], call.node.op, _axes(call)
    if op == "Transpose":
        kept: list[Any] = call.axes(1, len(labels))
    elif op == "ExpandDims":
        (at,) = call.axes(1, len(labels) + 1)
        kept = [*labels[:at], None, *labels[at:]]
    elif op == "Squeeze":
        dropped = {axis % len(labels) for axis in call.node.attrs["squeeze_dims"]}
        call.expect(dropped and dropped.isdisjoint(x.sizes))
        kept = [axis for axis in labels if axis not in dropped]
    else:
        slicing, strides = Slicing(call, sizes.sizes_in), call.static(3)
        call.expect(not slicing.traced and len(slicing.entries) == len(labels))
        places = {}
        for axis in x.sizes:
            entry, place = slicing.entries[axis]
            if entry is not None:
                is_whole = slicing.limits(entry) == [None, None] and strides[entry] == 1
                call.expect(is_whole and not slicing.has("shrink_axis", entry))
            places[place] = axis
        kept = list(map(places.get, range(max(places) + 1)))
    return run_labelled(call, [labels], kept)


@takes_several("Where")
def where_(call: PaddedCall) -> Any:
    if not has_several(call):
        return None
    (x,) = call.inputs
    array = x.array
    for axis, size in x.sizes.items():
        array = padded.PaddedTensor(array, axis, size, x.origin).filled(0)
    return where(PaddedCall(call.ctx, [padded.PaddedTensor(array, axis, size, x.origin)]))
