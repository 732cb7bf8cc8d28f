"""Convolutions of any rank: plain, grouped, depthwise, separable, dilated and transposed."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tf2jax._graph.ir import Node
from tf2jax._ops.nn.convolution import grouped_shape
from tf2jax._passes.layers.arithmetic import applied
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern
from tf2jax._passes.layers.patterns.dense import fused_steps
from tf2jax._passes.layers.records import Dims, Weight
from tf2jax._passes.layers.scopes import home
from tf2jax._passes.layers.windows import Window


def _dilated(graph: Graph, window: Window) -> Window | None:
    """TensorFlow writes a dilation as two reshuffles of the batch."""
    split = graph.producer(window.x, "SpaceToBatchND")
    join = graph.reader(window.y, "BatchToSpaceND")
    is_plain = window.padding == "VALID" and {*window.strides, *window.dilation} == {1}
    if not (split and join and is_plain) or window.channels_first:
        return None
    rates, pads, same_rates, crops = map(graph.ints, (*split.inputs[1:], *join.inputs[1:]))
    if not (rates and pads and crops and rates == same_rates and len(rates) == len(window.size)):
        return None
    # A crop takes away outputs, and so does less padding.
    widths = [pad - crop for pad, crop in zip(pads, crops, strict=True)]
    if not all(isinstance(width, int) and width >= 0 for width in widths):
        return None
    padding: Any = tuple(zip(widths[::2], widths[1::2], strict=True))
    spans = [rate * (size - 1) for rate, size in zip(rates, window.size, strict=True)]
    if any(spans) and padding == tuple((span // 2, span - span // 2) for span in spans):
        padding = "SAME"
    x, y = split.inputs[0], join.output
    return dataclasses.replace(window, x=x, y=y, dilation=tuple(rates), padding=padding)


def _matches(
    graph: Graph, window: Window, kernel: Weight, bias: Weight | None = None, **settings: Any
) -> Matches:
    """With as much as fits of what stands around the op, in any order."""
    config = {"transposed": False, "activation": None} | settings
    channels = 1 if window.channels_first else -1
    depth, features = graph.shape(window.x)[channels], graph.shape(window.y)[channels]
    groups = (features if config["transposed"] else depth) // kernel.shape[-2]
    found = [(window, bias)]
    while True:
        window, bias = found[-1]
        y, added = applied(graph, "Add", window.y, [channels % len(graph.shape(window.y))])
        if added and not bias:
            found.append((dataclasses.replace(window, y=y), added))
        elif wider := window.without_added_axis(graph) or _dilated(graph, window):
            found.append((wider, bias))
        else:
            break
    for window, bias in reversed(found) if groups == 1 or not config["transposed"] else ():
        weights = {"kernel": kernel.reshaped(*window.size, *kernel.shape[-2:]), "bias": bias}
        sizes = {"in_features": depth, "out_features": features, "kernel_size": window.size}
        sizes |= {**window.config(), "dilation": window.dilation, "groups": groups}
        yield Match("conv", window.x, window.y, weights, sizes | config)


@pattern(
    *("Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative"),
    *("_FusedConv2D", "_FusedDepthwiseConv2dNative"),
)
def convolution(graph: Graph, node: Node) -> Matches:
    x, kernel = node.inputs[0], graph.weight(node.inputs[1])
    steps = fused_steps(graph, node) if node.op.startswith("_Fused") else (None, {})
    is_usual = node.attrs.get("filter_format", b"HWIO") == b"HWIO"
    if kernel and steps and is_usual and len(kernel.shape) == len(graph.shape(x)):
        kernel = kernel.reshaped(*grouped_shape(kernel.shape)) if "Depthwise" in node.op else kernel
        window = Window.of(graph, node, x, kernel.shape[:-2])
        yield from _matches(graph, window, kernel, steps[0], **steps[1])


@pattern("Conv2D", "stablehlo.convolution", stage=Stage.COMPOSITE)
def separable_convolution(graph: Graph, node: Node) -> Matches:
    """A depthwise convolution and a pointwise one, if their weights are stored as one layer's."""
    second = graph.layers.get(node.name)
    second = second if second and second.kind == "conv" else None
    first = second and graph.layer(graph.source(second.inputs["x"]), "conv")
    if not (first and second and home(first) and home(first) == home(second)):
        return
    a, b = first.config, second.config
    is_depthwise = (
        a["groups"] == a["in_features"]
        and list(first.weights) == ["kernel"]
        and not a["transposed"]
    )
    is_pointwise = {*b["kernel_size"], *b["strides"], b["groups"]} == {1} and b["padding"] in (
        "SAME",
        "VALID",
    )
    if (
        is_depthwise
        and is_pointwise
        and a["channels_first"] == b["channels_first"]
        and not b["transposed"]
    ):
        ends = graph.source(first.inputs["x"]), graph.source(second.output)
        window = Window(
            *ends, a["kernel_size"], a["strides"], a["dilation"], a["padding"], a["channels_first"]
        )
        pointwise = second.weights["kernel"]
        for match in _matches(
            graph, window, first.weights["kernel"], second.weights.get("bias"), separable=True
        ):
            ones = [1] * len(match.config["kernel_size"])
            weights = {
                **match.weights,
                "pointwise_kernel": pointwise.reshaped(*ones, *pointwise.shape[-2:]),
            }
            yield dataclasses.replace(match, weights=weights)


def _transposed_padding(window: Window, inner: Dims, outer: Dims) -> tuple[Any, ...]:
    """As `lax.conv_transpose` takes it, from that of the convolution whose gradient this is."""
    pairs = []
    for i, (small, large) in enumerate(zip(inner, outer, strict=True)):
        span = window.dilation[i] * (window.size[i] - 1)
        excess = (small - 1) * window.strides[i] + span + 1 - large
        low = {"SAME": max(excess, 0) // 2, "VALID": 0}.get(window.padding)
        low = window.padding[i][0] if low is None else low
        pairs.append((span - low, span - excess + low))
    return tuple(pairs)


@pattern("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(graph: Graph, node: Node) -> Matches:
    if kernel := graph.weight(node.inputs[1]):
        window = Window.of(graph, node, node.inputs[2], kernel.shape[:-2])
        spatial = slice(2, None) if window.channels_first else slice(1, -1)
        sizes = [graph.shape(tensor)[spatial] for tensor in (window.x, window.y)]
        window = dataclasses.replace(window, padding=_transposed_padding(window, *sizes))
        yield from _matches(graph, window, kernel, transposed=True)


@pattern("stablehlo.convolution")
def module_convolution(graph: Graph, node: Node) -> Matches:
    attrs, numbers = node.attrs, node.attrs["dimension_numbers"]
    kernel, rank = graph.weight(node.inputs[1]), len(graph.shape(node.output))

    def order(side: str, *others: str) -> list[int]:
        axes = (numbers.get(f"{side}_{name}_dimension", 0) for name in others)
        return [*numbers[f"{side}_spatial_dimensions"], *axes]

    layouts = [[*range(1, rank - 1), 0, rank - 1], [*range(2, rank), 0, 1]]
    layout = order("input", "batch", "feature")
    is_usual = layout in layouts and layout == order("output", "batch", "feature")
    is_plain = attrs["batch_group_count"] == 1 and not any(attrs.get("window_reversal", ()))
    if not (kernel and is_usual and is_plain and rank > 2):
        return
    kernel = kernel.transposed(order("kernel", "input_feature", "output_feature"))
    strides, spread, rates = (
        tuple(attrs.get(name) or [1] * (rank - 2))
        for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding = tuple(map(tuple, np.asarray(attrs.get("padding", [[0, 0]] * (rank - 2))).tolist()))
    if is_transposed := {*spread} != {1}:
        if {*strides} != {1} or attrs["feature_group_count"] != 1:
            return
        kernel = kernel.then("flip", tuple(range(rank - 2)))
        kernel, strides = kernel.transposed([*range(rank - 2), rank - 1, rank - 2]), spread
    x, size = node.inputs[0], kernel.shape[:-2]
    window = Window(x, node.output, size, strides, rates, padding, layout == layouts[1])
    yield from _matches(graph, window, kernel, transposed=is_transposed)
