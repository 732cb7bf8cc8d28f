"""Writing the ops that TF.js's converter fuses as the plain ones, which TensorFlow can run."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._formats import dtypes, op_defs, protos
from tf2jax._formats.graph_writer import Edge, GraphWriter, Names
from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError, UnsupportedError

_PRODUCTS = {
    "_FusedConv2D": "Conv2D",
    "_FusedMatMul": "MatMul",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
    "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh")
FUSED_OPS = ("Prelu", *_PRODUCTS)


def _unfused(writer: GraphWriter, node: Message, inputs: list[Edge]) -> Edge:
    attrs = dict(node.attr)
    if node.op == "Prelu":
        y, steps = inputs.pop(0), ["Prelu"]
    else:
        definition: Message = op_defs.op_def(_PRODUCTS[node.op])
        if "filter_format" in attrs and attrs["filter_format"].s != b"HWIO":
            raise UnsupportedError(f"The filter_format of {node.name!r} is not HWIO.")
        own = {attr.name: attrs[attr.name] for attr in definition.attr if attr.name in attrs}
        y = writer.add(definition, inputs.pop(0), inputs.pop(0), **own)
        steps = [step.decode() for step in node.attr["fused_ops"].list.s]
    for step in steps:
        if step == "BiasAdd":
            layout = {key: attrs[key] for key in attrs.keys() & {"data_format"}}
            y = writer.add(step, y, inputs.pop(0), **layout)
        elif step == "Prelu":
            y = writer.prelu(y, inputs.pop(0))
        elif step == "LeakyRelu":
            y = writer.add(step, y, alpha=attrs.get("leakyrelu_alpha", 0.2))
        elif step in _ACTIVATIONS:
            y = writer.add(step, y)
        elif step != "NoOp":
            raise UnsupportedError(f"The fused op {step!r} in {node.name!r} is not supported.")
    if inputs:
        raise ModelFormatError(f"The node {node.name!r} has more inputs than {steps} take.")
    return y


def unfuse(nodes: Any, results: Any = None) -> None:
    """Changes the nodes of a graph, or those of a function and the map of its results."""
    fused = {node.name: node for node in nodes if node.op in FUSED_OPS}
    if results is not None:
        # A function names each output, and that of an Identity is "output".
        def renamed(text: str) -> str:
            name = text.partition(":")[0]
            return f"{name}:output:0" if name in fused else text

        results.update({key: renamed(text) for key, text in results.items()})
        for node in nodes:
            node.input[:] = list(map(renamed, node.input))
    writer = GraphWriter(nodes, results is not None, Names(node.name for node in nodes))
    for node in fused.values():
        enum = node.attr["T"].type or dtypes.to_enum(np.dtype(np.float32))
        inputs = [Edge(x, dtypes.from_enum(enum)) for x in node.input if not x.startswith("^")]
        writer.scope, writer.after = node.name, [x[1:] for x in node.input if x.startswith("^")]
        y, attr = _unfused(writer, node, inputs), {"T": {"type": enum}}
        node.CopyFrom(protos.NodeDef(name=node.name, op="Identity", input=[y.name], attr=attr))
