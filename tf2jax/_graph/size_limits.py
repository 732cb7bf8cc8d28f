"""Holding functions to the limits on their nesting and their number of nodes."""

from __future__ import annotations

from tf2jax._formats.budgets import Budget, enforce
from tf2jax._graph.ir import Function

_TOO_MANY = "With its calls written out, {!r} has at least {} nodes."


class NodeCount(Budget):
    """Counts a function's nodes as they are read, so that too many are refused early."""

    def __init__(self, where: str) -> None:
        super().__init__("max_nodes")
        self._where = where

    def add(self, count: int) -> None:
        self.spend(count, _TOO_MANY, self._where)


def check_nesting(where: str, depth: int) -> None:
    enforce("max_nesting", depth, "{!r} is part of a nest that is {} levels deep.", where)


def checked(function: Function) -> Function:
    check_nesting(function.name, function.depth)
    NodeCount(function.name).add(function.size)
    return function
