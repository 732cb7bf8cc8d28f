"""Gathering from a variable, and scattering into one."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Value, op
from tf2jax._ops.arrays import scatter
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.arrays.gather import gather, gather_nd
from tf2jax._ops.variables import moved
from tf2jax._values.checks import require
from tf2jax._values.resources import Resource


@op("ResourceGather", ignore=["validate_indices"])
def resource_gather(ctx: Context, variable: Resource, indices: Array, *, batch_dims: int) -> Array:
    return moved(ctx, functools.partial(gather, batch_dims=batch_dims), variable, indices)


@op("ResourceGatherNd")
def resource_gather_nd(ctx: Context, variable: Resource, indices: Array) -> Array:
    return moved(ctx, gather_nd, variable, indices)


def update_result(ctx: Context, variable: Resource) -> Resource | None:
    """An op on a reference variable returns the reference; its resource form returns nothing."""
    return None if ctx.node.op.startswith("Resource") else variable


def _in_turn(combine: Any, x: Array, indices: Array, updates: Array) -> Array:
    """One row at a time, since XLA cannot scatter a division, nor JAX differentiate a product."""

    def update_row(x: Array, step: Any) -> tuple[Array, None]:
        (row,), update = step
        new = combine(x.at[row].get(mode="clip"), update)
        return x.at[row].set(new, mode="drop", wrap_negative_indices=False), None

    return x if x.size == 0 else manual_axes.scan(update_row, x, (indices, updates))[0]


def _divide(x: Array, indices: Array, divisors: Array) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        require(divisors != 0, "Integer division by zero.")
    return _in_turn(lax.div, x, indices, divisors)


def _scatter_rows(how: scatter.Scatter, old: Array, indices: Array, updates: Array) -> Array:
    expect(old.ndim > 0, "The variable must not be a scalar.")
    if updates.ndim == 0:
        updates = jnp.broadcast_to(updates, (*indices.shape, *old.shape[1:]))
    if indices.ndim == 0:
        indices, updates = indices[None], updates[None]
    return scatter.scatter_nd(how, old, indices[..., None], updates)


def _register(name: str, how: scatter.Scatter, *, has_nd_form: bool = True) -> None:
    register = functools.partial(op, has_effect=True, ignore=["use_locking"])

    @register(f"Scatter{name}", f"ResourceScatter{name}")
    def rows(ctx: Context, variable: Resource, indices: Array, updates: Value) -> Resource | None:
        move = functools.partial(_scatter_rows, how)
        ctx.write(variable, moved(ctx, move, variable, indices, updates))
        return update_result(ctx, variable)

    def slices(
        ctx: Context, variable: Resource, indices: Array, updates: Value, *, bad_indices_policy: str
    ) -> Resource | None:
        move = functools.partial(scatter.scatter_nd, how, bad_indices_policy=bad_indices_policy)
        ctx.write(variable, moved(ctx, move, variable, indices, updates))
        return update_result(ctx, variable)

    if has_nd_form:
        register(f"ScatterNd{name}", f"ResourceScatterNd{name}")(slices)


_register("Update", scatter.update)
_register("Add", scatter.add)
_register("Sub", scatter.subtract)
_register("Min", scatter.minimum)
_register("Max", scatter.maximum)
_register("Mul", functools.partial(_in_turn, lax.mul), has_nd_form=False)
_register("Div", _divide, has_nd_form=False)
