"""The names by which a user picks tensors inside a function."""

from __future__ import annotations

import collections
import re

import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._formats.dtypes import RESOURCE, VARIANT
from tf2jax._graph.ir import CUSTOM_GRADIENT, Closure, Tensor
from tf2jax._passes.cuts import downstream
from tf2jax._passes.inline import inline_calls, short_name
from tf2jax.errors import InputError

_MAX_LISTED = 8


class MissingTensorError(InputError):
    """Nothing has that name."""


class TensorNames:
    def __init__(self, closure: Closure) -> None:
        self.function = inline_calls(closure.function)
        self._short = {node.name: short_name(node.name) for node in self.function.nodes}
        self.inputs = self.function.args[: len(self.function.args) - len(closure.captures)]
        self._computed = downstream(self.function.nodes, set(self.inputs))
        self._repeats = collections.Counter(self._short.values())
        self.dtypes: dict[Tensor, np.dtype] = {}
        for node in self.function.nodes:
            passed = node.inputs[: (node.groups or (0,))[0]] if node.op == CUSTOM_GRADIENT else ()
            for port, dtype in enumerate(node.dtypes or map(self.dtypes.get, passed)):
                if dtype is not None and dtype not in (RESOURCE, VARIANT):
                    self.dtypes[Tensor(node.name, port)] = dtype

    def name_of(self, tensor: Tensor) -> str:
        short = self._short[tensor.node]
        return str(Tensor(short if self._repeats[short] == 1 else tensor.node, tensor.port))

    def listed(self) -> dict[str, Tensor]:
        """The tensors that depend on the inputs, in running order."""
        return {
            self.name_of(tensor): tensor
            for tensor in self.dtypes
            # Only the nodes that our rewrites add have a colon in their names.
            if tensor.node in self._computed and ":" not in tensor.node
        }

    def find(self, name: str) -> Tensor:
        """A tensor by its whole name or the end of it, or the one that leaves a name scope."""
        wanted = Tensor.parse(name)
        nodes = [wanted.node] if wanted.node in self._short else self._nodes_named(wanted.node)
        tensors = [Tensor(node, wanted.port) for node in nodes] or self.leaving(name)
        tensors = [tensor for tensor in tensors if tensor in self.dtypes]
        if not tensors:
            raise MissingTensorError(self._why_missing(name))
        if len(tensors) > 1:
            shown = [self.name_of(tensor) for tensor in tensors[:_MAX_LISTED]]
            raise InputError(f"{name!r} could mean {len(tensors)} tensors. Choose one: {shown}.")
        return tensors[0]

    def _nodes_named(self, name: str) -> list[str]:
        return [node for node, short in self._short.items() if short == name] or [
            node
            for node, short in self._short.items()
            if short.endswith(f"/{name}") or node.endswith(f"/{name}")
        ]

    def is_node(self, name: str) -> bool:
        return name in self._short or bool(self._nodes_named(name))

    def has_part(self, name: str) -> bool:
        """Whether a scope is called so, or so with a number added."""
        part = re.compile(rf"(^|/){re.escape(name)}(_\d+)?/")
        return any(map(part.search, self._short.values()))

    def in_scope(self, scope: str) -> set[str]:
        return {node for node, short in self._short.items() if f"/{scope}/" in f"/{short}"}

    def leaving(self, scope: str) -> list[Tensor]:
        inside = self.in_scope(scope)
        read = [t for node in self.function.nodes if node.name not in inside for t in node.inputs]
        leaving = dict.fromkeys([*read, *self.function.results])
        return [t for t in leaving if t.node in inside and t.node in self._computed]

    def _why_missing(self, name: str) -> str:
        wanted = Tensor.parse(name).node
        if self._nodes_named(wanted):
            return f"There is no tensor {name!r}: its node has no such output."
        for node in self.function.nodes:
            inner = (inner.name for callee in node.callees for _, inner in callee.walk())
            if any(f"/{other}".endswith(f"/{wanted}") for other in inner):
                return (
                    f"{name!r} lies in a loop or branch, so it has no single value. Use a result"
                    f" of the node {self._short[node.name]!r}."
                )
        # Compare like with like: the last few parts of each name and scope.
        depth = wanted.count("/") + 1
        candidates: dict[str, None] = {}
        for listed in self.listed():
            parts = Tensor.parse(listed).node.split("/")
            for stop in range(1, len(parts) + 1):
                candidates["/".join(parts[max(stop - depth, 0) : stop])] = None
        return (
            f"The model has no tensor {name!r}.{suggestion(wanted, candidates)}"
            " fn.tensors(params) lists the tensors of a loaded function."
        )
