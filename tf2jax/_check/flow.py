"""Following labels through a graph: its calls, branches, loops and variables."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import RESOURCE
from tf2jax._graph.ir import Closure, Function, Node, Tensor, Variable
from tf2jax._graph.stack import stack_guard

Labels = frozenset[Hashable]
# From a node and the labels of each of its inputs to the labels of its outputs.
Transfer = Callable[[Node, Sequence[Labels]], Labels]

NONE: Labels = frozenset()
# Each output of these is the input at the same place, be it a tensor or a handle.
_FORWARDING_OPS = ("Identity", "IdentityN", "RefIdentity", "tf2jax.CustomGradient")
_READING_OPS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")


class _Handle(collections.namedtuple("_Handle", "owner")):
    """The label of a value that is a handle to a variable, or to what a node made."""


def _handles(labels: Labels) -> Labels:
    return frozenset(label for label in labels if isinstance(label, _Handle))


def _may_write(node: Node, handle: Any) -> bool:
    if isinstance(handle.owner, Variable) and handle.owner.is_ref:
        definition = op_defs.op_def(node.op)
        return definition is not None and any(arg.is_ref for arg in definition.input_arg)
    return node.op not in _READING_OPS


class Flow:
    """The labels that reach each result of a closure, and each variable that it writes."""

    def __init__(self, closure: Closure, inputs: Sequence[Labels], transfer: Transfer) -> None:
        self._transfer = transfer
        self._stored: dict[Hashable, Labels] = collections.defaultdict(frozenset)
        captured = [
            frozenset([_Handle(capture)]) if isinstance(capture, Variable) else NONE
            for capture in closure.captures
        ]
        with stack_guard():
            results = self._call(closure.function, [*inputs, *captured])
        self.results = list(map(self._read, results))

    def of_variable(self, variable: Variable) -> Labels:
        return self._stored[_Handle(variable)]

    def _read(self, labels: Labels) -> Labels:
        handles = _handles(labels)
        return (labels - handles).union(*(self._stored[handle] for handle in handles))

    def _call(self, function: Function, args: Sequence[Labels]) -> list[Labels]:
        given = dict(zip(function.args, args, strict=False))
        made: dict[str, list[Labels] | Labels] = {}

        def labels(tensor: Tensor) -> Labels:
            found = given[tensor] if tensor in given else made.get(tensor.node, NONE)
            return found[tensor.port] if isinstance(found, list) else found

        for node in function.nodes:
            made[node.name] = self._node(node, list(map(labels, node.inputs)))
        return list(map(labels, function.results))

    def _node(self, node: Node, inputs: list[Labels]) -> list[Labels] | Labels:
        if node.op in _FORWARDING_OPS:
            return inputs
        if node.op.endswith("PartitionedCall") and isinstance(node.attrs["f"], Function):
            return self._call(node.attrs["f"], inputs)
        if node.op.endswith(("If", "Case")) and (branches := node.callees):
            results = zip(*(self._decided(inputs[0], f, inputs[1:]) for f in branches), strict=True)
            return [NONE.union(*options) for options in results]
        if node.op.endswith("While") and len(node.callees) == 2:
            return self._loop(node.attrs["cond"], node.attrs["body"], inputs)
        return self._plain(node, inputs)

    def _decided(self, chooser: Labels, function: Function, args: list[Labels]) -> list[Labels]:
        """Whatever decides that a function runs, has a part in all that it does."""
        chooser = self._read(chooser)
        outer, self._transfer = self._transfer, _adding(self._transfer, chooser)
        try:
            results = self._call(function, args)
        finally:
            self._transfer = outer
        return [labels | chooser for labels in results]

    def _loop(self, cond: Function, body: Function, carried: list[Labels]) -> list[Labels]:
        while True:
            before = carried, dict(self._stored)
            results = self._decided(self._call(cond, carried)[0], body, carried)
            carried = [old | new for old, new in zip(carried, results, strict=True)]
            if (carried, self._stored) == before:
                return carried

    def _plain(self, node: Node, inputs: list[Labels]) -> list[Labels] | Labels:
        labels = self._transfer(node, list(map(self._read, inputs)))
        for function in node.callees:
            labels = labels.union(*self._call(function, [labels] * len(function.args)))
        handles = _handles(NONE.union(*inputs))
        for handle in handles:
            if _may_write(node, handle):
                self._stored[handle] |= labels
        if RESOURCE not in (node.dtypes or ()):
            return labels
        handles |= {_Handle(node)}
        return [labels | handles if dtype == RESOURCE else labels for dtype in node.dtypes or ()]


def _adding(transfer: Transfer, extra: Labels) -> Transfer:
    return lambda node, inputs: transfer(node, inputs) | extra
