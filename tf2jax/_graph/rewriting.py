"""Replacing nodes throughout a function and those that it calls."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tf2jax._graph.ir import Function, Node


def map_nodes(
    function: Function, replace: Callable[[Node], Node], done: dict[Function, Function]
) -> Function:
    """`done` keeps a function that several others call one function."""

    def attribute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(attribute, value))
        return done.get(value, value) if isinstance(value, Function) else value

    for each in function.callees_first():
        if each not in done:
            nodes = tuple(
                node.replace(attrs={name: attribute(value) for name, value in node.attrs.items()})
                if any(node.functions())
                else node
                for node in map(replace, each.nodes)
            )
            done[each] = dataclasses.replace(each, nodes=nodes)
    return done[function]
