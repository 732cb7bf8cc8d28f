"""Cancelling transposes, also across elementwise ops, as in models that came from PyTorch."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tf2jax._eval.registry import rule_of
from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_MOST_OPS_BETWEEN = 8


def _transposed(graph: Rewriter, x: Tensor, order: np.ndarray) -> Tensor:
    if order.tolist() == list(range(len(order))):
        return x
    return graph.add("Transpose", x, graph.constant(order.astype(np.int32)))


def _for_free(
    graph: Rewriter, x: Tensor, order: np.ndarray, depth: int
) -> Callable[[], Tensor] | None:
    """A way to get `x` in this order that transposes nothing but constants, if there is one."""
    shape, maker = graph.shape(x), graph.producer(x)
    if not shape:
        return lambda: x
    if (value := graph.value(x)) is not None and not graph.type(x).param:
        full = value.reshape((1,) * (len(order) - value.ndim) + value.shape)
        return lambda: graph.constant(full.transpose(order))
    if maker is None or len(shape) != len(order) or not graph.is_dense(*maker.inputs):
        return None
    if maker.op == "Transpose" and (first := graph.value(maker.inputs[1])) is not None:
        is_undone = (first % len(order))[order].tolist() == list(range(len(order)))
        return (lambda: maker.inputs[0]) if is_undone else None
    is_movable = rule_of(maker).elementwise and maker.name not in graph.function.effects
    if not (depth and is_movable and graph.is_read_once(x) and len(maker.dtypes or ()) == 1):
        return None
    ways = [_for_free(graph, operand, order, depth - 1) for operand in maker.inputs]
    if None in ways:
        return None
    return lambda: graph.add_like(maker, *(way() for way in ways if way))


@node_pass(Stage.REWRITE, "Transpose")
def transposes(graph: Rewriter, node: Node) -> Replacement:
    x, order = node.inputs[0], graph.value(node.inputs[1])
    if order is None or not (graph.is_dense(x) and len(order)) or graph.value(x) is not None:
        return None
    order = order % len(order)
    if order.tolist() == list(range(len(order))):
        return x
    inner = graph.producer(x, "Transpose")
    if (
        inner
        and graph.is_dense(*inner.inputs)
        and (first := graph.value(inner.inputs[1])) is not None
    ):
        return _transposed(graph, inner.inputs[0], (first % len(order))[order])
    way = _for_free(graph, x, order, _MOST_OPS_BETWEEN)
    return way() if way else None
