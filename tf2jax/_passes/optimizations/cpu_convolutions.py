"""Convolutions, and their gradients, for which a CPU has a faster way than XLA's own."""

from __future__ import annotations

import numpy as np

from tf2jax._eval import mixed_precision
from tf2jax._eval.bilinear import INPUT, OUTPUT, WEIGHTS
from tf2jax._graph.ir import Node
from tf2jax._graph.types import Kind
from tf2jax._ops.nn.common import is_fixed
from tf2jax._ops.nn.convolution import geometry, grouped_shape
from tf2jax._ops.nn.cpu_convolution import CPU_CONVOLUTION, Convolution
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_PARTS = {
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), OUTPUT),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), INPUT),
    **dict.fromkeys(("Conv2DBackpropFilter", "Conv3DBackpropFilterV2"), WEIGHTS),
    "DepthwiseConv2dNativeBackpropInput": INPUT,
    "DepthwiseConv2dNativeBackpropFilter": WEIGHTS,
}


@node_pass(Stage.LOWER, *_PARTS)
def cpu_convolutions(graph: Rewriter, node: Node) -> Replacement:
    # Only float32 has been measured to gain.
    if node.dtypes != (np.float32,) or mixed_precision.is_on():
        return None
    part, attrs = _PARTS[node.op], node.attrs
    # The part that is wanted has its sizes in its place among the inputs.
    parts = [*node.inputs, node.output][:3]
    parts[part] = node.output
    operands = [tensor for tensor in parts if tensor != node.output]
    has_padded_batch = part == OUTPUT and graph.type(parts[INPUT]).kind is Kind.PADDED
    shape, stored = graph.shape(parts[INPUT]), graph.shape(parts[WEIGHTS])
    if not (graph.is_dense(*operands[has_padded_batch:]) and is_fixed(*shape[1:], *stored)):
        return None
    if part != OUTPUT and not graph.is_dense(node.output):
        return None
    kernel = grouped_shape(stored) if node.op.startswith("Depthwise") else stored
    padding, layout = attrs["padding"].decode(), attrs["data_format"].decode()
    explicit = attrs.get("explicit_paddings", ())
    found = geometry(shape, kernel, attrs["strides"], padding, explicit, layout, attrs["dilations"])
    if found.axes[0] != 1:
        return None
    pads = tuple((int(before), int(after)) for before, after in found.pads)
    conv = Convolution(shape[1:-1], shape[-1], kernel, found.strides, pads, found.rates)
    if conv.is_empty:
        return None
    return graph.add(CPU_CONVOLUTION, *operands, conv=conv, part=part, stored_shape=stored)
