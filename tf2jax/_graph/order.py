"""Pruning a set of nodes to what some roots need, and putting it in running order."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax.errors import ModelFormatError


def reachable(roots: Iterable[str], find: Callable[[str], Node | None]) -> dict[str, Node]:
    """The nodes that `roots` depend on. `find` returns None where the search stops."""
    found: dict[str, Node] = {}
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in found and (node := find(name)) is not None:
            found[name] = node
            pending.extend(node.sources)
    return found


def in_running_order(nodes: Collection[Node], where: str) -> list[Node]:
    """Sort topologically, keeping the given order wherever dependencies allow it."""
    listed = list(nodes)
    position = {node.name: index for index, node in enumerate(listed)}
    if all(position.get(s, -1) < i for i, node in enumerate(listed) for s in node.sources):
        return listed
    waiting = [0] * len(listed)
    readers = defaultdict(list)
    for index, node in enumerate(listed):
        for source in set(node.sources):
            if source in position:
                waiting[index] += 1
                readers[source].append(index)
    ready = [index for index, count in enumerate(waiting) if count == 0]
    ordered = []
    while ready:
        node = listed[heapq.heappop(ready)]
        ordered.append(node)
        for reader in readers[node.name]:
            waiting[reader] -= 1
            if waiting[reader] == 0:
                heapq.heappush(ready, reader)
    if len(ordered) < len(listed):
        stuck = {node.name: node for node, count in zip(listed, waiting, strict=True) if count}
        raise ModelFormatError(f"{where} has a cycle that is not a loop: {_cycle(stuck)}.")
    return ordered


def _cycle(stuck: Mapping[str, Node]) -> str:
    path: dict[str, int] = {}
    name = next(iter(stuck))
    while name not in path:
        path[name] = len(path)
        name = next(source for source in stuck[name].sources if source in stuck)
    return " <- ".join(map(repr, [*list(path)[path[name] :][:10], name]))


def build_function(
    name: str,
    args: Iterable[Tensor],
    nodes: Iterable[Node],
    results: Iterable[Tensor],
    targets: Iterable[str] = (),
) -> Function:
    """A function of the nodes that its results and the `targets` need."""
    results, by_name = tuple(results), {node.name: node for node in nodes}
    needed = reachable([*(tensor.node for tensor in results), *targets], by_name.get)
    kept = [node for node in by_name.values() if node.name in needed]
    return Function(name, tuple(args), tuple(in_running_order(kept, repr(name))), results)
