"""TensorFlow writes a dilated convolution as a plain one between two reshuffles of the batch."""

from __future__ import annotations

from tf2jax._graph.ir import Node
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass


@node_pass(Stage.REWRITE, "BatchToSpaceND")
def dilated_convolutions(graph: Rewriter, node: Node) -> Replacement:
    # In one dimension, the convolution stands between an added axis and its removal.
    squeeze = graph.producer(node.inputs[0], "Squeeze")
    conv = graph.producer((squeeze or node).inputs[0], "Conv2D", "Conv3D", "DepthwiseConv2dNative")
    expand = conv and graph.producer(conv.inputs[0], "ExpandDims")
    if conv is None or bool(squeeze) != bool(expand):
        return None
    split = graph.producer((expand or conv).inputs[0], "SpaceToBatchND")
    if split is None or not graph.is_dense(split.inputs[0], conv.inputs[1]):
        return None
    rates, pads, same_rates, crops = map(graph.value, (*split.inputs[1:], *node.inputs[1:]))
    if rates is None or pads is None or same_rates is None or crops is None:
        return None
    rank, attrs = len(graph.shape(conv.output)), conv.attrs
    is_plain = attrs["padding"] == b"VALID" and {*attrs["strides"], *attrs["dilations"]} == {1}
    # A crop takes away outputs, and so does less padding.
    dilations, widths = rates.tolist(), (pads - crops).tolist()
    if (
        not (is_plain and attrs["data_format"].endswith(b"C") and (pads >= crops).all())
        or dilations != same_rates.tolist()
        or len(dilations) != rank - 2 - bool(expand)
        or 0 in graph.shape(conv.output)
    ):
        return None
    x = split.inputs[0]
    if expand and squeeze:
        added, removed = graph.value(expand.inputs[1]), squeeze.attrs["squeeze_dims"]
        axis = -1 if added is None else added.item() % rank
        if not 0 < axis < rank - 1 or [n % rank for n in removed] != [axis]:
            return None
        dilations.insert(axis - 1, 1)
        widths.insert(axis - 1, [0, 0])
        x = graph.add_like(expand, x, expand.inputs[1])
    flat = (0, 0, *(width for pair in widths for width in pair), 0, 0)
    y = graph.add_like(
        conv,
        x,
        conv.inputs[1],
        dilations=(1, *dilations, 1),
        padding=b"EXPLICIT",
        explicit_paddings=flat,
    )
    return graph.add_like(squeeze, y) if squeeze else y
