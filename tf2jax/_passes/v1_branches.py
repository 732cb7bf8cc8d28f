"""Rewriting Switch and Merge to If, in a graph without loops.

A tensor is alive only if some predicates have some values: those are its guard. Each round
takes the predicates that have no other inside of them, and turns the nodes that they guard
into Ifs. One predicate needs several Ifs where a result of the first leads to the second.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax._graph.ir import DEAD, Function, Node, Tensor
from tf2jax._graph.order import build_function, in_running_order, reachable
from tf2jax._graph.size_limits import check_nesting
from tf2jax.errors import UnsupportedError

Guard = frozenset[tuple[Tensor, int]]
_ALWAYS: Guard = frozenset()


def kind(node: Node) -> str:
    return node.op.removeprefix("Ref")


class _Cond(NamedTuple):
    """A predicate, and the guard of the place at which it is tested."""

    predicate: Tensor
    outer: Guard


class _Guards:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.of_node: dict[str, Guard] = {}
        # What each Identity passes on, where that does not change its guard.
        self._origins: dict[str, Tensor] = {}
        for node in nodes:
            guards = list(map(self.of_tensor, node.inputs))
            if kind(node) == "Merge":
                self.of_node[node.name] = frozenset.intersection(*guards or [_ALWAYS])
            elif node.op != "ControlTrigger":
                self.of_node[node.name] = _ALWAYS.union(
                    *guards, *(self.of_node.get(c, ()) for c in node.controls)
                )
            if kind(node) == "Switch":
                check_nesting(node.name, len(self.of_node[node.name]))
            elif node.op == "Identity" and guards[0] == self.of_node[node.name]:
                self._origins[node.name] = self._origins.get(node.inputs[0].node, node.inputs[0])

    def predicate(self, switch: Node) -> Tensor:
        return self._origins.get(switch.inputs[1].node, switch.inputs[1])

    def of_tensor(self, tensor: Tensor) -> Guard:
        guard, node = self.of_node.get(tensor.node, _ALWAYS), self.nodes.get(tensor.node)
        return (
            guard | {(self.predicate(node), tensor.port)}
            if node and kind(node) == "Switch"
            else guard
        )


class _Round:
    def __init__(
        self, where: str, nodes: Sequence[Node], results: Sequence[Tensor], in_loop: bool
    ) -> None:
        self._where, self._results, self._in_loop = where, results, in_loop
        self._nodes = in_running_order(nodes, repr(where))
        self._guards = guards = _Guards(self._nodes)
        switches = {node.name: guards.predicate(node) for node in nodes if kind(node) == "Switch"}
        enclosing = {
            p for name, own in switches.items() for p, _ in guards.of_node[name] if p != own
        }
        self._predicates = set(switches.values()) - enclosing
        if not self._predicates:
            raise self._refusal(guards.nodes[next(iter(switches))])
        self._switches = {name for name, p in switches.items() if p in self._predicates}
        self._cond: dict[str, _Cond] = {}
        self._side: dict[str, int] = {}
        for node in self._nodes:
            if node.name not in self._switches:
                self._place(node)

    def _refusal(self, node: Node) -> UnsupportedError:
        return UnsupportedError(
            f"In {self._where!r}, {node} is part of control flow that `tf.cond` cannot make."
        )

    def _split(self, node: Node, guard: Guard) -> tuple[_Cond, int] | None:
        own = [literal for literal in guard if literal[0] in self._predicates]
        if len(own) > 1:
            raise self._refusal(node)
        return (_Cond(own[0][0], guard - {own[0]}), own[0][1]) if own else None

    def _place(self, node: Node) -> None:
        if placed := self._split(node, self._guards.of_node.get(node.name, _ALWAYS)):
            self._cond[node.name], self._side[node.name] = placed
        elif kind(node) == "Merge":
            sides = [self._split(node, self._guards.of_tensor(tensor)) for tensor in node.inputs]
            if any(sides):
                if (
                    len(sides) != 2
                    or sides[0] is None
                    or sides[1] != (sides[0][0], 1 - sides[0][1])
                ):
                    raise self._refusal(node)
                self._cond[node.name] = sides[0][0]

    def _sources(self, node: Node) -> list[str]:
        """A Switch is only a way in, so a node depends on what the Switch does."""
        switches = reachable(node.sources, self._switch)
        sources = [*node.sources, *(s for switch in switches.values() for s in switch.sources)]
        return [source for source in sources if source not in switches]

    def _switch(self, name: str) -> Node | None:
        return self._guards.nodes[name] if name in self._switches else None

    def _is_inner_edge(self, source: str, reader: str) -> bool:
        return source in self._side and self._cond.get(reader) == self._cond[source]

    def _groups(self) -> dict[tuple[_Cond, int], list[Node]]:
        """The nodes of each If. A path that leaves an If never leads back into it."""
        level: dict[str, int] = {}
        readers = defaultdict(list)
        nodes = [node for node in self._nodes if node.name not in self._switches]
        for node in nodes:
            level[node.name] = 0
            for source in self._sources(node):
                leaves = source in self._cond and not self._is_inner_edge(source, node.name)
                level[node.name] = max(level[node.name], level.get(source, 0) + leaves)
                readers[source].append(node.name)
        groups = defaultdict(list)
        for node in reversed(nodes):
            if readers[node.name] and all(
                self._is_inner_edge(node.name, r) for r in readers[node.name]
            ):
                level[node.name] = min(level[reader] for reader in readers[node.name])
            if node.name in self._cond:
                groups[self._cond[node.name], level[node.name]].append(node)
        return {key: members[::-1] for key, members in groups.items()}

    def _through_switches(self, tensor: Tensor, controls: list[str]) -> Tensor:
        while tensor.node in self._switches:
            switch = self._guards.nodes[tensor.node]
            tensor = switch.inputs[0]
            controls += [*switch.controls, switch.inputs[1].node]
        return tensor

    def _direct(self, node: Node) -> Node:
        """The node, reading what its Switches read."""
        controls = list(node.controls)
        inputs = tuple(self._through_switches(tensor, controls) for tensor in node.inputs)
        controls += [
            s for switch in reachable(controls, self._switch).values() for s in switch.sources
        ]
        return node.replace(
            inputs=inputs,
            controls=tuple(c for c in dict.fromkeys(controls) if c not in self._switches),
        )

    def _branch(
        self,
        name: str,
        side: int,
        members: list[Node],
        args: dict[Tensor, Tensor],
        exported: list[Tensor],
    ) -> Function:
        kept = {node.name for node in members if self._side.get(node.name, side) == side}
        nodes, results = [], []
        for node in members:
            if node.name not in kept:
                continue
            if node.name not in self._side:
                original = self._guards.nodes[node.name].inputs
                which = next(
                    i
                    for i, t in enumerate(original)
                    if (self._cond[node.name].predicate, side) in self._guards.of_tensor(t)
                )
                nodes.append(
                    Node(
                        f"{node.name}:index", "Const", attrs={"value": np.asarray(which, np.int32)}
                    )
                )
                node = Node(
                    node.name,
                    "Identity" if node.op == "RefMerge" else "Snapshot",
                    (node.inputs[which],),
                    node.controls,
                )
            nodes.append(
                node.rewired(
                    lambda tensor: args.get(tensor, tensor), (c for c in node.controls if c in kept)
                )
            )
        for tensor in exported:
            if tensor.node not in kept:
                # The gradient of a loop in a branch tests that branch's predicate again.
                if tensor in self._results and not self._in_loop:
                    nodes.append(Node(f"{tensor}:", DEAD, attrs={"name": str(tensor)}))
                else:
                    nodes.append(Node(f"{tensor}:", "FakeParam"))
                tensor = Tensor(f"{tensor}:")
            elif tensor.node not in self._side and tensor.port == 1:
                tensor = Tensor(f"{tensor.node}:index")
            results.append(tensor)
        return build_function(
            f"{name}/{'true' if side else 'false'}",
            args.values(),
            nodes,
            results,
            [node.name for node in nodes],
        )

    def rewritten(self) -> tuple[list[Node], list[Tensor]]:
        groups = self._groups()
        names = {key: f"{members[-1].name}:if" for key, members in groups.items()}
        owner = {node.name: names[key] for key, members in groups.items() for node in members}
        direct = {
            node.name: self._direct(node) for node in self._nodes if node.name not in self._switches
        }
        exported: dict[str, dict[Tensor, int]] = defaultdict(dict)

        def outside(tensor: Tensor) -> Tensor:
            if tensor.node not in owner:
                return tensor
            ports = exported[owner[tensor.node]]
            return Tensor(owner[tensor.node], ports.setdefault(tensor, len(ports)))

        def waits(controls: Sequence[str], own: str | None = None) -> list[str]:
            return [name for name in (owner.get(c, c) for c in controls) if name != own]

        replaced = {
            name: node.rewired(outside, waits(node.controls))
            for name, node in direct.items()
            if name not in owner
        }
        results = list(map(outside, self._results))
        calls = {}
        for key, members in groups.items():
            name, inner = names[key], [direct[node.name] for node in members]
            captured = list(
                dict.fromkeys(t for node in inner for t in node.inputs if owner.get(t.node) != name)
            )
            inputs = tuple(map(outside, [key[0].predicate, *captured]))
            controls = waits([c for node in inner for c in node.controls], name)
            node = Node(
                name, "If", inputs, tuple(dict.fromkeys(controls)), groups=(None, len(captured))
            )
            calls[members[-1].name] = (
                node,
                inner,
                {tensor: Tensor(f"{tensor}:arg") for tensor in captured},
            )
        for last, (node, inner, args) in calls.items():
            sides = (
                self._branch(node.name, side, inner, args, list(exported[node.name]))
                for side in (0, 1)
            )
            replaced[last] = node.replace(
                attrs=dict(zip(("else_branch", "then_branch"), sides, strict=True))
            )
        return [replaced[node.name] for node in self._nodes if node.name in replaced], results


def _plain_merge(node: Node) -> Node:
    """Freezing leaves Merges with one input."""
    return (
        node.replace(op="Identity", groups=(None,), dtypes=None)
        if kind(node) == "Merge" and len(node.inputs) == 1
        else node
    )


def without_branches(
    where: str, nodes: Sequence[Node], results: Sequence[Tensor], *, in_loop: bool = False
) -> tuple[list[Node], list[Tensor]]:
    listed, outputs = list(map(_plain_merge, nodes)), list(results)
    switches = {node.name for node in listed if kind(node) == "Switch"}
    for position, tensor in enumerate(outputs):
        if tensor.node in switches:
            listed.append(Node(f"{tensor}:result{position}", "Identity", (tensor,)))
            outputs[position] = Tensor(listed[-1].name)
    while any(kind(node) == "Switch" for node in listed):
        listed, outputs = _Round(where, listed, outputs, in_loop).rewritten()
    return listed, outputs
