"""The fused LSTM, as a loop. Its state lasts from call to call, so it is among the params."""

from __future__ import annotations

import functools
import math

import numpy as np

from tf2jax._formats.graph_writer import Edge
from tf2jax._formats.tflite import enum_name
from tf2jax._ops.quantization import lite_arithmetic as fixed
from tf2jax._sources.tflite.float_ops import rounded_rows
from tf2jax._sources.tflite.integer_ops import rescaled
from tf2jax._sources.tflite.operator import Operator, refuse_if
from tf2jax._sources.tflite.tabulated_ops import looked_up
from tf2jax._sources.tflite.tensors import INT32
from tf2jax._sources.tflite.writer import Writer

# For the input, forget, cell and output gates, the positions of two kernels and a bias.
_GATES = [(1 + gate, 5 + gate, 12 + gate) for gate in range(4)]
_HIDDEN, _CELL = 18, 19
_ACTIVATIONS = {"TANH": "Tanh", "RELU": "Relu", "RELU6": "Relu6", "NONE": "Identity"}
_EXTRAS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norm": (20, 21, 22, 23)}


def _activation(op: Operator) -> str:
    return enum_name("ActivationFunctionType", op.option("fused_activation_function"))


def _float_step(
    op: Operator, w: Writer, x: Edge, state: list[Edge], weights: list[Edge]
) -> list[Edge]:
    (hidden, cell), activation = state, _ACTIVATIONS[_activation(op)]
    if op.inputs[1].quantization:
        x, hidden = rounded_rows(op, w, x), rounded_rows(op, w, hidden)

    def gate(index: int, function: str = "Sigmoid") -> Edge:
        kernel, recurrent, bias = weights[3 * index : 3 * index + 3]
        given = w.add("BiasAdd", w.add("MatMul", x, kernel, transpose_b=True), bias)
        total = w.add("AddV2", given, w.add("MatMul", hidden, recurrent, transpose_b=True))
        return w.add(function, total)

    cell = w.add("AddV2", w.add("Mul", gate(1), cell), w.add("Mul", gate(0), gate(2, activation)))
    if (most := op.option("cell_clip")) > 0:
        cell = w.clip(cell, -most, most)
    return [w.add("Mul", gate(3), w.add(activation, cell)), cell]


def _integer_step(
    op: Operator, w: Writer, x: Edge, state: list[Edge], weights: list[Edge]
) -> list[Edge]:
    """The gates have 16 bits, of which 12 are after the point before their activation."""
    (hidden, cell), every = state, np.arange(-(2**15), 2**15)
    cell_scale = op.inputs[_CELL].scale
    power, output = round(math.log2(cell_scale)), op.graph.tensor(op.record.intermediates[4])
    refuse_if(not -15 <= power <= -9, "this scale of the cell")

    def in_16_bits(y: Edge) -> Edge:
        return w.clip(y, -(2**15), 2**15 - 1)

    def through(table: np.ndarray, y: Edge) -> Edge:
        return looked_up(w, w.cast(y, np.int16), table.astype(np.int32))

    def term(source: int, y: Edge, at: int, kernel: Edge, bias: Edge | None = None) -> Edge:
        zeros = (op.inputs[source].zero_point, 0)
        total = w.kernel("MatMul", y, kernel, zero_points=zeros)
        factor = op.inputs[at].scale * op.inputs[source].scale * 2**12
        return rescaled(w, w.add("AddV2", total, bias) if bias else total, factor)

    def gate(index: int) -> Edge:
        kernel, recurrent, bias = weights[3 * index : 3 * index + 3]
        given = in_16_bits(term(0, x, _GATES[index][0], kernel, bias))
        total = w.add("AddV2", given, term(_HIDDEN, hidden, _GATES[index][1], recurrent))
        function = fixed.tanh_16 if index == 2 else fixed.logistic_16
        return through(function(every, 3), in_16_bits(total))

    kept = w.kernel("ShiftRight", w.add("Mul", gate(1), w.cast(cell, INT32)), count=15)
    added = w.kernel("ShiftRight", w.add("Mul", gate(0), gate(2)), count=30 + power)
    cell = in_16_bits(w.add("AddV2", kept, added))
    if (most := int(min(np.float32(op.option("cell_clip")) / cell_scale, 2**15 - 1))) > 0:
        cell = w.clip(cell, -most, most)
    product = w.add("Mul", gate(3), through(fixed.tanh_16(every, 15 + power), cell))
    centred = rescaled(w, product, np.float32(2.0**-30 / float(output.scale)))
    hidden = w.clip(w.add("AddV2", centred, output.zero_point), -128, 127)
    return [w.cast(hidden, np.int8), w.cast(cell, np.int16)]


def lstm(op: Operator) -> Edge:
    w, is_integer = op.writer, bool(op.inputs[0].quantization)
    for what, positions in _EXTRAS.items():
        refuse_if(any(map(op.has, positions)), what)
    refuse_if(not op.has(1), "coupled input and forget gates")
    refuse_if(op.option("diagonal_recurrent_tensors"), "diagonal recurrent weights")
    known = ["TANH"] if is_integer else _ACTIVATIONS
    refuse_if(_activation(op) not in known, f"the activation {_activation(op)}")
    if is_integer:
        refuse_if(op.inputs[0].type_name != "INT8", f"{op.inputs[0].type_name} inputs")
        refuse_if(len(op.record.intermediates) != 5, "8-bit gates")
    elif op.inputs[1].quantization:
        refuse_if(len(op.inputs[1].quantization.scales) > 1, "a scale for each channel")

    def by_time(x: Edge) -> Edge:
        return x if op.option("time_major") else w.add("Transpose", x, (1, 0, 2))

    weights = [op[at] if is_integer else op.real(at) for gate in _GATES for at in gate]
    shape, holders = (-1, op.inputs[1].shape[0]), (op.inputs[_HIDDEN], op.inputs[_CELL])
    state = [w.add("Reshape", op[at], shape) for at in (_HIDDEN, _CELL)]
    step = functools.partial(_integer_step if is_integer else _float_step, op)
    ys, state = w.scan(by_time(op[0]), state, weights, step)
    for holder, value in zip(holders, state, strict=True):
        op.graph.assign(holder, w.add("Reshape", value, holder.shape))
    return by_time(ys)
