"""Arithmetic on integers that stand for `scale * (value - zero_point)`."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._formats import protos
from tf2jax._formats.message_specs import message_classes
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.arithmetic import quotient, round_half_up
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._ops.nn.windows import Ints
from tf2jax._ops.quantization.channels import along_axis
from tf2jax._ops.quantization.fixed_point import rescale
from tf2jax._values.checks import require

_KNOWN_SCALES = "The scales must be known at trace time."


def _bounds_of(*prefixes: str) -> list[str]:
    """The attributes that describe an input's range, which no kernel enforces."""
    return [f"{prefix}quantization_{end}_val" for prefix in prefixes for end in ("min", "max")]


def _parameters(scales: Any, zeros: Array, shape: tuple[Any, ...], axis: int) -> tuple[Any, Array]:
    require(scales > 0, "The scales must be positive.")
    scales = scales.astype(np.float64) if isinstance(scales, np.ndarray) else scales
    return along_axis(scales, shape, axis, "scales"), along_axis(zeros, shape, axis, "zero_points")


def _as_read(x: Array) -> Array:
    """TensorFlow's kernels read a qint32 by way of float32, which keeps 24 bits."""
    return x.astype(np.float32).astype(np.int32) if x.dtype == np.int32 else x.astype(np.int32)


def _centered(x: Array, scales: Any, zeros: Array, axis: int) -> tuple[Array, Any]:
    scales, zeros = _parameters(scales, zeros, x.shape, axis)
    return _as_read(x) - zeros, scales


def _requantized(
    x: Array, scale: np.ndarray, scales: Static, zeros: Array, axis: int, low: int, high: int
) -> Array:
    scales, zeros = _parameters(scales, zeros, x.shape, axis)
    return jnp.clip(rescale(x, scale / scales) + zeros, low, high)


@op("UniformQuantize")
def quantize(
    x: Array,
    scales: Array,
    zeros: Array,
    *,
    quantization_axis: int,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Array:
    scales, zeros = _parameters(scales, zeros, x.shape, quantization_axis)
    levels = round_half_up(x * quotient(1.0, scales)).astype(np.int32) + zeros
    return jnp.clip(levels, quantization_min_val, quantization_max_val)


@op("UniformDequantize", ignore=_bounds_of(""))
def dequantize(x: Array, scales: Array, zeros: Array, *, quantization_axis: int) -> Array:
    levels, scales = _centered(x, scales, zeros, quantization_axis)
    return levels.astype(np.float32) * scales


@op("UniformRequantize", ignore=_bounds_of("input_"), limits=_KNOWN_SCALES, needs_x64=True)
def requantize(
    x: Array,
    in_scales: Static,
    in_zeros: Array,
    scales: Static,
    zeros: Array,
    *,
    input_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    axes = {input_quantization_axis, output_quantization_axis} - {-1}
    expect(len(axes) < 2, "The input and the output must be quantized along the same axis.")
    levels, scale = _centered(x, in_scales, in_zeros, input_quantization_axis)
    bounds = output_quantization_min_val, output_quantization_max_val
    return _requantized(levels, scale, scales, zeros, output_quantization_axis, *bounds)


@op("UniformQuantizedClipByValue", ignore=_bounds_of(""))
def clip_by_value(
    x: Array, low: Array, high: Array, scales: Array, zeros: Array, *, quantization_axis: int
) -> Array:
    _parameters(scales, zeros, x.shape, quantization_axis)
    low, high = (along_axis(end, x.shape, quantization_axis, "min and max") for end in (low, high))
    return jnp.clip(x, low, high)


@op("UniformQuantizedAdd", ignore=_bounds_of("lhs_", "rhs_"), limits=_KNOWN_SCALES, needs_x64=True)
def add(
    lhs: Array,
    rhs: Array,
    lhs_scales: Static,
    lhs_zeros: Array,
    rhs_scales: Static,
    rhs_zeros: Array,
    scales: Static,
    zeros: Array,
    *,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    shape = jnp.broadcast_shapes(lhs.shape, rhs.shape)
    scales, total = _parameters(scales, zeros, shape, output_quantization_axis)
    for levels, scale in (
        _centered(lhs, lhs_scales, lhs_zeros, lhs_quantization_axis),
        _centered(rhs, rhs_scales, rhs_zeros, rhs_quantization_axis),
    ):
        expect(
            scales.ndim in (0, scale.ndim),
            "The operands must be quantized along the output's axis.",
        )
        total = total + _as_read(rescale(levels, scale / scales))
    return jnp.clip(total, output_quantization_min_val, output_quantization_max_val)


@op("UniformQuantizedDot", ignore=_bounds_of("lhs_", "rhs_"), limits=_KNOWN_SCALES, needs_x64=True)
def dot(
    lhs: Array,
    rhs: Array,
    lhs_scales: Static,
    lhs_zeros: Array,
    rhs_scales: Static,
    rhs_zeros: Array,
    scales: Static,
    zeros: Array,
    *,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    check_rank(lhs, 2, "lhs")
    check_rank(rhs, 2, "rhs")
    expect(
        lhs_quantization_axis == -1
        and {rhs_quantization_axis, output_quantization_axis} <= {-1, 1},
        "Only the columns of rhs and of the output can have scales of their own.",
    )
    lhs, lhs_scale = _centered(lhs, lhs_scales, lhs_zeros, -1)
    rhs, rhs_scale = _centered(rhs, rhs_scales, rhs_zeros, rhs_quantization_axis)
    bounds = output_quantization_min_val, output_quantization_max_val
    return _requantized(
        lhs @ rhs, lhs_scale * rhs_scale, scales, zeros, output_quantization_axis, *bounds
    )


@functools.cache
def _numbers_class() -> Any:
    """UniformQuantizedConvolutionDimensionNumbersAttr."""
    fields = """
        1 int64 input_batch, 2 int64 input_feature, 3 *int64 input_spatial,
        4 int64 kernel_input, 5 int64 kernel_output, 6 *int64 kernel_spatial,
        7 int64 output_batch, 8 int64 output_feature, 9 *int64 output_spatial"""
    return message_classes("quantization", {"Numbers": fields})["Numbers"]


def _dimension_numbers(message: bytes, rank: int) -> lax.ConvDimensionNumbers:
    given = protos.parse(_numbers_class(), message, "The attribute dimension_numbers")
    if not given.input_spatial:
        return lax.ConvDimensionNumbers(*[tuple(range(rank))] * 3)
    layouts = [
        (given.input_batch, given.input_feature, *given.input_spatial),
        (given.kernel_output, given.kernel_input, *given.kernel_spatial),
        (given.output_batch, given.output_feature, *given.output_spatial),
    ]
    expect(
        all(sorted(layout) == list(range(rank)) for layout in layouts),
        f"The dimension numbers {layouts} must each order {rank} axes.",
    )
    return lax.ConvDimensionNumbers(*layouts)


@op(
    "UniformQuantizedConvolution",
    is_heavy=True,
    ignore=_bounds_of("lhs_", "rhs_"),
    limits=_KNOWN_SCALES,
    needs_x64=True,
)
def convolution(
    lhs: Array,
    rhs: Array,
    lhs_scales: Static,
    lhs_zeros: Array,
    rhs_scales: Static,
    rhs_zeros: Array,
    scales: Static,
    zeros: Array,
    *,
    window_strides: Ints,
    padding: str,
    explicit_padding: Ints,
    lhs_dilation: Ints,
    rhs_dilation: Ints,
    batch_group_count: int,
    feature_group_count: int,
    dimension_numbers: bytes,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    check_rank(rhs, lhs.ndim, "rhs")
    numbers = _dimension_numbers(dimension_numbers, lhs.ndim)
    features = numbers.out_spec[1]
    expect(
        lhs_quantization_axis == -1
        and rhs_quantization_axis in (-1, numbers.rhs_spec[0])
        and output_quantization_axis in (-1, features),
        "Only the output features can have scales of their own.",
    )
    ones = (1,) * (lhs.ndim - 2)
    strides, spacing, rates = (x or ones for x in (window_strides, lhs_dilation, rhs_dilation))
    if padding == "EXPLICIT":
        check_shape(np.array(explicit_padding), [2 * len(ones)], "explicit_padding")
        pads = list(zip(explicit_padding[::2], explicit_padding[1::2], strict=True))
    else:
        expect(not explicit_padding, f"explicit_padding must be empty with {padding} padding.")
        sizes = windows.dilated([lhs.shape[axis] for axis in numbers.lhs_spec[2:]], spacing)
        extent = windows.dilated([rhs.shape[axis] for axis in numbers.rhs_spec[2:]], rates)
        pads = list(lax.padtype_to_pads(sizes, extent, strides, padding))
    lhs, lhs_scale = _centered(lhs, lhs_scales, lhs_zeros, -1)
    rhs, rhs_scale = _centered(rhs, rhs_scales, rhs_zeros, rhs_quantization_axis)
    sums = lax.conv_general_dilated(
        lhs, rhs, strides, pads, spacing, rates, numbers, feature_group_count, batch_group_count
    )
    scale = np.reshape(lhs_scale * rhs_scale, (-1, *[1] * (sums.ndim - features - 1)))
    bounds = output_quantization_min_val, output_quantization_max_val
    return _requantized(sums, scale, scales, zeros, output_quantization_axis, *bounds)
