"""Removing the nodes that hand their inputs on as they are."""

from __future__ import annotations

from tf2jax._graph.ir import Node
from tf2jax._graph.types import Kind
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_ALWAYS = ("Identity", "IdentityN", "NoOp", "RefIdentity")
# These read a reference variable, or may change a shape or a dtype.
_IF_SAME_TYPE = (
    "BroadcastTo",
    "Cast",
    "EnsureShape",
    "PlaceholderWithDefault",
    "Reshape",
    "Snapshot",
)


@node_pass(Stage.SIMPLIFY, *_ALWAYS, *_IF_SAME_TYPE)
def identities(graph: Rewriter, node: Node) -> Replacement:
    if node.op in _ALWAYS:
        return node.inputs
    before, after = graph.type(node.inputs[0]), graph.type(node.output)
    is_same = (before.kind, before.dtype, before.shape) == (after.kind, after.dtype, after.shape)
    return node.inputs[0] if is_same and after.kind in (Kind.DEVICE, Kind.HOST) else None
