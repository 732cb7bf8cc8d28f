"""What the steps of decoding need of `decode.Library` and `decode.Body`, which call them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Function, Node, StoredGradient, Tensor

# From a function's name, a node of it and the name of its gradient to that gradient, with one
# `layout` entry per input of the node; or None where the model does not hold it.
FindGradient = Callable[[str, Node, str], StoredGradient | None]


class Library(Protocol):
    protos: dict[str, Message]
    find_gradient: FindGradient | None
    for_cpu: dict[str, str]
    gradient_of: dict[str, str]
    is_compiled: bool

    def function(self, name: str) -> Function: ...


class Body(Protocol):
    name: str
    protos: dict[str, Message]

    @property
    def library(self) -> Library: ...

    def tensor(self, name: str) -> Tensor: ...

    def has(self, tensor: Tensor) -> bool: ...

    def op_of(self, name: str) -> str | None: ...

    def node(self, name: str) -> Node: ...
