"""Taking a fused convolution apart, so that other passes see the convolution in it."""

from __future__ import annotations

import numpy as np

from tf2jax._graph.ir import Node
from tf2jax._ops.nn.fused import FUSED_STEPS
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_PLAIN = {"_FusedConv2D": "Conv2D", "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative"}
_GEOMETRY = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
_STEPS = ("fused_ops", "epsilon", "leakyrelu_alpha", "data_format")


@node_pass(Stage.REWRITE, *_PLAIN)
def fused_convolutions(graph: Rewriter, node: Node) -> Replacement:
    attrs, (x, kernel, *args) = node.attrs, node.inputs
    is_usual = attrs.get("filter_format", b"HWIO") == b"HWIO" and node.dtypes == (np.float32,)
    if not (is_usual and graph.is_dense(*node.inputs)):
        return None
    y = graph.add(_PLAIN[node.op], x, kernel, **{k: attrs[k] for k in _GEOMETRY if k in attrs})
    return graph.add(FUSED_STEPS, y, *args, **{name: attrs[name] for name in _STEPS})
