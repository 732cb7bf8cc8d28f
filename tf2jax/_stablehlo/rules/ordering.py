"""Sorting, and picking the largest elements."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo.rules.regions import computation
from tf2jax._stablehlo.semantics import sorting, terms
from tf2jax.errors import UnsupportedError


@op("stablehlo.sort")
def sort(
    ctx: Context,
    arrays: list[Array],
    captured: list[Value],
    *,
    regions: tuple[Function],
    dimension: int = -1,
    is_stable: bool = False,
) -> list[Array]:
    is_less = computation(ctx, regions[0], captured)
    return sorting.sort(arrays, is_less, dimension % arrays[0].ndim, is_stable)


@op("chlo.top_k", "custom_call.mhlo.topk", ignore=["is_stable"])
def top_k(x: Array, *, k: int, largest: bool = True) -> Any:
    if not largest:
        raise UnsupportedError("Only the largest elements can be picked.")
    return lax.top_k(x, int(k))


@op("custom_call.stablehlo.dynamic_top_k")
def dynamic_top_k(x: Array, k: Static) -> Any:
    return lax.top_k(x, k.item())


@op("custom_call.ApproxTopK", "custom_call.stablehlo.dynamic_approx_top_k", ignore=["is_fallback"])
def approximate_top_k(
    ctx: Context,
    x: Array,
    indices: Array,
    worst: Value,
    no_index: Value,
    k: Static | None = None,
    *,
    called_computations: tuple[Function],
    top_k: int = 0,
    reduction_dim: int,
    recall_target: float,
    reduction_input_size_override: int,
    aggregate_to_topk: bool,
) -> tuple[Array, Array]:
    dtypes = [x.dtype, x.dtype, indices.dtype, indices.dtype]
    (test,) = terms.terms_of(computation(ctx, called_computations[0]), dtypes)
    if test.name not in ("gt", "lt") or test.operands != (terms.argument(0), terms.argument(1)):
        raise UnsupportedError("The comparator must be a plain `>` or `<` of the values.")
    values, places = (lax.approx_max_k if test.name == "gt" else lax.approx_min_k)(
        x,
        int(top_k) if k is None else k.item(),
        int(reduction_dim),
        float(recall_target),
        int(reduction_input_size_override),
        aggregate_to_topk,
    )
    return values, jnp.take_along_axis(indices, places, int(reduction_dim))
