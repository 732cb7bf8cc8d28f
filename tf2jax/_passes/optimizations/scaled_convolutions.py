"""Moving a factor for each channel, as of batch norm, from a convolution's output to its kernel.

A gradient then keeps one large tensor for each layer, where it kept two.
"""

from __future__ import annotations

import math

import numpy as np

from tf2jax._eval import mixed_precision
from tf2jax._graph.ir import Node, Tensor
from tf2jax._ops.nn.common import is_fixed
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
# The kernel is scaled anew in each call, so the output must be this many times as large.
_MANY_OUTPUTS = 2
# On fewer elements there is nothing to gain.
_FEW_ELEMENTS = 1 << 14


def _is_per_channel(graph: Rewriter, tensor: Tensor, x: Tensor) -> bool:
    shape, like = graph.shape(tensor), graph.shape(x)
    return 0 < len(shape) <= len(like) and shape == (*[1] * (len(shape) - 1), like[-1])


def _convolution(graph: Rewriter, x: Tensor) -> tuple[Node, Tensor | None] | None:
    """The one that makes `x` for no other reader, and its bias."""
    bias = None
    if (add := graph.producer(x, "AddV2", "BiasAdd")) and graph.is_read_once(x):
        x, bias = add.inputs
        if add.attrs.get("data_format") == b"NCHW" or not _is_per_channel(graph, bias, x):
            return None
    conv = graph.producer(x, *_CONVOLUTIONS)
    if conv is None or conv.dtypes != (np.float32,) or not graph.is_read_once(x):
        return None
    outputs, weights = (math.prod(graph.shape(tensor)) for tensor in (x, conv.inputs[1]))
    is_plain = conv.attrs["data_format"].endswith(b"C") and conv.name not in graph.function.effects
    gains = is_fixed(outputs, weights) and outputs >= max(_MANY_OUTPUTS * weights, _FEW_ELEMENTS)
    return (conv, bias) if is_plain and gains and graph.is_dense(*conv.inputs) else None


def _scaled(graph: Rewriter, conv: Node, factor: Tensor) -> Tensor:
    x, kernel = conv.inputs
    kept = graph.shape(kernel)[-2 if conv.op.startswith("Depthwise") else -1 :]
    factor = graph.add("Reshape", factor, graph.constant(np.array(kept, np.int32)))
    return graph.add_like(conv, x, graph.add("Mul", kernel, factor))


def _of_product(graph: Rewriter, x: Tensor, factor: Tensor) -> Tensor | None:
    if not (found := _convolution(graph, x)) or not _is_per_channel(graph, factor, x):
        return None
    y, bias = _scaled(graph, found[0], factor), found[1]
    return y if bias is None else graph.add("AddV2", y, graph.add("Mul", bias, factor))


def _of_batch_norm(graph: Rewriter, node: Node) -> Replacement:
    x, scale, offset, mean, variance = node.inputs
    statistics = graph.function.outputs_of(node)[1:]
    is_plain = node.attrs["data_format"].endswith(b"C") and not node.attrs["is_training"]
    if not is_plain or any(map(graph.is_read, statistics)) or not (found := _convolution(graph, x)):
        return None
    mean, variance = (graph.add("StopGradient", tensor) for tensor in (mean, variance))
    epsilon = graph.constant(np.array(node.attrs["epsilon"], np.float32))
    factor = graph.add("Mul", graph.add("Rsqrt", graph.add("AddV2", variance, epsilon)), scale)
    conv, bias = found
    excess = mean if bias is None else graph.add("Sub", mean, bias)
    shift = graph.add("Sub", offset, graph.add("Mul", excess, factor))
    return graph.add("AddV2", _scaled(graph, conv, factor), shift)


@node_pass(Stage.REWRITE, "Mul", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def scaled_convolutions(graph: Rewriter, node: Node) -> Replacement:
    if mixed_precision.is_on() or not graph.is_dense(*node.inputs):
        return None
    if node.op != "Mul":
        return _of_batch_norm(graph, node)
    return _of_product(graph, *node.inputs) or _of_product(graph, *node.inputs[::-1])
