"""Dropout in a training graph, and the Identity that an inference graph keeps in its place."""

from __future__ import annotations

from collections.abc import Iterator

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import aligned, is_close, polynomial, unscaled
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern

_UNIFORM = ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")


def _kept(graph: Graph, mask: Tensor) -> Iterator[tuple[Tensor, float]]:
    """The noise and the rate, if the mask is `noise >= rate`."""
    cast = graph.producer(mask, "Cast")
    node = graph.producer(cast.inputs[0] if cast else mask, "GreaterEqual", "Floor")
    terms = polynomial(graph, node.inputs[0]) if node else {}
    shift = terms.pop((), 0.0)
    if node is None or list(terms.values()) != [1] or len(noise := next(iter(terms))) != 1:
        return
    # TF1 writes `floor(1 - rate + noise)`.
    limit = 1.0 if node.op == "Floor" else graph.fill(node.inputs[1])
    if graph.producer(noise[0], *_UNIFORM) and limit is not None and 0 < limit - shift < 1:
        yield noise[0], limit - shift


@pattern("SelectV2", "Mul", stage=Stage.ELEMENTWISE)
def dropout(graph: Graph, node: Node) -> Matches:
    y, shape, pairs = node.output, graph.shape(node.output), graph.operands(node.output, "Mul")
    if node.op == "SelectV2" and graph.fill(node.inputs[2]) == 0:
        pairs = iter([(node.inputs[0], node.inputs[1])])
    for mask, scaled in pairs:
        x, scale = unscaled(graph, scaled) or (None, 0)
        for noise, rate in _kept(graph, mask) if x and graph.shape(x) == shape else ():
            sizes = zip(aligned(graph.shape(noise), len(shape)), shape, strict=True)
            shared = tuple(axis for axis, (drawn, size) in enumerate(sizes) if drawn != size)
            if is_close(graph, y, 1 / scale + rate, 1):
                config = {"training": True, "rate": rate, "broadcast_axes": shared}
                yield Match("dropout", {"x": x, "noise": noise}, y, config=config)


@pattern("Identity", stage=Stage.ELEMENTWISE)
def dropout_trace(graph: Graph, node: Node) -> Matches:
    if node.name in graph.dropouts:
        yield Match(
            "dropout", node.inputs[0], node.output, config={"training": False, "rate": None}
        )
