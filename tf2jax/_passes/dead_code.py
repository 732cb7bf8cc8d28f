"""Removing the nodes that no result needs, unless they may raise or write."""

from __future__ import annotations

import dataclasses

from tf2jax._graph.ir import Function


def remove_dead_code(function: Function) -> Function:
    needed, kept = {tensor.node for tensor in function.results} | function.effects, []
    for node in reversed(function.nodes):
        if node.name in needed:
            kept.append(node)
            needed.update(tensor.node for tensor in node.inputs)
    is_same = len(kept) == len(function.nodes)
    return function if is_same else dataclasses.replace(function, nodes=tuple(kept[::-1]))
