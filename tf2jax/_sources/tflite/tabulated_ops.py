"""Quantised operators that look up each input in a table, which is made as the model loads."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tf2jax._formats.graph_writer import Edge
from tf2jax._ops.quantization import lite_arithmetic as fixed
from tf2jax._ops.quantization.fixed_point import as_fraction
from tf2jax._sources.tflite.integer_ops import centred, narrowed, require_type, stored
from tf2jax._sources.tflite.operator import Lowerings, Operator, refuse_if
from tf2jax._sources.tflite.tensors import FLOAT32, LiteTensor
from tf2jax._sources.tflite.writer import Writer

TABULATED = Lowerings()


def looked_up(w: Writer, x: Edge, table: np.ndarray) -> Edge:
    return w.kernel("LookUp", x, table=table, dtype=table.dtype)


def _exponentials(op: Operator, beta: float) -> dict[str, Any]:
    """For each distance from the largest input, the power, with five integer bits, and its exp."""
    factor = np.float64(beta) * float(op.inputs[0].scale) * 2**26
    refuse_if(factor <= 1, "so small a scale")
    (numerator, shift), distances = as_fraction(np.asarray(factor)), np.arange(256)
    powers = fixed.times_fraction(-distances, numerator, shift).astype(np.int64)
    # After a mask of -1e9, one step is so large that only the largest inputs count.
    counts = distances <= (31 << 26 >> (31 - shift) if factor < 2**30 else 0)
    return {
        "powers": np.where(counts, powers, -(2**31)).astype(np.int32),
        "exps": np.where(counts, fixed.exp_of_negative(powers, 5, 32), 0).astype(np.int32),
    }


@TABULATED("SOFTMAX")
def softmax(op: Operator) -> Edge:
    require_type(op, "INT8", "UINT8")
    w, limits = op.writer, np.iinfo(op.outputs[0].dtype)
    exps = _exponentials(op, op.option("beta"))["exps"]
    y = w.kernel("Softmax", op[0], exps=exps, bits=limits.bits)
    return narrowed(op, w.add("AddV2", y, limits.min))


@TABULATED("LOG_SOFTMAX")
def log_softmax(op: Operator) -> Edge:
    require_type(op, "INT8")
    return stored(op, op.writer.kernel("LogSoftmax", op[0], **_exponentials(op, 1)))


def _tabulated(op: Operator, index: int, function: Callable[[np.ndarray], np.ndarray]) -> Edge:
    """A function of an 8-bit input, from and to distances from the zero point."""
    x, y = op.inputs[index], op.outputs[0]
    refuse_if(x.dtype.itemsize > 1 or y.dtype != x.dtype, f"{x.type_name} inputs")
    limits = np.iinfo(x.dtype)
    table = function(np.arange(limits.min, limits.max + 1) - x.zero_point) + y.zero_point
    return looked_up(op.writer, op[index], table.clip(limits.min, limits.max).astype(y.dtype))


def _in_float32(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Rounded once, as by C's library. NumPy's own float32 functions are less exact."""
    return function(x.astype(np.float64)).astype(np.float32)


def _gelu(x: np.ndarray, is_approximate: bool) -> np.ndarray:
    if not is_approximate:
        return 0.5 * x * _in_float32(special.erfc, x * -math.sqrt(0.5))
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + _in_float32(np.tanh, inner))


@TABULATED("LOGISTIC", "TANH", "EXP", "GELU", "ELU", "LOG")
def activation(op: Operator) -> Edge:
    functions: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "LOGISTIC": lambda x: 1 / (1 + _in_float32(np.exp, -x)),
        "TANH": lambda x: _in_float32(np.tanh, x),
        "EXP": lambda x: _in_float32(np.exp, x),
        "ELU": lambda x: np.where(x < 0, _in_float32(np.expm1, x), x),
        "LOG": lambda x: _in_float32(np.log, x.clip(0)),
        "GELU": lambda x: _gelu(x, op.option("approximate")),
    }

    def entries(x: np.ndarray) -> np.ndarray:
        y = functions[op.name](x.astype(np.float32) * op.inputs[0].scale)
        return fixed.rounded((y * (1 / op.outputs[0].scale)).clip(-512, 512))

    return _tabulated(op, 0, entries)


def _root(op: Operator, table: np.ndarray) -> Edge:
    """The table has a result for each distance from the zero point, from zero up."""
    at = op.writer.kernel("NotNegative", centred(op))
    return stored(op, op.writer.add("GatherV2", table.clip(0, 255).astype(np.int32), at, 0))


@TABULATED("SQRT")
def sqrt(op: Operator) -> Edge:
    require_type(op, "INT8")
    roots = np.sqrt(np.arange(256, dtype=FLOAT32) * op.inputs[0].scale)
    return _root(op, np.trunc(roots / op.outputs[0].scale))


@TABULATED("RSQRT")
def rsqrt(op: Operator) -> Edge:
    require_type(op, "INT8")
    factor = 1 / np.float64(np.sqrt(op.inputs[0].scale) * op.outputs[0].scale)
    (numerator, shift), x = as_fraction(np.asarray(factor)), np.arange(256)
    root, root_shift = fixed.inverse_sqrt(x)
    fine = fixed.times_fraction(np.ones_like(x), root, root_shift - 20)
    return _root(op, np.where(x > 0, fixed.times_fraction(fine, numerator, shift + 20), 255))


@TABULATED("HARD_SWISH")
def hard_swish(op: Operator) -> Edge:
    step = op.inputs[0].scale / 128
    gain, shift = fixed.short_fraction(step / op.outputs[0].scale)
    slope, slope_shift = fixed.short_fraction(step / np.float32(3 / 32768))
    refuse_if(shift < 15, "so small a scale of the result")

    def entries(x: np.ndarray) -> np.ndarray:
        x, left = x * 128, 15 - int(slope_shift)
        gate = fixed.product(fixed.saturated(x << max(left - 1, 0), 16), slope, 16)
        gate = fixed.saturated(gate << 1, 16) if left > 0 else fixed.shifted_right(gate, -left)
        y = ((gate + 32768) >> 1) * fixed.product(x, gain, 16)
        return fixed.shifted_right(np.sign(y) * (abs(y) >> 15), shift - 15)

    return _tabulated(op, 0, entries)


def _are_alike(a: LiteTensor, b: LiteTensor) -> bool:
    return (a.scale, a.zero_point) == (b.scale, b.zero_point)


@TABULATED("CONCATENATION")
def concatenation(op: Operator) -> Edge:
    refuse_if(op.activation != "NONE", "a fused activation")

    def part(index: int) -> Edge:
        if _are_alike(x := op.inputs[index], y := op.outputs[0]):
            return op[index]
        refuse_if(x.type_name != "UINT8", f"{x.type_name} inputs of different scales")
        factor, zero = x.scale * (1 / y.scale), x.zero_point
        return _tabulated(
            op, index, lambda v: fixed.rounded(np.float32(v + zero) * factor - zero * factor)
        )

    parts = list(map(part, range(len(op.inputs))))
    return op.writer.add("ConcatV2", parts, op.option("axis")) if len(parts) > 1 else parts[0]
