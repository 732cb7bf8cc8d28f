"""`chlo.scan`, which JAX writes for a cumulative reduction on a GPU."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo.rules.regions import computation

_CUMULATIVE: dict[str, Any] = {
    "stablehlo.add": (lax.cumsum, lax.add),
    "stablehlo.multiply": (lax.cumprod, lax.mul),
    "stablehlo.maximum": (lax.cummax, lax.max),
    "stablehlo.minimum": (lax.cummin, lax.min),
}


def _as_cumulative(body: Function) -> Any:
    """The functions for a body that only combines an element with its carry."""
    if len(body.nodes) != 1 or len(body.args) != 2:
        return None
    (node,) = body.nodes
    is_plain = set(node.inputs) == set(body.args) and body.results == (node.output,) * 2
    return _CUMULATIVE.get(node.op) if is_plain else None


@op("chlo.scan", ignore=["resultSegmentSizes"])
def scan(
    ctx: Context, operands: list[Array], captured: list[Value], *,
    regions: tuple[Function], dimension: int, operandSegmentSizes: tuple[int, int],
    is_reverse: bool = False, is_associative: bool = False, scan_dim_size: int | None = None,
) -> list[Array]:  # fmt: skip
    inputs, carries = operands[: operandSegmentSizes[0]], operands[operandSegmentSizes[0] :]
    found = is_associative and len(inputs) == len(carries) == 1 and _as_cumulative(regions[0])
    if found and inputs[0].dtype != bool and inputs[0].size != 0:
        totals = found[0](inputs[0], dimension, is_reverse)
        first = jnp.broadcast_to(jnp.expand_dims(carries[0], dimension), totals.shape)
        totals = found[1](totals, first)
        return [totals, jnp.take(totals, 0 if is_reverse else -1, dimension)]

    def step(carries: list[Array], slices: list[Array]) -> tuple[Any, Any]:
        results = computation(ctx, regions[0], captured)(*slices, *carries)
        count = len(results) - len(carries)
        return results[count:], results[:count]

    rows = [jnp.moveaxis(x, dimension, 0) for x in inputs]
    carries, outputs = manual_axes.scan(
        step, carries, rows, length=scan_dim_size, reverse=is_reverse
    )
    return [*(jnp.moveaxis(y, 0, dimension) for y in outputs), *carries]
