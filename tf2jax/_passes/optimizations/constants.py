"""A node whose results are known becomes constants. That removes the arithmetic on shapes."""

from __future__ import annotations

from tf2jax._graph.ir import Node
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass


@node_pass(Stage.SIMPLIFY)
def constants(graph: Rewriter, node: Node) -> Replacement:
    if not node.inputs:
        return None
    types = [graph.type(tensor) for tensor in graph.function.outputs_of(node)]
    # One that only hands on a param or a constant is an identity.
    given = [graph.type(tensor).value for tensor in node.inputs]
    if any(x.value is None or x.param or any(x.value is y for y in given) for x in types):
        return None
    return [graph.constant(x.value) for x in types]
