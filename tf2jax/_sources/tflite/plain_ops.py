"""The operators that are one op of TensorFlow, or nearly."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._formats.graph_writer import Edge
from tf2jax._formats.tflite import enum_name
from tf2jax._sources.tflite.operator import Lowerings, Operator, refuse_if
from tf2jax._sources.tflite.tensors import INT32

PLAIN = Lowerings()

# These only move or choose elements, so a quantised tensor goes through them as it is.
_MOVING = """
    BATCH_TO_SPACE_ND=BatchToSpaceND BROADCAST_TO DENSIFY=Identity DEPTH_TO_SPACE EXPAND_DIMS FILL
    DYNAMIC_UPDATE_SLICE=XlaDynamicUpdateSlice GATHER_ND MAXIMUM MINIMUM MIRROR_PAD PACK PADV2=PadV2
    RANK REDUCE_MAX=Max REDUCE_MIN=Min RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SHAPE
    SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2=TopKV2 TRANSPOSE UNPACK
    ARG_MAX ARG_MIN MATRIX_SET_DIAG ONE_HOT SPARSE_TO_DENSE
"""
_COMPUTING = """
    ABS ADD_N ATAN2 BITCAST BITWISE_XOR BROADCAST_ARGS BUCKETIZE CAST CEIL COMPLEX_ABS COS CUMSUM
    EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL IMAG LEAKY_RELU LESS LESS_EQUAL LOG
    LOCAL_RESPONSE_NORMALIZATION=LRN LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC=Sigmoid LOG_SOFTMAX
    MATRIX_DIAG MEAN NEG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 NOT_EQUAL
    PAD POW RANGE REAL REDUCE_ALL=All REDUCE_ANY=Any REDUCE_PROD=Prod RESIZE_BILINEAR
    REVERSE_SEQUENCE RFFT2D=RFFT2D RIGHT_SHIFT ROUND RSQRT SCATTER_ND SEGMENT_SUM SIGN SIN
    SPACE_TO_BATCH_ND=SpaceToBatchND SQRT SQUARE SQUARED_DIFFERENCE SUM TANH UNIQUE
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM WHERE
    ELU ZEROS_LIKE
"""
_OPS = {
    name: op or name.title().replace("_", "")
    for name, _, op in (entry.partition("=") for entry in (_MOVING + _COMPUTING).split())
}
MOVING = {*(entry.partition("=")[0] for entry in _MOVING.split()), "RESHAPE", "GATHER"}

# For each op, its attributes that are options: under the same name, or under the one after "=".
_OPTIONS = {
    **dict.fromkeys(("All", "Any", "Max", "Mean", "Min", "Prod", "Sum"), "keep_dims"),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), "block_size"),
    **dict.fromkeys(("OneHot", "Pack"), "axis"),
    **dict.fromkeys(
        ("ResizeBilinear", "ResizeNearestNeighbor"), "align_corners half_pixel_centers"
    ),
    "Bucketize": "boundaries",
    "Cumsum": "exclusive reverse",
    "LRN": "depth_radius=radius bias alpha beta",
    "LeakyRelu": "alpha",
    "ReverseSequence": "seq_dim batch_dim",
    "SparseToDense": "validate_indices",
    "StridedSlice": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "Unpack": "axis",
}
# The attributes that are the dtype of the last result, and those that count the results.
_RESULT_TYPES = {"ArgMax": "output_type", "ArgMin": "output_type", "Bitcast": "type"}
_RESULT_TYPES |= {"Cast": "DstT", "Shape": "out_type", "Unique": "out_idx", "TopKV2": "index_type"}
_RESULT_TYPES |= dict.fromkeys(("ComplexAbs", "Imag", "Real"), "Tout")
_COUNTS = {"Split": "num_split", "SplitV": "num_split", "Unpack": "num"}
_SCALAR_INPUTS = {"ArgMax": 1, "ArgMin": 1, "Cumsum": 1, "ExpandDims": 1, "OneHot": 1, "PadV2": 2}
_SCALAR_INPUTS |= {"Split": 0, "SplitV": 2, "TopKV2": 1}


@PLAIN(*_OPS)
def same_op(op: Operator) -> list[Edge]:
    name, inputs = _OPS[op.name], op.edges
    pairs = (entry.partition("=") for entry in _OPTIONS.get(name, "").split())
    attrs: dict[str, Any] = {key: op.option(option or key) for key, _, option in pairs}
    if name in _RESULT_TYPES:
        attrs[_RESULT_TYPES[name]] = op.outputs[-1].dtype
    if name in _COUNTS:
        attrs[_COUNTS[name]] = len(op.outputs)
    if (index := _SCALAR_INPUTS.get(name)) is not None and op.inputs[index].shape:
        inputs[index] = op.writer.scalar(inputs[index])
    if name == "MirrorPad":
        attrs["mode"] = enum_name("MirrorPadMode", op.option("mode"))
    elif name == "Squeeze":
        attrs["squeeze_dims"] = getattr(op.record.builtin_options, "squeeze_dims", ())
    elif name.startswith("NonMax"):
        attrs["pad_to_max_output_size"] = True
    elif name == "StridedSlice":
        refuse_if(op.option("offset"), "offset=true")
    elif name in ("Cast", "Bitcast"):
        refuse_if(any(x.stored_quantization for x in (*op.inputs, *op.outputs)), "a scale")
    return op.writer.add_all(name, *([inputs] if name in ("Pack", "AddN") else inputs), **attrs)


@PLAIN("RESHAPE")
def reshape(op: Operator) -> Edge:
    if op.has(1) and len(op.inputs[1].shape) == 1 and op.inputs[1].dtype == INT32:
        return op.writer.add("Reshape", op[0], op[1])
    shape = np.asarray(getattr(op.record.builtin_options, "new_shape", ()), np.int32)
    # Old converters wrote the shape of a scalar as [0].
    return op.writer.add("Reshape", op[0], () if shape.tolist() == [0] else shape)


@PLAIN("GATHER")
def gather(op: Operator) -> Edge:
    axis, batch_dims = op.option("axis"), op.option("batch_dims")
    return op.writer.add("GatherV2", op[0], op[1], axis, batch_dims=batch_dims)


@PLAIN("CONCATENATION")
def concatenation(op: Operator) -> Edge:
    refuse_if(op.activation != "NONE", "a fused activation")
    parts = op.edges
    return op.writer.add("ConcatV2", parts, op.option("axis")) if len(parts) > 1 else parts[0]
