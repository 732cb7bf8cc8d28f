"""Quantised operators, bit for bit as TFLite's reference kernels compute them.

Whether a factor is worked out in float32 or in float64 follows each kernel, as it decides ties.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tf2jax._formats.graph_writer import Edge
from tf2jax._ops.quantization import lite_arithmetic as fixed
from tf2jax._sources.tflite.float_ops import max_pool
from tf2jax._sources.tflite.operator import BOUNDS, Lowerings, Operator, refuse_if
from tf2jax._sources.tflite.tensors import FLOAT32, INT32, INT64
from tf2jax._sources.tflite.writer import Writer
from tf2jax.errors import UnsupportedError

INTEGER = Lowerings()


def rescaled(w: Writer, x: Edge, factor: Any, rounding: str = "twice") -> Edge:
    return w.kernel("Rescale", x, factor=np.asarray(factor, np.float64), rounding=rounding)


def require_type(op: Operator, *types: str) -> None:
    """Its first input is of one of these types."""
    refuse_if(op.inputs[0].type_name not in types, f"{op.inputs[0].type_name} inputs")


def centred(op: Operator, index: int = 0) -> Edge:
    refuse_if(op[index].dtype.itemsize > 2, f"{op.inputs[index].type_name} inputs")
    return op.writer.add("Sub", op.writer.cast(op[index], INT32), op.inputs[index].zero_point)


def narrowed(op: Operator, x: Edge, activation: str = "NONE") -> Edge:
    """Clipped to the range of the result, and in its dtype."""
    y = op.outputs[0]
    limits = np.iinfo(y.dtype)
    refuse_if(limits.bits > 16, f"{y.type_name} results")
    ends = (np.array(BOUNDS[activation], FLOAT32) / y.scale).clip(-(2**20), 2**20)
    low, high = (fixed.rounded(ends) + y.zero_point).clip(limits.min, limits.max)
    return op.writer.cast(op.writer.clip(x, int(low), int(high)), y.dtype)


def stored(op: Operator, distances: Edge, activation: str = "NONE") -> Edge:
    return narrowed(op, op.writer.add("AddV2", distances, op.outputs[0].zero_point), activation)


def _ratio(op: Operator) -> float:
    return float(op.inputs[0].scale) / float(op.outputs[0].scale)


def _product(op: Operator, kernel: str, *inputs: Edge, data: int = 0, **attrs: Any) -> Edge:
    """Sums products of the input at `data` and the weights, adds the bias, and rescales."""
    w, x, weights, y = op.writer, op.inputs[data], op.inputs[1], op.outputs[0]
    types = x.type_name, weights.type_name
    known = (("INT8", "INT8"), ("UINT8", "UINT8"), ("INT16", "INT8"))
    refuse_if(types not in known, "{} inputs and {} weights".format(*types))
    refuse_if(y.dtype != x.dtype, f"{x.type_name} inputs and {y.type_name} results")
    refuse_if(not weights.quantization, "weights without a scale")
    scales, zeros, _ = weights.quantization
    is_dense, is_wide = op.name == "FULLY_CONNECTED", x.type_name == "INT16"
    may_shift = len(scales) == 1 and (kernel == "MatMul" or x.type_name == "UINT8")
    refuse_if((zeros.any() and not may_shift) or (is_wide and x.zero_point), "these zero points")
    refuse_if(len(scales) > 1 and op.name == "BATCH_MATMUL", "a scale for each channel")
    bias = op[at] if op.has(at := 3 if data else 2) else None
    refuse_if(is_wide and bias and bias.dtype != INT64, "INT16 inputs and an INT32 bias")
    refuse_if(is_wide and op.option("quantized_bias_type") == 2, "INT16 inputs and INT32 sums")

    dtype, offsets = INT64 if is_wide else INT32, (x.zero_point, int(zeros[0]))
    total = w.kernel(kernel, *inputs, zero_points=offsets, dtype=dtype, **attrs)
    total = w.add("AddV2", total, bias) if bias else total
    is_in_float32 = not is_dense and (x.type_name == "UINT8" or kernel == "MatMul")
    steps = x.scale * scales if is_in_float32 else float(x.scale) * scales.astype(np.float64)
    rounding = "float64" if is_dense else "once" if is_wide else "twice"
    factor = steps.astype(np.float64) / float(y.scale)
    return stored(op, rescaled(w, total, factor.squeeze(), rounding), op.activation)


@INTEGER("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(op: Operator) -> Edge:
    window = {"strides": op.strides, "dilations": op.dilations, "padding": op.padding}
    settings: dict[str, Any] = {"is_depthwise": op.name != "CONV_2D", **window}
    return _product(op, "Convolution", op[0], op[1], **settings)


@INTEGER("TRANSPOSE_CONV")
def transposed_convolution(op: Operator) -> Edge:
    inputs = op[2], op[1], op[0]
    return _product(
        op, "TransposedConvolution", *inputs, data=2, strides=op.strides, padding=op.padding
    )


@INTEGER("FULLY_CONNECTED")
def fully_connected(op: Operator) -> Edge:
    return _product(op, "MatMul", op.as_rows(op[0]), op[1])


@INTEGER("BATCH_MATMUL")
def batch_matmul(op: Operator) -> Edge:
    def operand(index: int, is_transposed: bool) -> Edge:
        *batch, rows, columns = range(len(op.inputs[index].shape))
        order = (*batch, columns, rows)
        return op.writer.add("Transpose", op[index], order) if is_transposed else op[index]

    require_type(op, "INT8")
    inputs = operand(0, op.option("adj_x")), operand(1, not op.option("adj_y"))
    return _product(op, "MatMul", *inputs)


@INTEGER("ADD", "SUB", "SQUARED_DIFFERENCE")
def addition(op: Operator) -> Edge:
    """Both inputs are first brought to one fine scale."""
    w, tensors, is_squared = op.writer, (*op.inputs, *op.outputs), op.name == "SQUARED_DIFFERENCE"
    require_type(op, *(["INT8"] if is_squared else ["INT8", "UINT8", "INT16"]))
    a, b, y = (float(tensor.scale) for tensor in tensors)
    is_wide = op[0].dtype.itemsize == 2
    are_powers = all(abs(math.log2(x) - round(math.log2(x))) < 1e-3 for x in (a, b, y))
    refuse_if(is_wide and are_powers, "INT16 scales that are all powers of two")
    room, common = 2 ** (7 if is_squared else 15 if is_wide else 20), 2 * max(a, b)
    left, right = (
        rescaled(w, w.add("Mul", centred(op, index), room), scale / common)
        for index, scale in enumerate((a, b))
    )
    total, step = w.add("AddV2" if op.name == "ADD" else "Sub", left, right), common / room
    if is_squared:
        total, step = w.add("Mul", total, total), step * step
    return stored(op, rescaled(w, total, step / y), op.activation)


@INTEGER("MUL")
def multiplication(op: Operator) -> Edge:
    (a, b), (y,) = op.inputs, op.outputs
    refuse_if(not a.dtype == b.dtype == y.dtype, "mixed types")
    product = op.writer.add("Mul", centred(op, 0), centred(op, 1))
    return stored(op, rescaled(op.writer, product, a.scale * b.scale / y.scale), op.activation)


@INTEGER("DIV")
def division(op: Operator) -> Edge:
    require_type(op, "INT8", "UINT8")
    (a, b), (y,) = op.inputs, op.outputs
    factor = np.asarray(a.scale / (b.scale * y.scale), np.float64)
    refuse_if(not 2**-20 < factor < 2**22, "so extreme a scale")
    quotient = op.writer.kernel("Divide", centred(op, 0), centred(op, 1), factor=factor)
    return stored(op, quotient, op.activation)


@INTEGER("QUANTIZE")
def quantize(op: Operator) -> Edge:
    w, (y,) = op.writer, op.outputs
    if op[0].dtype != FLOAT32:
        return stored(op, rescaled(w, centred(op), _ratio(op)))
    # Weights that were trained for quantisation have a scale for each channel.
    if (found := y.quantization) is None or y.dtype.itemsize > 2:
        raise UnsupportedError(f"{y.type_name} results")
    zeros, scales = (found.along(x, len(y.shape)) for x in (found.zero_points, found.scales))
    steps, limits = (
        w.add("AddV2", w.kernel("Quantize", op[0], scale=scales), zeros),
        np.iinfo(y.dtype),
    )
    return w.cast(w.clip(steps, limits.min, limits.max), y.dtype)


@INTEGER("DEQUANTIZE")
def dequantize(op: Operator) -> Edge:
    return op.real(0)


@INTEGER("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(op: Operator) -> Edge:
    factor = op.inputs[0].scale / op.outputs[0].scale
    return stored(op, rescaled(op.writer, centred(op), factor), op.name)


@INTEGER("ABS")
def absolute(op: Operator) -> Edge:
    require_type(op, "INT8", "INT16")
    factor = op.inputs[0].scale / op.outputs[0].scale
    return stored(op, rescaled(op.writer, op.writer.add("Abs", centred(op)), factor))


@INTEGER("LEAKY_RELU", "PRELU")
def leaky_relu(op: Operator) -> Edge:
    w, x, scale, y = op.writer, centred(op), op.inputs[0].scale, op.outputs[0]
    if op.name == "PRELU":
        require_type(op, "INT8", "UINT8")
        below, slope = w.add("Mul", x, centred(op, 1)), op.inputs[1].scale
    else:
        below, slope = x, np.float32(op.option("alpha"))
    sides = rescaled(w, below, scale * slope / y.scale), rescaled(w, x, scale / y.scale)
    return stored(op, w.add("SelectV2", w.add("Less", x, 0), *sides))


@INTEGER("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(op: Operator) -> Edge:
    if op.name == "MAX_POOL_2D":
        return narrowed(op, op.writer.cast(max_pool(op), INT32), op.activation)
    y = op.writer.kernel(
        "AveragePool", op[0], window=op.window, strides=op.strides, padding=op.padding
    )
    return narrowed(op, y, op.activation)


@INTEGER("MEAN")
def mean(op: Operator) -> Edge:
    settings: dict[str, Any] = {"keep_dims": bool(op.option("keep_dims"))}
    y = op.writer.kernel("Mean", centred(op), op[1], factor=np.array(_ratio(op)), **settings)
    return stored(op, y)


@INTEGER("SUM")
def total(op: Operator) -> Edge:
    require_type(op, "INT8", "UINT8")
    y = op.writer.add("Sum", centred(op), op[1], keep_dims=bool(op.option("keep_dims")))
    return stored(op, rescaled(op.writer, y, _ratio(op)))


@INTEGER("L2_NORMALIZATION")
def l2_normalization(op: Operator) -> Edge:
    require_type(op, "INT8")
    refuse_if(op.activation != "NONE", "a fused activation")
    return narrowed(op, op.writer.kernel("L2Normalize", centred(op)))


@INTEGER("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def comparison(op: Operator) -> Edge:
    """Of real values with eight bits after the point."""
    require_type(op, "INT8", "UINT8")
    w = op.writer
    sides = (rescaled(w, w.add("Mul", centred(op, i), 256), op.inputs[i].scale) for i in (0, 1))
    return w.add(op.name.title().replace("_", ""), *sides)


@INTEGER("PAD", "SPACE_TO_BATCH_ND")
def pad(op: Operator) -> Edge:
    """What is added is the zero point."""
    w, zero = op.writer, op.outputs[0].zero_point
    x = w.add("Sub", w.cast(op[0], INT32), zero)
    return stored(op, w.add("Pad" if op.name == "PAD" else "SpaceToBatchND", x, *op.edges[1:]))


@INTEGER("RESIZE_BILINEAR")
def resize_bilinear(op: Operator) -> Edge:
    require_type(op, "INT8", "INT16")
    corners, halves = bool(op.option("align_corners")), bool(op.option("half_pixel_centers"))
    y = op.writer.kernel("ResizeBilinear", op[0], op[1], align_corners=corners, half_pixels=halves)
    return narrowed(op, y)
