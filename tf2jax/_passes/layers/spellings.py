"""One spelling for the ops that do the same, so that a pattern need not list them.

| Op | Stands for | Attributes |
|---|---|---|
| `Add`, `Div` | Each op that adds or divides two tensors | |
| `SelectV2` | `Select` too, where they agree | |
| `Reshape` | Each op that changes only the shape, which the types tell | |
| `Transpose` | | `order` |
| `Slice` | Slices and splits with known bounds | `bounds`, for each output |
| `Mean`, `Sum`, `Max`, `ReverseV2` | | `axes`, sorted and from the front |
| `Einsum` | Each product of two matrices | `labels`, of both operands and the result |

These have only their data as inputs. Where the attributes are not known, the op ends in `?`.
"""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax._graph.ir import Node, Tensor
from tf2jax._ops.slicing.strided import Masks, select
from tf2jax._passes.layers.records import Bounds, Dims

Shapes = Callable[[Tensor], Dims]
Values = Callable[[Tensor], list[Any] | None]

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_PRODUCTS = ("MatMul", "_FusedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")


def with_data(node: Node, op: str, count: int = 1, **attrs: Any) -> Node:
    return node.replace(op=op, inputs=node.inputs[:count], attrs=attrs)


def transpose(node: Node, order: Sequence[int]) -> Node:
    is_same = list(order) == sorted(order)
    return with_data(node, "Reshape") if is_same else with_data(node, "Transpose", order=order)


def _matmul_labels(node: Node, ranks: Sequence[int]) -> tuple[str, str, str]:
    batch = string.ascii_uppercase[: max(ranks) - 2]
    a = "ki" if node.attrs.get("transpose_a") or node.attrs.get("adj_x") else "ik"
    b = "jk" if node.attrs.get("transpose_b") or node.attrs.get("adj_y") else "kj"
    return (batch + a)[-ranks[0] :], (batch + b)[-ranks[1] :], batch + "ij"


def _einsum_labels(equation: str, ranks: Sequence[int]) -> tuple[str, ...]:
    """An ellipsis becomes digits, which no equation has."""
    terms = equation.replace("->", ",").split(",")
    counts = [rank - len(term) + 3 for term, rank in zip(terms, ranks, strict=True)]
    return tuple(
        term.replace("...", string.digits[10 - count :])
        for term, count in zip(terms, counts, strict=True)
    )


def _bounds(node: Node, shape: Shapes, ints: Values) -> list[Bounds] | None:
    """Of each output of a slice or a split."""
    x, *rest = node.inputs[::-1] if node.op == "Split" else node.inputs
    dims, given = shape(x), [ints(tensor) for tensor in rest]
    numbers: list[Any] = [values for values in given if values is not None]
    if None in given or not all(isinstance(n, int) for values in numbers for n in values):
        return None
    if node.op == "Slice":
        return [
            tuple((n, n + size) for n, size in zip(numbers[0], shape(node.output), strict=True))
        ]
    if node.op == "StridedSlice":
        begin, end, strides = (np.array(values, np.int64) for values in numbers)
        spans = select(
            dims, begin, end, strides, Masks(*(node.attrs[name] for name in _MASKS))
        ).spans
        is_plain = all(span.step == 1 and not span.is_reversed for span in spans)
        return [tuple((span.start, span.start + span.size) for span in spans)] if is_plain else None
    axis = (node.attrs["axis"] if node.op == "Unpack" else numbers[-1][0]) % len(dims)
    outputs = (Tensor(node.name, port) for port in range(len(node.dtypes or ())))
    sizes = [1 if node.op == "Unpack" else shape(tensor)[axis] for tensor in outputs]
    return [
        tuple(pair if i == axis else (0, size) for i, size in enumerate(dims))
        for pair in itertools.pairwise([0, *itertools.accumulate(sizes)])
    ]


def _slice(node: Node, shape: Shapes, ints: Values) -> Node:
    if (bounds := _bounds(node, shape, ints)) is None:
        return node.replace(op=f"{node.op}?")
    if node.op == "Split":  # Its axis comes first.
        return node.replace(op="Slice", attrs={"bounds": bounds}, inputs=node.inputs[1:])
    is_whole = len(bounds) == 1 and math.prod(shape(node.output)) == math.prod(
        shape(node.inputs[0])
    )
    return with_data(node, "Reshape") if is_whole else with_data(node, "Slice", bounds=bounds)


def plain(node: Node, shape: Shapes, ints: Values) -> Node:
    op, ranks = node.op, [len(shape(tensor)) for tensor in node.inputs]
    if op in ("AddV2", "AddN", "BiasAddV1", "BiasAdd") and len(ranks) == 2:
        is_last = node.attrs.get("data_format") != b"NCHW" or ranks[0] == 2
        return node.replace(op="Add") if is_last else node
    if op == "RealDiv":
        return node.replace(op="Div")
    if op == "Select" and ranks[0] in (0, ranks[1]):
        return node.replace(op="SelectV2")
    if op in ("Squeeze", "ExpandDims") or (op == "Pack" and len(ranks) == 1):
        return with_data(node, "Reshape")
    if op in ("Slice", "StridedSlice", "Split", "SplitV", "Unpack"):
        return _slice(node, shape, ints)
    if op in _PRODUCTS:
        attrs = {**node.attrs, "labels": _matmul_labels(node, ranks[:2])}
        return node.replace(op=op if op == "_FusedMatMul" else "Einsum", attrs=attrs)
    if op == "Einsum" and len(ranks) == 2:
        ranks.append(len(shape(node.output)))
        return node.replace(
            attrs={"labels": _einsum_labels(node.attrs["equation"].decode(), ranks)}
        )
    if op not in ("Einsum", "Reshape", "Transpose", "Mean", "Sum", "Max", "ReverseV2"):
        return node
    if op == "Einsum" or (numbers := ints(node.inputs[1])) is None:
        return node.replace(op=f"{op}?")
    if op == "Reshape":
        return with_data(node, op)
    axes = tuple(axis % max(ranks[0], 1) for axis in numbers)
    return (
        transpose(node, axes)
        if op == "Transpose"
        else with_data(node, op, axes=tuple(sorted({*axes})))
    )
