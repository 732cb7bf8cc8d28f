"""The TensorList ops, behind TF2's `tf.TensorArray` and its loops' backward passes."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._config import get_config
from tf2jax._eval.registry import Indices, Static, Value, op
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.lists import bulk
from tf2jax._ops.lists.bulk import partial_shape
from tf2jax._values.checks import require
from tf2jax._values.lists import TensorList, is_traced_number, length_tensor, merge_shapes
from tf2jax._values.tensors import host_tensor, to_static


def _new(dtype: np.dtype, element_shape: Any, length: Any = 0) -> TensorList:
    return TensorList.reserved(dtype, partial_shape(element_shape), length)


def _list(value: Any) -> TensorList:
    expect(isinstance(value, TensorList), f"A list is needed here, not {value!r}.")
    return value


@op("EmptyTensorList")
def empty(
    element_shape: Value, max_num_elements: Indices, *, element_dtype: np.dtype
) -> TensorList:
    return _new(element_dtype, element_shape).replace(limit=max_num_elements)


@op("TensorListReserve")
def reserve(element_shape: Value, num_elements: Indices, *, element_dtype: np.dtype) -> TensorList:
    return _new(element_dtype, element_shape, num_elements)


@op("TensorListFromTensor")
def from_tensor(tensor: Value, element_shape: Value, *, element_dtype: np.dtype) -> TensorList:
    return bulk.filled(_new(element_dtype, element_shape), tensor)


@op("TensorListLength")
def length(source: Value) -> Any:
    return length_tensor(_list(source).length)


@op("TensorListElementShape")
def element_shape_of(source: Value, *, shape_type: np.dtype) -> Any:
    shape = _list(source).element_shape
    return host_tensor(-1 if shape is None else [-1 if n is None else n for n in shape], shape_type)


@op("TensorListGetItem")
def get_item(source: Value, index: Indices, element_shape: Value) -> Any:
    is_checked = not get_config("disable_assert_in_tensor_list_get_item")
    return _list(source).get(index, partial_shape(element_shape), is_checked=is_checked)


@op("TensorListSetItem")
def set_item(
    target: Value, index: Indices, item: Value, *, resize_if_index_out_of_bounds: bool
) -> TensorList:
    return (_list(target).covering(index) if resize_if_index_out_of_bounds else _list(target)).set(
        index, item
    )


@op("TensorListPushBack")
def push_back(target: Value, item: Value) -> TensorList:
    return _list(target).pushed(item)


@op("TensorListPopBack")
def pop_back(source: Value, element_shape: Value) -> tuple[TensorList, Any]:
    return _list(source).popped(partial_shape(element_shape))


@op("TensorListResize")
def resize(source: Value, size: Indices) -> TensorList:
    return _list(source).resized(size)


@op("TensorListStack")
def stack(source: Value, element_shape: Value, *, num_elements: int) -> Any:
    if num_elements != -1:
        message = f"The list does not have {num_elements} elements."
        actual = _list(source).length
        require(
            jnp.equal(actual, num_elements) if is_traced_number(actual) else actual == num_elements,
            message,
        )
        source = source.resized(num_elements) if is_traced_number(actual) else source
    return bulk.stack(_list(source), partial_shape(element_shape))


@op(
    "TensorListGather",
    limits="The gradient is the true one; TensorFlow's drops all uses of an index but the last.",
)
def gather(source: Value, indices: Value, element_shape: Value) -> Any:
    return bulk.gather(_list(source), indices, partial_shape(element_shape))


@op("TensorListScatter", "TensorListScatterV2")
def scatter(
    tensor: Value,
    indices: Value,
    element_shape: Value,
    num_elements: Indices = -1,
    *,
    element_dtype: np.dtype,
) -> TensorList:
    may_grow = not is_traced_number(num_elements) and num_elements == -1
    if may_grow:
        indices = to_static(indices, "indices")
    target = _new(element_dtype, element_shape, 0 if may_grow else num_elements)
    return bulk.scatter(target, indices, tensor, may_grow=may_grow)


@op("TensorListScatterIntoExistingList", limits="A traced index past the end raises.")
def scatter_into(target: Value, tensor: Value, indices: Value) -> TensorList:
    return bulk.scatter(_list(target), indices, tensor, may_grow=True)


@op("TensorListConcat")
def concat(source: Value, *, element_shape: Shape) -> tuple[Any, Any]:
    return bulk.concat(_list(source), None if element_shape is None else element_shape[1:])


@op("TensorListConcatV2")
def concat_v2(source: Value, element_shape: Value, leading_dims: Value) -> tuple[Any, Any]:
    shape = partial_shape(element_shape)
    return bulk.concat(
        _list(source), None if shape is None else shape[1:], partial_shape(leading_dims) or ()
    )


@op("TensorListSplit")
def split(
    tensor: Value, element_shape: Value, lengths: Static, *, element_dtype: np.dtype
) -> TensorList:
    return bulk.split(_new(element_dtype, element_shape), tensor, lengths)


@op(
    "TensorListConcatLists",
    ignore=["element_dtype"],
    limits="Only single lists, not batches of them.",
)
def concat_lists(first: Value, second: Value) -> TensorList:
    shape = merge_shapes(_list(first).element_shape, _list(second).element_shape)
    return first.replace(element_shape=shape).with_items(first.items() + second.items())
