"""A conditional whose predicate follows from shapes or constants becomes its branch."""

from __future__ import annotations

from tf2jax._graph.ir import Function
from tf2jax._passes.inline import inline_calls
from tf2jax._passes.rewriter import Stage, graph_pass


@graph_pass(Stage.INLINE)
def known_branches(function: Function) -> Function:
    choosing = (node for node in function.nodes if node.callees and node.inputs)
    is_any_known = any(function.types[node.inputs[0]].value is not None for node in choosing)
    return inline_calls(function, takes_branches=True) if is_any_known else function
