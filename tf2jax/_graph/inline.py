"""Flattening nested calls, so that every tensor outside loops and branches has a name."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence

from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.stack import room_for

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_UNNAMED_CALL = re.compile(r"(?<![^/])(Stateful)?PartitionedCall(_\d+)?/")


@dataclasses.dataclass(frozen=True, eq=False)
class Inlined:
    """A function without calls. Its nodes have no control inputs: they run in the order listed.

    A callee's node is named `call/node`, and the call becomes an IdentityN of its results.
    """

    function: Function
    # For each node, its name without the parts that only say that there was a call.
    short_names: Mapping[str, str]


def inline_calls(function: Function) -> Inlined:
    nodes: dict[str, Node] = {}
    taken = {arg.node for arg in function.args}

    def claim(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    def add(callee: Function, args: Sequence[Tensor], prefix: str) -> tuple[Tensor, ...]:
        names = {node.name: claim(prefix + node.name) for node in callee.nodes}
        bound = dict(zip(callee.args, args, strict=True))

        def rename(tensor: Tensor) -> Tensor:
            return bound[tensor] if tensor in bound else Tensor(names[tensor.node], tensor.port)

        for node in callee.nodes:
            node = node.rewired(rename, ()).replace(name=names[node.name])
            inner = node.attrs.get("f") if node.op in CALLS else None
            if isinstance(inner, Function) and len(inner.args) == len(node.inputs):
                results = add(inner, node.inputs, f"{node.name.partition(':')[0]}/")
                node = node.replace(
                    op="IdentityN", inputs=results, attrs={}, groups=(len(results),)
                )
            nodes[node.name] = node
        return tuple(map(rename, callee.results))

    with room_for(function.depth):
        results = add(function, function.args, "")
    flat = Function(function.name, function.args, tuple(nodes.values()), results)
    return Inlined(flat, {name: _UNNAMED_CALL.sub("", name) for name in nodes})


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
