"""The custom operators that the converter writes: Flex ops, and the end of an SSD detector."""

from __future__ import annotations

import numpy as np
from flatbuffers import flexbuffers

from tf2jax._formats import op_defs, protos
from tf2jax._formats.graph_writer import Edge
from tf2jax._sources.tflite.operator import Operator, refuse_if
from tf2jax._sources.tflite.tensors import FLOAT32


def flex(op: Operator) -> list[Edge]:
    """An op of TensorFlow, whose node is in the options."""
    stored = flexbuffers.GetRoot(bytes(op.record.custom_options)).AsVector[1].AsStringBytes
    node = protos.parse(protos.NodeDef, bytes(stored), "A Flex op's node")
    if (definition := op_defs.op_def(node.op)) is None:
        raise KeyError(node.op)
    refuse_if(any(attr.type.endswith(("func", "func)")) for attr in definition.attr), "a function")
    refuse_if(definition.is_stateful and node.op != "Assert", "state of its own")
    edges, inputs = op.edges, list[Edge | list[Edge]]()
    for arg in definition.input_arg:
        if arg.number_attr or arg.type_list_attr:
            sizing = node.attr[arg.number_attr or arg.type_list_attr]
            inputs.append([edges.pop(0) for _ in range(sizing.i or len(sizing.list.type))])
        else:
            inputs.append(edges.pop(0))
    attrs = {attr.name: node.attr[attr.name] for attr in definition.attr if attr.name in node.attr}
    if unknown := [key for key in node.attr if key not in attrs and not key.startswith("_")]:
        refuse_if(True, f"the attribute {min(unknown)!r}")
    add = op.graph.in_order if definition.is_stateful else op.writer.add_all
    return add(definition, *inputs, **attrs)


def detection(op: Operator) -> list[Edge]:
    """Boxes, classes, scores and their count. Rows past the count are zeros."""
    w, stored = op.writer, flexbuffers.GetRoot(bytes(op.record.custom_options)).AsMap

    def number(key: str) -> float:
        return stored[key].AsFloat

    is_regular = any(key.AsKey == "use_regular_nms" for key in stored.Keys)
    refuse_if(is_regular and stored["use_regular_nms"].AsBool, "use_regular_nms=true")
    refuse_if(number("max_classes_per_detection") != 1, "several classes for each detection")
    most, classes = int(number("max_detections")), int(number("num_classes"))

    def columns(x: Edge, start: int, count: int) -> Edge:
        return w.add("Slice", x, (0, start), (-1, count))

    # The codes and the anchors are y, x, height and width.
    codes, scores = (w.add("Squeeze", op.real(i), squeeze_dims=[0]) for i in (0, 1))
    scales = np.array([number(f"{axis}_scale") for axis in "yxhw"], FLOAT32)
    codes, anchors = w.add("RealDiv", columns(codes, 0, 4), scales), op.real(2)
    sizes = columns(anchors, 2, 2)
    centres = w.add("AddV2", w.add("Mul", columns(codes, 0, 2), sizes), columns(anchors, 0, 2))
    halves = w.add("Mul", w.add("Mul", w.add("Exp", columns(codes, 2, 2)), sizes), 0.5)
    boxes = w.add("ConcatV2", [w.add(side, centres, halves) for side in ("Sub", "AddV2")], 1)

    # A first column may be the background's.
    scores = columns(scores, op.inputs[1].shape[2] - classes, classes)
    best, labels = w.add("Max", scores, 1), w.add("ArgMax", scores, 1, output_type=np.int32)
    # TFLite keeps a score that equals the threshold. XLA takes subnormal numbers for zero.
    threshold = np.float32(number("nms_score_threshold"))
    least = (
        np.nextafter(threshold, np.float32(-np.inf)) if threshold else -np.finfo(np.float32).tiny
    )
    limits = most, number("nms_iou_threshold"), least
    chosen, count = w.add_all(
        "NonMaxSuppressionV4", boxes, best, *limits, pad_to_max_output_size=True
    )
    is_kept = w.add("Less", w.add("Range", 0, most, 1), count)

    def kept(x: Edge) -> Edge:
        rows = w.add("GatherV2", w.cast(x, FLOAT32), chosen, 0)
        return w.add("ExpandDims", w.add("Select", is_kept, rows, w.add("ZerosLike", rows)), 0)

    return [*map(kept, (boxes, labels, best)), w.add("Reshape", w.cast(count, FLOAT32), (1,))]
