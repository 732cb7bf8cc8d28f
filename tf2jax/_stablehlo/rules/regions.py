"""Calls, branches and loops, and regions as functions of scalars."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.control.branches import switch
from tf2jax._eval.control.loops import run_loop
from tf2jax._eval.control.steps import Loop
from tf2jax._eval.registry import Array, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo import records
from tf2jax._stablehlo.records import Type
from tf2jax._stablehlo.rewriting.idioms import DIVISION
from tf2jax._stablehlo.semantics.terms import Computation
from tf2jax._values.tensors import Symbolic, host_tensor, is_host, known, to_device
from tf2jax.errors import ModelFormatError

# The key in `Context.scope` of the TensorFlow functions that the running module may call.
TF_FUNCTIONS = "function_list"

_DIVISIONS: dict[str, Any] = {
    "divmod": divmod,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
_TRIAL_DIVISIONS = [(7, 2), (-7, 2), (7, -3), (-11, -4), (12, 4), (0, 5)]


def on_scalars(ctx: Context, region: Function, captured: Sequence[Any], *scalars: Any) -> list[Any]:
    layer = dataclasses.replace(ctx.layered(), makes_checks=False)
    return layer.call(region, [*scalars, *captured])


def computation(ctx: Context, region: Function, captured: Sequence[Any] = ()) -> Computation:
    return lambda *scalars: list(map(to_device, on_scalars(ctx, region, captured, *scalars)))


def promoted(values: Sequence[Any], types: Sequence[Type]) -> list[jax.Array]:
    """A region may work in wider types than its op's operands have."""
    return [to_device(x).astype(t.dtype) for x, t in zip(values, types, strict=True)]


@op("func.call")
def call(ctx: Context, *args: Value, callee: Function) -> list[Any]:
    return ctx.call(callee, args)


@op("sdy.named_computation", ignore=["name", "in_shardings", "out_shardings"])
@op("stablehlo.async_start")
def call_region(
    ctx: Context, args: list[Value], captured: list[Value], *, regions: tuple[Function]
) -> list[Any]:
    has_own_args = len(regions[0].args) > len(captured)
    return ctx.call(regions[0], [*args, *captured] if has_own_args else captured)


@op(DIVISION)
def division(ctx: Context, *args: Value, callee: Function, kind: str) -> Any:
    """A function that is named as Python's division of integers, and on trial acts as it."""
    *rest, a, b = args
    is_symbolic = isinstance(a, Symbolic) or isinstance(b, Symbolic)
    if not (is_symbolic and all(map(is_host, args)) and a.shape == b.shape == ()):
        return ctx.call(callee, args)
    for pair in _TRIAL_DIVISIONS:
        results = ctx.call(
            callee, [*rest, np.asarray(pair[0], a.dtype), np.asarray(pair[1], b.dtype)]
        )
        if not np.array_equal(
            np.array(list(map(known, results))), np.ravel(_DIVISIONS[kind](*pair))
        ):
            return ctx.call(callee, args)
    exact = _DIVISIONS[kind](*(np.asarray(known(x)).item() for x in (a, b)))
    return [host_tensor(part, a.dtype) for part in (exact if kind == "divmod" else [exact])]


@op("custom_call.tf.call_tf_function")
def call_tf(
    ctx: Context,
    *args: Value,
    called_index: int,
    has_token_input_output: bool = False,
    result_types: tuple[Type, ...],
) -> list[Any]:
    functions = ctx.scope[TF_FUNCTIONS]
    if not 0 <= called_index < len(functions):
        raise ModelFormatError(f"The module calls function {called_index} of {len(functions)}.")
    tokens = int(has_token_input_output)
    # A function without results is given one, so that TensorFlow runs it.
    return [*args[:tokens], *ctx.call(functions[called_index], args[tokens:])][: len(result_types)]


@op("stablehlo.case")
def case(
    ctx: Context, index: list[Value], captured: list[Value], *, regions: tuple[Function, ...]
) -> list[Any]:
    last, chosen = len(regions) - 1, known(index[0])
    if chosen is not None and chosen.dtype != object:
        return ctx.call(regions[chosen if 0 <= chosen < last else last], captured)
    traced = to_device(index[0])
    return switch(ctx, jnp.where(traced < 0, last, traced), regions, captured)


@op("stablehlo.if")
def if_(
    ctx: Context, test: list[Value], captured: list[Value], *, regions: tuple[Function, ...]
) -> list[Any]:
    index = test[0] if isinstance(test[0], np.ndarray) else to_device(test[0])
    return switch(ctx, index.astype(np.int32), regions[::-1], captured)


@op("stablehlo.while")
def while_(
    ctx: Context, variables: list[Value], captured: list[Value], *, regions: tuple[Function, ...]
) -> list[Any]:
    cond, body = regions
    body = dataclasses.replace(body, results=(*body.results, *body.args[len(variables) :]))
    return run_loop(ctx, Loop(cond, body), [*variables, *captured])[: len(variables)]


@op("stablehlo.map", ignore=["dimensions"])
def map_(
    ctx: Context, arrays: list[Array], captured: list[Value], *, regions: tuple[Function]
) -> Array:
    return jnp.vectorize(lambda *xs: computation(ctx, regions[0], captured)(*xs)[0])(*arrays)


@op("stablehlo.create_token", "stablehlo.after_all")
def token(*tokens: Value) -> np.ndarray:
    """Nodes run in their order, so a token has nothing to carry."""
    return records.token()


@op("stablehlo.async_done", "custom_call.annotate_device_placement", "custom_call.LayoutConstraint")
@op("sdy.propagation_barrier", ignore=["allowed_direction"])
def identity(*values: Value) -> Any:
    return values


@op("sdy.sharding_group", ignore=["group_id"])
def sharding_group(x: Value) -> None:
    """Only a hint to the partitioner."""


@op("stablehlo.optimization_barrier")
def optimization_barrier(*values: Value) -> list[Any]:
    held = iter(lax.optimization_barrier([x for x in values if isinstance(x, jax.Array)]))
    return [next(held) if isinstance(x, jax.Array) else x for x in values]
