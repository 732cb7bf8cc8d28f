"""Joining two layers that their author wrote as one. Names decide that; the numbers stay."""

from __future__ import annotations

import dataclasses
from typing import Any

from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.names import home, is_under, own_scope, scope_of
from tf2jax._passes.layers.records import Layer


def _following(graph: Graph, layer: Layer) -> Layer | None:
    """The layer that alone reads another's output."""
    y = graph.source(layer.output)
    readers = {graph.layers.get(node.name) for node in graph.readers(y)}
    after = readers.pop() if len(readers) == 1 and y not in graph.results else None
    return after if after and [*map(graph.source, after.inputs.values())] == [y] else None


def _changes(first: Layer, second: Layer) -> dict[str, Any] | None:
    """For a layer with its activation, and for the two halves of a separable convolution."""
    if first.kind not in ("dense", "conv") or first.config["activation"]:
        return None
    if second.kind == "activation" and not second.weights:
        scope = own_scope(first, home(first))
        is_own = scope and is_under(scope_of(second.anchor), scope)
        return {"config": {**first.config, **second.config}} if is_own else None
    is_depthwise = first.config.get("groups", 0) == first.config.get("in_features")
    is_pointwise = {*second.config.get("kernel_size", ())} == {1} and "bias" not in first.weights
    if is_depthwise and is_pointwise and home(first) and home(first) == home(second):
        config, parts = (
            {"separable": True, "activation": None},
            {"depthwise": first, "pointwise": second},
        )
        return {"weights": {}, "config": config, "layers": parts}
    return None


def join(graph: Graph) -> None:
    for name in graph.nodes:
        first = graph.layers.get(name)
        while (
            first and (second := _following(graph, first)) and (changes := _changes(first, second))
        ):
            between = (x.node for x in graph.aliases(second.inputs["x"]))
            nodes = tuple(
                sorted({*first.nodes, *between, *second.nodes}, key=graph.position.__getitem__)
            )
            ends: dict[str, Any] = {
                key: getattr(second, key) for key in ("outputs", "output_shape", "dtype")
            }
            both = dataclasses.replace(first, nodes=nodes, **ends, **changes)
            graph.layers.update({x: both for x in nodes if graph.layers.get(x) in (first, second)})
            first = both
