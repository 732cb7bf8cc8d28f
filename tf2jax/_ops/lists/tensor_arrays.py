"""TF1's TensorArrays and stacks: resources that hold a list."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Indices, Static, Value, op
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.lists import bulk
from tf2jax._ops.lists.usage import LIMIT, Usage
from tf2jax._values import variants
from tf2jax._values.carries import ArrayCarry
from tf2jax._values.lists import TensorList, length_tensor
from tf2jax._values.resources import ChosenResource, Resource
from tf2jax._values.tensors import is_tensor, known
from tf2jax.errors import DynamicShapeError

# Their handles are declared as strings.
WITH_STRING_HANDLES = (
    "Stack",
    "TensorArray",
    "TensorArrayGrad",
    "TensorArrayGradV2",
    "TensorArrayV2",
)

# The flow only orders ops; values, and their gradients, go through the resource.
_FLOW = np.zeros((), np.float32)
_HINTS = ["identical_element_shapes", "tensor_array_name"]


@dataclasses.dataclass(eq=False, repr=False)
class TensorArray(Resource):
    is_growable: bool = False
    # A gradient array sums what is written to an element.
    is_gradient: bool = False
    usage: Usage = dataclasses.field(default_factory=Usage)


def _versions(name: str) -> list[str]:
    return [f"TensorArray{name}{version}" for version in ("", "V2", "V3")]


def _array(handle: Any) -> TensorArray:
    if isinstance(handle, ChosenResource):
        raise DynamicShapeError("A traced value chooses between TensorArrays.")
    expect(isinstance(handle, TensorArray), f"A TensorArray is needed here, not {handle!r}.")
    return handle


@op(*_versions(""), ignore=_HINTS, limits=LIMIT)
def create(
    ctx: Context, size: Indices, *,
    dtype: np.dtype, element_shape: Shape, dynamic_size: bool, clear_after_read: bool,
) -> Any:  # fmt: skip
    handle = ctx.new_resource(
        TensorList.reserved(dtype, element_shape, size),
        TensorArray,
        is_growable=dynamic_size,
        usage=Usage.of(ctx, size, clear_after_read),
    )
    return (handle, _FLOW) if ctx.node.op.endswith("V3") else handle


@op(*_versions("Size"))
def size(ctx: Context, handle: Resource, flow: Value) -> Any:
    return length_tensor(ctx.read(_array(handle)).length)


@op(*_versions("Read"))
def read(ctx: Context, handle: Resource, index: Indices, flow: Value) -> Any:
    value = ctx.read(array := _array(handle)).get(index)
    array.usage.read(ctx, index)
    return value


@op(*_versions("Write"))
def write(ctx: Context, handle: Resource, index: Indices, value: Value, flow: Value) -> Any:
    target = ctx.read(array := _array(handle))
    target = target.covering(index) if array.is_growable else target
    if array.is_gradient:
        value = variants.add(target.get(index, value.shape), value)
    ctx.write(array, target.set(index, value))
    array.usage.write(ctx, index)
    return _FLOW


@op(*_versions("Gather"))
def gather(
    ctx: Context, handle: Resource, indices: Value, flow: Value, *, element_shape: Shape
) -> Any:
    values = bulk.gather(ctx.read(array := _array(handle)), indices, element_shape)
    array.usage.read(ctx, indices)
    return values


def _read_whole(ctx: Context, handle: Resource) -> TensorList:
    source = ctx.read(array := _array(handle))
    array.usage.read(ctx, _all_of(source))
    return source


def _all_of(source: TensorList) -> np.ndarray:
    return np.arange(source.length if isinstance(source.length, int) else 0)


@op("TensorArrayPack")
def pack(ctx: Context, handle: Resource, flow: Value, *, element_shape: Shape) -> Any:
    return bulk.stack(_read_whole(ctx, handle), element_shape)


@op(*_versions("Concat"))
def concat(
    ctx: Context, handle: Resource, flow: Value, *, element_shape_except0: Shape
) -> tuple[Any, Any]:
    return bulk.concat(_read_whole(ctx, handle), element_shape_except0)


def _store(ctx: Context, array: TensorArray, new: TensorList, indices: Any = None) -> Any:
    old = ctx.read(array)
    expect(
        array.is_growable or new.max_length == old.max_length,
        "The values do not fit the TensorArray's size.",
    )
    ctx.write(array, old.add(new) if array.is_gradient else new)
    array.usage.write(ctx, _all_of(new) if indices is None else indices)
    return _FLOW


@op(*_versions("Scatter"))
def scatter(ctx: Context, handle: Resource, indices: Value, value: Value, flow: Value) -> Any:
    target = ctx.read(array := _array(handle))
    if not array.is_gradient:
        new = bulk.scatter(target, indices, value, may_grow=array.is_growable)
        return _store(ctx, array, new, indices)
    listed = known(indices)
    if listed is not None and len(set(listed.tolist())) == len(listed):
        blank = TensorList.reserved(target.dtype, value.shape[1:], target.length)
        return _store(ctx, array, bulk.scatter(blank, indices, value, may_grow=False))
    return _store(ctx, array, bulk.summed_by_index(target, indices, value))


@op("TensorArrayUnpack")
def unpack(ctx: Context, handle: Resource, value: Value, flow: Value) -> Any:
    return _store(ctx, _array(handle), bulk.filled(ctx.read(handle), value))


@op(*_versions("Split"))
def split(ctx: Context, handle: Resource, value: Value, lengths: Static, flow: Value) -> Any:
    return _store(ctx, _array(handle), bulk.split(ctx.read(handle), value, lengths))


def _zeros_for(source: TensorList, leading: tuple[Any, ...]) -> TensorList:
    """Zeros that hold no tracer, because the first use of a gradient array may be in a loop."""
    if isinstance(source.storage, tuple):
        zero = np.zeros((), source.dtype)
        items = (
            np.broadcast_to(zero, (*leading, *x.shape)) if is_tensor(x) else x
            for x in source.storage
        )
        return source.replace(element_shape=None).with_items(tuple(items))
    element = source.storage.element
    shape = element.shape if isinstance(element, ArrayCarry) else source.element_shape
    return TensorList.reserved(
        source.dtype, None if shape is None else (*leading, *shape), source.length
    )


@op("TensorArrayGrad", "TensorArrayGradV2")
def gradient(
    ctx: Context, handle: Resource, flow: Value, leading: tuple[Any, ...] = (), *, source: str
) -> Resource:
    if source not in _array(handle).children:
        zeros = _zeros_for(ctx.read(handle), leading)
        handle.children[source] = TensorArray(
            f"{handle.name}@{source}", depth=handle.depth, initial=zeros, is_gradient=True
        )
    return handle.children[source]


@op("TensorArrayGradV3", "TensorArrayGradWithShape")
def gradient_v3(
    ctx: Context, handle: Resource, flow: Value, leading: Static | None = None, *, source: str
) -> tuple[Resource, Any]:
    return gradient(
        ctx, handle, flow, () if leading is None else as_shape(leading), source=source
    ), _FLOW


@op(*_versions("Close"), "StackClose", "StackCloseV2")
def close(handle: Resource) -> None:
    """Only frees memory."""


@op("Stack", "StackV2", ignore=["stack_name"])
def stack(ctx: Context, max_size: Indices = -1, *, elem_type: np.dtype) -> Resource:
    return ctx.new_resource(TensorList.reserved(elem_type, None, 0).replace(limit=max_size))


@op("StackPush", "StackPushV2", ignore=["swap_memory"])
def push(ctx: Context, handle: Resource, value: Value) -> Any:
    ctx.write(handle, ctx.read(handle).pushed(value))
    return value


@op("StackPop", "StackPopV2")
def pop(ctx: Context, handle: Resource) -> Any:
    rest, value = ctx.read(handle).popped()
    ctx.write(handle, rest)
    return value
