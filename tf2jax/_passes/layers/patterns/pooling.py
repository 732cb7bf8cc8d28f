"""Pooling over windows, and over all of space."""

from __future__ import annotations

import math

import numpy as np

from tf2jax._graph.ir import Node
from tf2jax._passes.layers.arithmetic import is_close, unscaled
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern
from tf2jax._passes.layers.windows import Window


def _matches(graph: Graph, window: Window, reduction: str) -> Matches:
    for each in filter(None, (window.without_added_axis(graph), window)):
        config = {"reduction": reduction, "window": each.size, **each.config()}
        yield Match("pool", each.x, each.y, config=config)


@pattern("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
def pool(graph: Graph, node: Node) -> Matches:
    given = [graph.ints(x) for x in node.inputs[1:]] or [node.attrs["ksize"], node.attrs["strides"]]
    size, strides = given
    if size and strides:
        window = Window.of(graph, node, node.inputs[0], tuple(size), strides)
        # The op can also pool over the channels.
        if math.prod([*size, *strides]) == math.prod(window.size + window.strides):
            yield from _matches(graph, window, "max" if "Max" in node.op else "mean")


@pattern("WindowMax")
def module_pool(graph: Graph, node: Node) -> Matches:
    attrs, size = node.attrs, tuple(node.attrs["window_dimensions"])
    strides = tuple(attrs.get("window_strides") or [1] * len(size))
    padding = tuple(map(tuple, np.asarray(attrs.get("padding", [[0, 0]] * len(size))).tolist()))
    rates = {1, *attrs.get("base_dilations", ()), *attrs.get("window_dilations", ())}
    is_spatial = all((size[i], strides[i], padding[i]) == (1, 1, (0, 0)) for i in (0, -1))
    if is_spatial and rates == {1} and len(size) > 2:
        parts = size[1:-1], strides[1:-1], (1,) * (len(size) - 2), padding[1:-1]
        yield from _matches(graph, Window(node.inputs[0], node.output, *parts, False), "max")


@pattern("Mean", "Max", "Sum", stage=Stage.REST)
def global_pool(graph: Graph, node: Node) -> Matches:
    x, y, axes = node.inputs[0], node.output, node.attrs["axes"]
    shape = graph.shape(x)
    keepdims = len(graph.shape(y)) == len(shape)
    if node.op == "Sum":
        if not (division := graph.reader(y, "Div", "Mul")) or not graph.is_float(y):
            return
        y, count = division.output, math.prod(shape[axis] for axis in axes)
        scale = (unscaled(graph, y) or (x, 0))[1]
        if not (isinstance(count, int) and is_close(graph, y, scale * count, 1)):
            return
    # With one spatial axis that is the last and is kept, it is more likely a part of a formula.
    is_first = axes == tuple(range(2, len(shape))) and (len(axes) > 1 or not keepdims)
    is_spatial = axes and (is_first or axes == tuple(range(1, len(shape) - 1)))
    if is_spatial and graph.is_float(x) and graph.is_data(x):
        config = {"reduction": "max" if node.op == "Max" else "mean", "window": None}
        yield Match("pool", x, y, config=config | {"axes": axes, "keepdims": keepdims})
