"""Saying which node is at fault."""

from __future__ import annotations

from tf2jax._graph.ir import Node, Place
from tf2jax.errors import Tf2JaxError


def locate(error: BaseException, *places: Place) -> None:
    """Add the node at fault, or those that called it, to an error on its way out."""
    if isinstance(error, Tf2JaxError):
        error._trail += tuple(map(str, places))
    else:
        for place in places:
            error.add_note(f"while tf2jax ran {place}")


class Scope(str):
    """A node's name for `jax.named_scope`. Through it, an equation leads back to its node."""

    node: Node
    function: str

    @staticmethod
    def of(node: Node, function: str) -> Scope:
        scope = Scope(node.name)
        scope.node, scope.function = node, function
        return scope

    def places(self) -> tuple[str, ...]:
        return tuple(map(str, self.node.places(self.function)))
