"""Ops that take functions: reductions, scatters, sorts, branches and loops."""

from __future__ import annotations

from typing import Any

from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._graph.ir import Function
from tf2jax._ops.arrays.arguments import as_axis
from tf2jax._ops.control import flow
from tf2jax._ops.xla import messages
from tf2jax._stablehlo.rules import regions
from tf2jax._stablehlo.semantics import indexing, reductions, sorting
from tf2jax._stablehlo.semantics.reductions import Window

op("XlaIf")(flow.if_)
op("XlaWhile")(flow.while_)


@op("XlaVariadicReduce", "XlaVariadicReduceV2")
def variadic_reduce(
    ctx: Context,
    arrays: list[Array],
    initials: list[Value],
    *,
    dimensions_to_reduce: tuple[int, ...],
    reducer: Function,
) -> list[Array]:
    return reductions.reduce(
        arrays, initials, regions.computation(ctx, reducer), dimensions_to_reduce
    )


@op("XlaReduce")
def reduce(
    ctx: Context,
    x: Array,
    initial: Value,
    *,
    dimensions_to_reduce: tuple[int, ...],
    reducer: Function,
) -> list[Array]:
    return reductions.reduce(
        [x], [initial], regions.computation(ctx, reducer), dimensions_to_reduce
    )


@op("XlaReduceWindow")
def reduce_window(
    ctx: Context,
    x: Array,
    initial: Value,
    sizes: Static,
    strides: Static,
    base_dilations: Static,
    dilations: Static,
    padding: Static,
    *,
    computation: Function,
) -> list[Array]:
    window = Window.of(sizes, strides, padding, base_dilations, dilations)
    return reductions.reduce_window([x], [initial], regions.computation(ctx, computation), window)


@op("XlaScatter")
def scatter(
    ctx: Context,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    update_computation: Function,
    dimension_numbers: bytes,
    indices_are_sorted: bool,
) -> list[Array]:
    numbers = messages.decode("ScatterDimensionNumbers", dimension_numbers)
    combine = regions.computation(ctx, update_computation)
    return indexing.scatter([x], indices, [updates], combine, numbers, indices_are_sorted)


@op("XlaSelectAndScatter")
def select_and_scatter(
    ctx: Context,
    x: Array,
    sizes: Static,
    strides: Static,
    padding: Static,
    source: Array,
    initial: Value,
    *,
    select: Function,
    scatter: Function,
) -> Array:
    functions = regions.computation(ctx, select), regions.computation(ctx, scatter)
    window = Window.of(sizes, strides, padding)
    return indexing.select_and_scatter(x, source, initial, *functions, window)


@op("XlaVariadicSort")
def variadic_sort(
    ctx: Context, arrays: list[Array], axis: Static, *, comparator: Function, is_stable: bool
) -> list[Array]:
    is_less = regions.computation(ctx, comparator)
    return sorting.sort(arrays, is_less, as_axis(axis, arrays[0].ndim), is_stable)


@op("XlaSort", "XlaKeyValueSort")
def sort(keys: Array, *values: Array) -> Any:
    return lax.sort((sorting.total_order(keys), keys, *values))[1:]
