"""Reading and assigning resource and reference variables."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval import host_calls
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Rule, Value, op
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Shape, Variable
from tf2jax._ops.arrays.filling import full
from tf2jax._ops.plumbing import shape_of
from tf2jax._values.checks import require
from tf2jax._values.resources import ChosenResource, Resource
from tf2jax._values.tensors import host_tensor, to_device
from tf2jax.errors import InvalidArgumentError, UnsupportedError

# The shared name with which TensorFlow asks for a new variable each time that the op runs.
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

_PLACEMENT = ["container", "debug_name", "allowed_devices", "shape"]
_STORED_ONLY = "Only for variables that the model stores"


@op("Variable", "VariableV2", ignore=[*_PLACEMENT, "shared_name"], limits=f"{_STORED_ONLY}.")
def named_variable(ctx: Context, *, dtype: np.dtype, variable: Variable | None = None) -> Resource:
    # Decoding finds the variable that has this node's name, if the model has one.
    if variable is None:
        raise UnsupportedError(
            f"This {dtype} variable is made inside of a function, so it has no place in params."
            " Create it once, outside of the function."
        )
    return ctx.scope[variable]


@op(
    "VarHandleOp",
    "_XlaAotOnlyVarHandleOp",
    ignore=_PLACEMENT,
    limits=f"{_STORED_ONLY}, and those that last for one call.",
)
def variable_handle(
    ctx: Context, *, dtype: np.dtype, shared_name: str = "", variable: Variable | None = None
) -> Resource:
    if shared_name == ANONYMOUS:
        return ctx.new_resource(dtype=dtype)
    return named_variable(ctx, dtype=dtype, variable=variable)


@op("TemporaryVariable", ignore=["var_name"])
def temporary_variable(ctx: Context, *, shape: Shape, dtype: np.dtype) -> Resource:
    is_known = shape is not None and None not in shape
    return ctx.new_resource(full(shape or (), 0, dtype) if is_known else None, is_ref=True)


@op("DestroyTemporaryVariable", ignore=["var_name"])
@op("ReadVariableOp", "_ReadVariablesOp")
def read(ctx: Context, variable: Resource | list[Resource]) -> Any:
    return list(map(ctx.read, variable)) if isinstance(variable, list) else ctx.read(variable)


def moved(ctx: Context, move: Callable[..., Array], variable: Resource, *inputs: Any) -> Any:
    """`move(the variable's value, *inputs)`. It only moves elements, so they may be strings."""
    if not host_calls.is_text(value := ctx.read(variable)):
        return move(*map(to_device, (value, *inputs)))
    ctx = dataclasses.replace(ctx, node=ctx.node.replace(dtypes=(STRING,), groups=None))
    return host_calls.call_on_codes(Rule(lambda *arrays: move(*arrays)), ctx, [value, *inputs])[0]


@op("VariableShape")
def variable_shape(ctx: Context, variable: Resource, *, out_type: np.dtype) -> Any:
    return host_tensor(shape_of(ctx.read(variable)), out_type)


@op("VarIsInitializedOp", "IsVariableInitialized")
def is_initialized(ctx: Context, variable: Resource) -> bool:
    return isinstance(variable, ChosenResource) or ctx.state.find(variable) is not None


@op("DisableCopyOnRead")
def disable_copy_on_read(variable: Resource) -> None:
    """Only changes how TensorFlow stores the variable."""


def _check_same_shape(old: Any, new: Any) -> None:
    if shape_of(old) != shape_of(new):
        raise InvalidArgumentError(
            f"The variable has shape {shape_of(old)}, and the value has {shape_of(new)}."
        )


@op("AssignVariableOp", has_effect=True)
def assign_variable(
    ctx: Context, variable: Resource, value: Value, *, validate_shape: bool
) -> None:
    if validate_shape and is_initialized(ctx, variable):
        _check_same_shape(ctx.read(variable), value)
    ctx.write(variable, value)


@op("Assign", has_effect=True, ignore=["use_locking"])
def assign(ctx: Context, ref: Resource, value: Value, *, validate_shape: bool) -> Resource:
    assign_variable(ctx, ref, value, validate_shape=validate_shape)
    return ref


def _accumulate(ctx: Context, variable: Resource, change: Array, subtract: bool) -> Resource:
    old = ctx.read_array(variable)
    _check_same_shape(old, change)
    ctx.write(variable, old - change if subtract else old + change)
    return variable


@op("AssignAddVariableOp", has_effect=True)
def assign_add_variable(ctx: Context, variable: Resource, value: Array) -> None:
    _accumulate(ctx, variable, value, subtract=False)


@op("AssignSubVariableOp", has_effect=True)
def assign_sub_variable(ctx: Context, variable: Resource, value: Array) -> None:
    _accumulate(ctx, variable, value, subtract=True)


@op("AssignAdd", has_effect=True, ignore=["use_locking"])
def assign_add(ctx: Context, ref: Resource, value: Array) -> Resource:
    return _accumulate(ctx, ref, value, subtract=False)


@op("AssignSub", has_effect=True, ignore=["use_locking"])
def assign_sub(ctx: Context, ref: Resource, value: Array) -> Resource:
    return _accumulate(ctx, ref, value, subtract=True)


@op("CountUpTo", "ResourceCountUpTo", has_effect=True)
def count_up_to(ctx: Context, variable: Resource, *, limit: int) -> Array:
    count = ctx.read_array(variable)
    has_room = count < min(limit, jnp.iinfo(count.dtype).max)
    require(has_room, f"The counter has reached its limit of {limit}.")
    ctx.write(variable, count + has_room)
    return count
