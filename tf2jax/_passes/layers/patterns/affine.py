"""A param that multiplies a tensor or is added to it, as in LayerScale and learned positions."""

from __future__ import annotations

from tf2jax._graph.ir import Node
from tf2jax._passes.layers.arithmetic import along, varying_axes
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern


@pattern("Mul", "Add", stage=Stage.REST)
def scale_or_bias(graph: Graph, node: Node) -> Matches:
    kind, shape = "scale" if node.op == "Mul" else "bias", graph.shape(node.output)
    for x, other in graph.operands(node.output, node.op):
        axes = varying_axes(graph, other, len(shape))
        weight = along(graph, other, shape, axes)
        # A slice may depend on the input's size.
        is_whole = weight and weight.key and "slice" not in dict(weight.steps)
        if is_whole and graph.is_data(x) and graph.shape(x) == shape:
            yield Match(kind, x, node.output, {kind: weight}, {"axes": axes})
