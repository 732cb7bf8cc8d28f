"""Adding the node at fault to an error on its way out."""

from __future__ import annotations

from tf2jax.errors import Tf2JaxError


def place(name: str, op: str, function: str) -> str:
    return f"node {name!r} ({op}) in {function!r}"


def locate(error: Tf2JaxError, name: str, op: str, function: str) -> None:
    error._trail += (place(name, op, function),)
