"""Flattening calls, so that every tensor outside loops and branches has a name."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax._graph.ir import Function, Node, Place, Tensor
from tf2jax._graph.rewriting import with_callees
from tf2jax._graph.types import Type

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_IFS, _CASES = ("If", "StatelessIf", "_If"), ("Case", "StatelessCase")
_UNNAMED_CALL = re.compile(r"(?<![^/])(Stateful)?PartitionedCall(_\d+)?/")


def short_name(name: str) -> str:
    """An inlined node's name without the parts that only say that there was a call."""
    return _UNNAMED_CALL.sub("", name)


@dataclasses.dataclass
class _Frame:
    """A function whose nodes are being copied."""

    function: Function
    rest: Iterator[Node]
    # The new name of each argument, and of each node.
    args: dict[Tensor, Tensor]
    names: dict[str, str]
    callers: tuple[Place, ...]
    # The node that called it, which becomes an IdentityN of its results.
    call: Node | None

    def renamed(self, tensor: Tensor) -> Tensor:
        return self.args.get(tensor) or Tensor(self.names[tensor.node], tensor.port)


class _Inliner:
    def __init__(self, function: Function, takes_branches: bool) -> None:
        self._takes_branches = takes_branches
        self._nodes: dict[str, Node] = {}
        self._taken = {arg.node for arg in function.args}
        self._types: dict[Tensor, Type] = {}
        self._effects: set[str] = set()
        self._frames: list[_Frame] = []

    def _claim(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _enter(self, function: Function, args: Sequence[Tensor], call: Node | None) -> _Frame:
        prefix = f"{call.name.partition(':')[0]}/" if call else ""
        names = {node.name: self._claim(prefix + node.name) for node in function.nodes}
        bound = dict(zip(function.args, args, strict=True))
        frame = _Frame(
            function, iter(function.nodes), bound, names, call.origin if call else (), call
        )
        for tensor, type_ in function.types.items():
            if tensor in bound or tensor.node in names:
                self._types.setdefault(frame.renamed(tensor), type_)
        self._effects.update(names[name] for name in function.effects)
        self._frames.append(frame)
        return frame

    def _known(self, tensor: Tensor) -> Any:
        if tensor in self._types:
            return self._types[tensor].value
        maker = self._nodes.get(tensor.node)
        return maker.attrs["value"] if maker and maker.op == "Const" else None

    def _callee(self, node: Node) -> Any:
        if node.op in CALLS:
            return node.attrs.get("f")
        if not (self._takes_branches and node.op in _IFS + _CASES):
            return None
        choice = self._known(node.inputs[0])
        if not isinstance(choice, np.ndarray) or choice.shape != ():
            return None
        if node.op in _IFS:
            return node.attrs["then_branch" if choice else "else_branch"]
        return node.attrs["branches"][choice if 0 <= choice < len(node.attrs["branches"]) else -1]

    def _add(self, frame: _Frame, node: Node) -> None:
        origin = (*node.places(frame.function.name), *frame.callers)
        inputs = tuple(map(frame.renamed, node.inputs))
        node = node.replace(name=frame.names[node.name], inputs=inputs, controls=(), origin=origin)
        callee, args = self._callee(node), inputs[node.op not in CALLS :]
        if (
            isinstance(callee, Function)
            and len(callee.args) == len(args)
            and (callee.types or not frame.function.types)
        ):
            self._enter(callee, args, node)
        else:
            self._nodes[node.name] = node

    def inlined(self, function: Function) -> Function:
        """It keeps its own stack, since calls may be nested deeply."""
        self._enter(function, function.args, None)
        while True:
            frame = self._frames[-1]
            if (node := next(frame.rest, None)) is not None:
                self._add(frame, node)
                continue
            results = tuple(map(frame.renamed, self._frames.pop().function.results))
            if frame.call is None:
                nodes, effects = tuple(self._nodes.values()), frozenset(self._effects)
                return dataclasses.replace(
                    function, nodes=nodes, results=results, types=self._types, effects=effects
                )
            self._effects.discard(frame.call.name)
            self._nodes[frame.call.name] = frame.call.replace(
                op="IdentityN", inputs=results, attrs={}, groups=(len(results),)
            )


def inline_calls(function: Function, *, takes_branches: bool = False) -> Function:
    """The function without calls, and without control inputs: its nodes run in the order listed.

    A callee's node is named `call/node`. With `takes_branches`, a conditional whose predicate is
    known counts as a call of that branch.
    """
    return _Inliner(function, takes_branches).inlined(function)


def inline_everywhere(function: Function) -> Function:
    """Also inside of loops and branches."""
    done: dict[Function, Function] = {}

    def inlined(each: Function) -> Function:
        if each not in done:
            done[each] = with_callees(inline_calls(each, takes_branches=True), inlined)
        return done[each]

    return inlined(function)


def without_identities(function: Function) -> tuple[list[Node], tuple[Tensor, ...]]:
    """The nodes and results of an inlined function, each reading a tensor where it is made."""
    same: dict[Tensor, Tensor] = {}
    nodes = []
    for node in function.nodes:
        node = node.rewired(lambda tensor: same.get(tensor, tensor), ())
        if node.op in ("Identity", "IdentityN"):
            same.update((Tensor(node.name, i), tensor) for i, tensor in enumerate(node.inputs))
        elif node.op != "NoOp":
            nodes.append(node)
    return nodes, tuple(same.get(tensor, tensor) for tensor in function.results)
