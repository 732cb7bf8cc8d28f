"""Joining a layer with an activation in its own name scope. Only the grouping depends on names."""

from __future__ import annotations

import dataclasses

from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.layers.scopes import home, is_under, own_scope, scope_of


def _following(graph: Graph, layer: Layer) -> Layer | None:
    """The layer that alone reads another's output."""
    y = graph.source(layer.output)
    readers = {graph.layers.get(node.name) for node in graph.readers(y)}
    after = readers.pop() if len(readers) == 1 and y not in graph.results else None
    return after if after and [*map(graph.source, after.inputs.values())] == [y] else None


def join(graph: Graph) -> None:
    for first in dict.fromkeys(graph.layers.values()):
        if first.kind not in ("dense", "conv") or first.config["activation"]:
            continue
        second, scope = _following(graph, first), own_scope(first, home(first))
        if (
            second
            and second.kind == "activation"
            and not second.weights
            and scope
            and is_under(scope_of(second.anchor), scope)
        ):
            between = (tensor.node for tensor in graph.aliases(second.inputs["x"]))
            nodes = tuple(
                sorted({*first.nodes, *between, *second.nodes}, key=graph.position.__getitem__)
            )
            config = {**first.config, **second.config}
            both = dataclasses.replace(
                first, outputs=second.outputs, config=config, dtype=second.dtype, nodes=nodes
            )
            graph.layers.update({x: both for x in nodes if graph.layers.get(x) in (first, second)})
