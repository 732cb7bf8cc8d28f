"""Reductions over axes and windows, and normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo.records import Type
from tf2jax._stablehlo.rules.regions import computation, promoted
from tf2jax._stablehlo.semantics import indexing, reductions
from tf2jax._stablehlo.semantics.reductions import Window
from tf2jax._values.tensors import to_device, to_static

Dims = tuple[Any, ...]


def _reduced(
    reduction: Any,
    ctx: Context,
    operands: Sequence[Any],
    region: Function,
    captured: Sequence[Any],
    types: Sequence[Type],
    extent: Any,
) -> list[Any]:
    initials = [
        x.astype(type_.dtype) if isinstance(x, np.ndarray) else promoted([x], [type_])[0]
        for x, type_ in zip(operands[len(types) :], types, strict=True)
    ]
    arrays = promoted(operands[: len(types)], types)
    return reduction(arrays, initials, computation(ctx, region, captured), extent)


@op("stablehlo.reduce")
def reduce(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function],
    dimensions: Dims,
    result_types: tuple[Type, ...],
) -> list[Any]:
    return _reduced(reductions.reduce, ctx, operands, *regions, captured, result_types, dimensions)


@op("stablehlo.reduce_window")
def reduce_window(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function],
    window_dimensions: Dims,
    window_strides: Dims = (),
    padding: np.ndarray | None = None,
    base_dilations: Dims = (),
    window_dilations: Dims = (),
    result_types: tuple[Type, ...],
) -> list[Any]:
    window = Window.of(window_dimensions, window_strides, padding, base_dilations, window_dilations)
    return _reduced(
        reductions.reduce_window, ctx, operands, *regions, captured, result_types, window
    )


@op("custom_call.stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(
    ctx: Context,
    *operands: Value,
    called_computations: tuple[Function],
    result_types: tuple[Type, ...],
) -> list[Any]:
    sizes, strides, *dilations, padding = (to_static(x, "window") for x in operands[-5:])
    window, (region,) = Window.of(sizes, strides, padding, *dilations), called_computations
    return _reduced(reductions.reduce_window, ctx, operands[:-5], region, (), result_types, window)


@op("stablehlo.select_and_scatter")
def select_and_scatter(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function, Function],
    window_dimensions: Dims = (),
    window_strides: Dims = (),
    padding: np.ndarray | None = None,
) -> Array:
    x, source, initial = to_device(operands[0]), to_device(operands[1]), operands[2]
    select, combine = (computation(ctx, region, captured) for region in regions)
    window = Window.of(window_dimensions or [1] * x.ndim, window_strides, padding)
    return indexing.select_and_scatter(x, source, initial, select, combine, window)


def _others(x: Array, axis: int) -> list[int]:
    return [other for other in range(x.ndim) if other != axis]


@op("stablehlo.batch_norm_inference")
def normalize(x: Array, *per_feature: Array, epsilon: float, feature_index: int) -> Array:
    others = _others(x, feature_index)
    scale, offset, mean, variance = (lax.expand_dims(v, others) for v in per_feature)
    return (x - mean) * lax.rsqrt(variance + epsilon) * scale + offset


@op("stablehlo.batch_norm_training")
def normalize_batch(
    x: Array, scale: Array, offset: Array, *, epsilon: float, feature_index: int
) -> tuple[Array, ...]:
    moments = x.mean(_others(x, feature_index)), x.var(_others(x, feature_index))
    y = normalize(x, scale, offset, *moments, epsilon=epsilon, feature_index=feature_index)
    return y, *moments


@op("stablehlo.batch_norm_grad")
def normalization_gradient(
    x: Array, *given: Array, epsilon: float, feature_index: int
) -> tuple[jax.Array, ...]:
    others, gradient = _others(x, feature_index), given[3]
    scale, mean, variance = (lax.expand_dims(v, others) for v in given[:3])
    count, inverse = math.prod(x.shape[axis] for axis in others), lax.rsqrt(variance + epsilon)
    normal = (x - mean) * inverse
    of_scale, of_offset = (v.sum(others, keepdims=True) for v in (gradient * normal, gradient))
    of_x = scale * inverse * (gradient - (of_offset + normal * of_scale) / count)
    return of_x, of_scale.ravel(), of_offset.ravel()
