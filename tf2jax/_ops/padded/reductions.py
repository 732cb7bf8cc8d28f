"""Ops that combine the rows of a padded tensor, in which the padding must count for nothing."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.padded_calls import PaddedCall, is_padded, reduction, takes_padded
from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._ops.math.common import is_integer, limits, widened
from tf2jax._ops.math.reductions import integer_mean
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import to_device


def _mean(x: padded.PaddedTensor, axes: tuple[int, ...]) -> jax.Array:
    """A mean of nothing is NaN, or 0 for integers, and passes no gradient on."""
    count = x.length * math.prod(x.shape[axis] for axis in axes if axis != x.axis)
    if is_integer(x):
        return integer_mean(x.filled(0), axes, jnp.maximum(count, 1))
    total = widened(x.filled(0)).sum(axes)
    return jnp.where(count > 0, lax.div(total, jnp.maximum(count, 1).astype(total.dtype)), np.nan)


@takes_padded("Mean")
def mean(call: PaddedCall) -> Any:
    call.only(0)
    x, axes = call.first, tuple(sorted(set(call.axes(1, len(call.first.shape)))))
    if x.axis not in axes:
        return call.row_by_row({0: x.axis})
    result = _mean(x, axes).astype(x.dtype)
    return lax.expand_dims(result, axes) if call.node.attrs["keep_dims"] else result


@takes_padded("ArgMax ArgMin")
def search(call: PaddedCall) -> Any:
    if call.first.axis in call.axes(1, len(call.first.shape)):
        require(call.first.length > 0, "The axis to search is empty.")
    return reduction(call)


@takes_padded("Cumsum Cumprod CumulativeLogsumexp")
def cumulative(call: PaddedCall) -> Any:
    (result,) = reduction(call)
    return result if is_padded(result) else call.first.like(result)


@takes_padded("L2Loss")
def l2_loss(call: PaddedCall) -> list[Any]:
    return call.run(call.first.filled(0))


@takes_padded("Softmax LogSoftmax")
def softmax(call: PaddedCall) -> Any:
    x = call.first
    if x.axis < len(x.shape) - 1:
        return call.row_by_row({0: x.axis})
    return x.like(*call.run(x.filled(jnp.where(x.length > 0, -np.inf, 0))))


@takes_padded("TopK TopKV2", also_makes=True)
def top_k(call: PaddedCall) -> list[Any]:
    call.only(0)
    x, last = call.inputs[0], len(call.inputs[0].shape) - 1
    k = call.node.attrs["k"] if call.node.op == "TopK" else sizes.sizes_in(call.inputs[1])[0]
    if is_padded(x) and x.axis != last:
        call.expect(is_number(k))
        return call.row_by_row({0: x.axis})
    array = x.filled(limits(x.dtype)[0]) if is_padded(x) else to_device(x)
    length, count = x.length if is_padded(x) else x.shape[last], sizes.value_of(k)
    message = "k is negative, or more than the input has."
    require((count >= 0) & (count <= length), message)
    if is_number(k):
        expect(not is_negative(k) and not is_negative(x.shape[last] - k), message)
        return call.run(array, *call.inputs[1:])
    low, high = sizes.range_of(k)
    bound = max(0, min(high, x.shape[last]))
    if low < 0 or high > bound:
        k = sizes.ranged(jnp.clip(count, 0, bound), 0, bound)
    results = call.run(array, np.asarray(bound, np.int32))
    return [padded.make(result, last, k, call.origin) for result in results]


def _contract(call: PaddedCall, labels: list[list[Any]], kept: list[Any]) -> list[Any]:
    """For a product whose axes have these labels. A label that is an int may broadcast."""
    position = next(i for i, x in enumerate(call.inputs) if is_padded(x))
    label = labels[position][call.first.axis]
    call.expect(all(own.count(label) <= 1 for own in [*labels, kept]))
    axes = {i: own.index(label) for i, own in enumerate(labels) if label in own}
    if isinstance(label, int) or label in kept:
        return call.row_by_row(axes, broadcasts=isinstance(label, int))
    inputs, size = call.aligned(axes)
    if not is_number(size):
        for i, axis in axes.items():
            inputs[i] = padded.PaddedTensor(inputs[i], axis, size, call.origin).filled(0)
    return call.run(*inputs)


@takes_padded("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 _FusedMatMul")
def matrix_product(call: PaddedCall) -> list[Any]:
    call.only(0, 1)
    attrs, labels = call.node.attrs, []
    for x, own, flags in zip(call.inputs, ("ij", "jk"), ("ax", "by"), strict=False):
        is_turned = attrs.get(f"transpose_{flags[0]}") or attrs.get(f"adj_{flags[1]}")
        labels.append([*range(2 - len(x.shape), 0), *(own[::-1] if is_turned else own)])
    return _contract(call, labels, ["i", "k"])


@takes_padded("Einsum")
def einsum(call: PaddedCall) -> list[Any]:
    given, _, output = call.node.attrs["equation"].decode().partition("->")
    labels = []
    for x, term in zip(call.inputs, given.split(","), strict=True):
        before, _, after = term.partition("...")
        labels.append([*before, *range(len(before + after) - len(x.shape), 0), *after])
    return _contract(call, labels, list(output))
