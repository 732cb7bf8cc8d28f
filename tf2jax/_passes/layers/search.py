"""Running the patterns over a typed function, and over the functions that it leads to."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tf2jax._graph.ir import Function, Node
from tf2jax._passes.layers import modules, patterns
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.joining import join
from tf2jax._passes.layers.matching import PATTERNS, Pattern, as_layer
from tf2jax._passes.layers.names import named
from tf2jax._passes.layers.records import Layer


@functools.cache
def _import_patterns() -> None:
    for module in pkgutil.iter_modules(patterns.__path__, f"{patterns.__name__}."):
        importlib.import_module(module.name)


def _callees(graph: Graph, node: Node) -> Iterator[tuple[str, Graph]]:
    if inner := modules.graph_of(graph, node):
        yield "module", inner
    for name, value in node.attrs.items() if node.callees else ():
        listed = enumerate(value) if isinstance(value, tuple) else [(None, value)]
        for index, function in listed:
            if isinstance(function, Function) and function.types:
                attribute = name if index is None else f"{name}.{index}"
                yield attribute, graph.inner(node, attribute, function)


def _claim(graph: Graph, layer: Layer) -> bool:
    """Layers may share identities, and the nodes that compute nothing from data."""
    nodes = (graph.nodes[name] for name in layer.nodes if name in graph.nodes)
    own = {n.name for n in nodes if graph.is_data(n.output)} | {layer.anchor}
    own.add(graph.source(layer.output).node)
    covered = set(layer.nodes)
    taken = {name: graph.layers[name] for name in covered if name in graph.layers}
    earlier = {other for name, other in taken.items() if name in own or name == other.anchor}
    for other in earlier:
        its = {name for name in other.nodes if graph.layers.get(name) is other}
        if not its <= covered or own <= its:
            return False
    for name in (name for other in earlier for name in other.nodes):
        if graph.layers.get(name) in earlier:
            del graph.layers[name]
    graph.layers.update(dict.fromkeys(own, layer))
    return True


def _run(graph: Graph, pattern: Pattern) -> None:
    """From the end, so that a whole comes before its parts."""
    ops, found = PATTERNS[pattern][1], set[Layer]()
    for node in reversed(graph.nodes.values()):
        if node.op in ops and graph.layers.get(node.name) not in found:
            for match in pattern(graph, node):
                if (layer := as_layer(graph, node, match)) and _claim(graph, layer):
                    found.add(layer)
                    break


def _search(graph: Graph) -> None:
    for node in graph.nodes.values():
        graph.callees[node.name] = dict(_callees(graph, node))
        for inner in graph.callees[node.name].values():
            _search(inner)
    for pattern in sorted(PATTERNS, key=lambda each: (PATTERNS[each][0], each.__name__)):
        _run(graph, pattern)
    join(graph)


def _in_order(graph: Graph) -> Iterator[Layer]:
    for name in graph.nodes:
        if (layer := graph.layers.get(name)) is None:
            for inner in graph.callees[name].values():
                yield from _in_order(inner)
        elif layer.anchor == name:
            yield layer


def find_layers(function: Function, params: Mapping[str, Any], input_count: int) -> list[Layer]:
    """The named layers of a typed function, in running order. It must still have its identities.

    Only the shapes of `params` count. The first arguments are inputs, and the others captures.
    """
    _import_patterns()
    shapes = {key: np.shape(value) for key, value in params.items()}
    _search(graph := Graph(function, shapes, function.args[:input_count]))
    return named(list(_in_order(graph)))
