"""Replacing nodes throughout a function and those that it calls."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tf2jax._graph.ir import Function, Node


def with_callees(function: Function, replace: Callable[[Function], Function]) -> Function:
    """The function with each one that its own nodes run replaced."""

    def attribute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(attribute, value))
        return replace(value) if isinstance(value, Function) else value

    def replaced(node: Node) -> Node:
        return node.replace(attrs={name: attribute(value) for name, value in node.attrs.items()})

    if not function.callees:
        return function
    nodes = tuple(replaced(node) if node.callees else node for node in function.nodes)
    return dataclasses.replace(function, nodes=nodes)


def map_nodes(
    function: Function, replace: Callable[[Node], Node], done: dict[Function, Function]
) -> Function:
    """`done` keeps a function that several others call one function."""
    for each in function.callees_first():
        if each not in done:
            mapped = dataclasses.replace(each, nodes=tuple(map(replace, each.nodes)))
            done[each] = with_callees(mapped, lambda callee: done.get(callee, callee))
    return done[function]
