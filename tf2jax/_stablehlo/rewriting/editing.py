"""Changing the functions of a module, which are immutable."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf2jax._graph.ir import Function, Node, Tensor

Rewrite = Callable[[Function], Function]


def with_nodes(function: Function, nodes: Iterable[Node]) -> Function:
    return dataclasses.replace(function, nodes=tuple(nodes))


def with_attrs(node: Node, /, *dropped: str, **added: Any) -> Node:
    kept = {name: value for name, value in node.attrs.items() if name not in dropped}
    return node.replace(attrs=kept | added)


def each_node(change: Callable[[Node], Node]) -> Rewrite:
    return lambda function: with_nodes(function, map(change, function.nodes))


def everywhere(main: Function, rewrites: Sequence[Rewrite]) -> Function:
    """Rewrite each function that `main` leads to, callees first."""

    def inside(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(inside, value))
        return rewritten(value) if isinstance(value, Function) else value

    def with_new_callees(node: Node) -> Node:
        if not node.callees:
            return node
        return node.replace(attrs={name: inside(value) for name, value in node.attrs.items()})

    @functools.cache
    def rewritten(function: Function) -> Function:
        for rewrite in (each_node(with_new_callees), *rewrites):
            function = rewrite(function)
        return function

    return [rewritten(function) for function in main.callees_first()][-1]


def producers(function: Function) -> Callable[[Tensor], Node]:
    """The node that makes a tensor; for an argument, a node whose op is empty."""
    by_name = {node.name: node for node in function.nodes}
    return lambda tensor: by_name.get(tensor.node) or Node(tensor.node, "")


def _has_effect(node: Node) -> bool:
    return bool(
        node.attrs.get("call.has_side_effect") or node.op in ("stablehlo.outfeed", "stablehlo.send")
    )


def pruned(function: Function) -> Function:
    """Without the nodes that neither have an effect nor lead to a result."""
    live, kept = {tensor.node for tensor in function.results}, []
    for node in reversed(function.nodes):
        inner = (other for callee in node.callees for _, other in callee.walk())
        if node.name in live or _has_effect(node) or any(map(_has_effect, inner)):
            kept.append(node)
            live.update(node.sources)
    return with_nodes(function, reversed(kept))
