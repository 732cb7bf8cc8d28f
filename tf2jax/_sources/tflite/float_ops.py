"""The layers of float models, and of dynamic-range ones, whose weights alone are stored in int8."""

from __future__ import annotations

import math

import numpy as np

from tf2jax._formats.graph_writer import Edge
from tf2jax._sources.tflite.operator import BOUNDS, Lowerings, Operator, refuse_if
from tf2jax._sources.tflite.tensors import FLOAT32, LiteTensor
from tf2jax._sources.tflite.writer import Writer

FLOAT = Lowerings()
# These take float inputs with quantised weights.
DYNAMIC_RANGE = (
    *("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"),
    *("TRANSPOSE_CONV", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
)


def _clipped(w: Writer, x: Edge, activation: str) -> Edge:
    if activation in ("RELU", "RELU6"):
        return w.add(activation.title(), x)
    return x if activation == "NONE" else w.clip(x, *BOUNDS[activation])


def _implied_activation(y: LiteTensor) -> str:
    """Converters drop a ReLU whose work the range of a quantised tensor does."""
    if not y.stored_quantization or y.zero_point != (limits := np.iinfo(y.stored_dtype)).min:
        return "NONE"
    return "RELU6" if abs(y.scale * (limits.max - limits.min) - 6) < 0.05 else "RELU"


def _finished(op: Operator, y: Edge, bias: int | None = None) -> Edge:
    if bias is not None and op.has(bias):
        y = op.writer.add("BiasAdd", y, op[bias])
    activation = _implied_activation(op.outputs[0]) if op.activation == "NONE" else op.activation
    return _clipped(op.writer, y, activation)


def rounded_rows(op: Operator, w: Writer, x: Edge) -> Edge:
    is_symmetric = not op.option("asymmetric_quantize_inputs")
    return w.kernel("RoundToBytes", x, dtype=FLOAT32, is_symmetric=is_symmetric, by_row=True)


def _image(op: Operator, index: int, is_symmetric: bool = False) -> Edge:
    """The input of a convolution. With int8 weights, TFLite rounds it to int8 too."""
    if not op.inputs[1].quantization:
        return op[index]
    settings = {"is_symmetric": is_symmetric, "by_row": False}
    return op.writer.kernel("RoundToBytes", op[index], dtype=FLOAT32, **settings)


def _window(op: Operator) -> dict[str, object]:
    return {"strides": (1, *op.strides, 1), "padding": op.padding}


def _filters_last(op: Operator) -> Edge:
    """XLA folds the transpose of a matrix into a product, and makes a copy for any other."""
    w, kernel = op.writer, op.inputs[1]
    if len(kernel.shape) != 4 or -1 in kernel.record.shape_signature:
        return w.add("Transpose", op.real(1), (1, 2, 3, 0))
    filters, *rest = kernel.shape
    matrix = w.add("Transpose", w.add("Reshape", op.real(1), (filters, math.prod(rest))), (1, 0))
    return w.add("Reshape", matrix, (*rest, filters))


@FLOAT("CONV_2D")
def convolution(op: Operator) -> Edge:
    w, (x, kernel, *_) = op.writer, op.inputs
    has_one_scale = not kernel.quantization or len(set(kernel.quantization.scales)) == 1
    image = _image(op, 0, has_one_scale and x.shape[-1:] == kernel.shape[-1:])
    y = w.add("Conv2D", image, _filters_last(op), dilations=(1, *op.dilations, 1), **_window(op))
    return _finished(op, y, 2)


@FLOAT("DEPTHWISE_CONV_2D")
def depthwise_convolution(op: Operator) -> Edge:
    w, (_, height, width, features) = op.writer, op.inputs[1].shape
    is_known = len(shape := op.inputs[0].shape) == 4
    channels = shape[3] if is_known else features // op.option("depth_multiplier")
    kernel = w.add("Reshape", op.real(1), (height, width, channels, -1))
    settings = {"dilations": (1, *op.dilations, 1), **_window(op)}
    return _finished(op, w.add("DepthwiseConv2dNative", _image(op, 0), kernel, **settings), 2)


@FLOAT("TRANSPOSE_CONV")
def transposed_convolution(op: Operator) -> Edge:
    kernel = op.writer.add("Transpose", op.real(1), (1, 2, 0, 3))
    y = op.writer.add("Conv2DBackpropInput", op[0], kernel, _image(op, 2), **_window(op))
    return _finished(op, y, 3)


@FLOAT("CONV_3D", "CONV_3D_TRANSPOSE")
def convolution_3d(op: Operator) -> Edge:
    name, count = ("Conv3D", 2) if op.name == "CONV_3D" else ("Conv3DBackpropInputV2", 3)
    inputs = (op[index] for index in range(count))
    y = op.writer.add(name, *inputs, dilations=(1, *op.dilations, 1), **_window(op))
    return _finished(op, y, count)


@FLOAT("FULLY_CONNECTED")
def fully_connected(op: Operator) -> Edge:
    w, x = op.writer, op.as_rows(op[0])
    x = rounded_rows(op, w, x) if op.inputs[1].quantization else x
    if op.option("keep_num_dims") and len(op.inputs[0].shape) != 2:
        y = w.add("Einsum", [x, op.real(1)], equation="...i,oi->...o")
    else:
        y = w.add("MatMul", x, op.real(1), transpose_b=True)
    # A bias can be of any rank, and a result can be a vector.
    if op.has(2) and 1 in (len(op.inputs[2].shape) - 1, len(op.outputs[0].shape)):
        return _finished(op, w.add("AddV2", y, w.add("Reshape", op[2], (-1,))))
    return _finished(op, y, 2)


@FLOAT("BATCH_MATMUL")
def batch_matmul(op: Operator) -> Edge:
    x, settings = op[0], {key: op.option(key) for key in ("adj_x", "adj_y")}
    if op.inputs[1].quantization:
        refuse_if(settings["adj_x"], "int8 weights and adj_x=true")
        # With two batch axes, TFLite scales rows by the factors of other rows.
        ranks = {len(tensor.shape) for tensor in op.inputs}
        refuse_if(not ranks <= {2, 3}, "int8 weights and more than one batch axis")
        x = rounded_rows(op, op.writer, x)
    return op.writer.add("BatchMatMulV2", x, op.real(1), **settings)


@FLOAT("EMBEDDING_LOOKUP")
def embedding_lookup(op: Operator) -> Edge:
    return op.writer.add("GatherV2", op.real(1), op[0], 0)


@FLOAT("ADD", "SUB", "MUL", "DIV")
def arithmetic(op: Operator) -> Edge:
    name = "AddV2" if op.name == "ADD" else op.name.title()
    name = "RealDiv" if name == "Div" and op[0].dtype.kind == "f" else name
    return _finished(op, op.writer.add(name, op[0], op[1]))


def max_pool(op: Operator) -> Edge:
    return op.writer.add("MaxPool", op[0], ksize=(1, *op.window, 1), **_window(op))


@FLOAT("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(op: Operator) -> Edge:
    w, is_l2 = op.writer, op.name == "L2_POOL_2D"
    if op.name == "MAX_POOL_2D":
        return _finished(op, max_pool(op))
    x = w.add("Square", op[0]) if is_l2 else op[0]
    y = w.add("AvgPool", x, ksize=(1, *op.window, 1), **_window(op))
    return _finished(op, w.add("Sqrt", y) if is_l2 else y)


@FLOAT("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(op: Operator) -> Edge:
    return _clipped(op.writer, op[0], op.name)


@FLOAT("PRELU")
def prelu(op: Operator) -> Edge:
    return op.writer.prelu(op[0], op[1])


@FLOAT("HARD_SWISH")
def hard_swish(op: Operator) -> Edge:
    w, x = op.writer, op[0]
    return w.add("Mul", x, w.add("Mul", w.add("Relu6", w.add("AddV2", x, 3)), 1 / 6))


@FLOAT("GELU")
def gelu(op: Operator) -> Edge:
    w, x = op.writer, op[0]
    if op.option("approximate"):
        cubic = w.add("AddV2", x, w.add("Mul", w.add("Pow", x, 3), 0.044715))
        twice = w.add("AddV2", w.add("Tanh", w.add("Mul", cubic, math.sqrt(2 / math.pi))), 1)
    else:
        twice = w.add("Erfc", w.add("Mul", x, -math.sqrt(0.5)))
    return w.add("Mul", w.add("Mul", x, 0.5), twice)


@FLOAT("SOFTMAX")
def softmax(op: Operator) -> Edge:
    beta = op.option("beta")
    return op.writer.add("Softmax", op[0] if beta == 1 else op.writer.add("Mul", op[0], beta))


@FLOAT("L2_NORMALIZATION")
def l2_normalization(op: Operator) -> Edge:
    refuse_if(op.activation != "NONE", "a fused activation")
    w, x = op.writer, op[0]
    squares = w.add("Sum", w.add("Square", x), -1, keep_dims=True)
    return w.add("Mul", x, w.add("Rsqrt", w.add("Maximum", squares, 1e-12)))


@FLOAT("QUANTIZE", "DEQUANTIZE")
def conversion(op: Operator) -> Edge:
    """Of float16, or in a model that is dequantised."""
    refuse_if(op[0].dtype.kind in "iu" or op.outputs[0].dtype.kind in "iu", "no scale")
    return op.writer.cast(op[0], op.outputs[0].dtype)
