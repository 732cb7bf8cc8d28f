"""Reading or writing many elements of a list at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.partial_eval import MAX_HOST_SIZE
from tf2jax._formats.dtypes import VARIANT
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import expect
from tf2jax._values import symbolic_ints, variants
from tf2jax._values.carries import ArrayCarry
from tf2jax._values.checks import require
from tf2jax._values.lists import TensorList, merge_shapes
from tf2jax._values.tensors import (
    Marker,
    elements_of,
    host_tensor,
    is_traced,
    known,
    to_device,
)
from tf2jax.errors import DynamicShapeError


def partial_shape(tensor: Any) -> Shape:
    """A shape input, where -1 is an unknown size and a scalar is an unknown rank."""
    if tensor.shape == ():
        return None
    return tuple(
        n if symbolic_ints.is_number(n) and n != -1 else None for n in elements_of(tensor).tolist()
    )


def _stays_on_host(value: Any) -> bool:
    """Strings have to, and small integers may yet decide a shape."""
    is_small = (
        isinstance(value, np.ndarray) and value.dtype.kind in "biu" and value.size <= MAX_HOST_SIZE
    )
    return is_small or (isinstance(value, np.ndarray) and value.dtype == object)


def _moved(move: Callable[[Any], Any], tensor: Any) -> Any:
    return move(tensor if _stays_on_host(tensor) else to_device(tensor))


def _joined(parts: Sequence[Any], how: str) -> Any:
    if all(map(_stays_on_host, parts)):
        return getattr(np, how)(parts)
    return getattr(jnp, how)(list(map(to_device, parts)))


def filled(empty: TensorList, tensor: Any) -> TensorList:
    """The list whose elements are the rows of a tensor."""
    expect(tensor.shape != (), "A scalar cannot be split into the elements of a list.")
    if isinstance(tensor, variants.VariantArray):
        return empty.with_items(variants.unstacked(tensor))
    if _stays_on_host(tensor) and len(tensor):
        merge_shapes(empty.element_shape, tensor.shape[1:])
        return empty.with_items(tuple(tensor[row, ...] for row in range(len(tensor))))
    return (
        empty.replace(element_shape=merge_shapes(empty.element_shape, tensor.shape[1:]))
        if tensor.dtype == object
        else empty.with_rows(tensor)
    )


def _rows(source: TensorList, shape: Shape) -> jax.Array:
    """All of the list's storage as one tensor."""
    storage = source.stacked()
    if isinstance(carry := storage.element, ArrayCarry):
        merge_shapes(shape, carry.shape)
        return storage.buffers[0]
    # Any other tensor is the same in every row.
    element = storage.get(0)
    element = to_device(source.zero_element(shape) if isinstance(element, Marker) else element)
    return jax.lax.broadcast(element, (storage.capacity,))


def _stack_items(source: TensorList, indices: Sequence[int], shape: Shape) -> Any:
    if source.dtype == VARIANT:
        return variants.stacked([source.get(index) for index in indices])
    if not indices:
        zero = source.zero_element(shape)
        return _joined([zero], "stack")[:0]
    items = [source.get(index, shape) for index in indices]
    shapes = {merge_shapes(shape, item.shape) for item in items}
    expect(len(shapes) == 1, f"Elements of the shapes {sorted(shapes, key=str)} cannot be stacked.")
    return _joined(items, "stack")


def stack(source: TensorList, shape: Shape) -> Any:
    length = source.static_length()
    if isinstance(source.storage, tuple) or source.dtype in (object, VARIANT):
        return _stack_items(source, range(length), shape)
    return _rows(source, shape)[:length]


def _is_identity(indices: np.ndarray | None, length: Any) -> bool:
    return (
        indices is not None
        and len(indices) == length
        and indices.tolist() == list(range(len(indices)))
    )


def gather(source: TensorList, indices: Any, shape: Shape) -> Any:
    listed = known(indices)
    if not isinstance(source.length, jax.Array) and _is_identity(listed, source.length):
        return stack(source, shape)
    if listed is not None and (isinstance(source.storage, tuple) or source.dtype == object):
        return _stack_items(source, listed.tolist(), shape)
    indices = to_device(indices)
    require((indices >= 0) & (indices < source.length), "An index is outside of the list.")
    return _rows(source, shape).take(indices, 0, mode="clip")


@jax.custom_jvp
def _pooling_tangents(rows: jax.Array, winners: jax.Array) -> jax.Array:
    return rows


@_pooling_tangents.defjvp
def _pooling_tangents_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return _pooling_tangents(*primals), jnp.zeros_like(tangents[0]).at[primals[1]].add(tangents[0])


def _sharing_gradients(tensor: Any, winners: Any) -> Any:
    """TensorFlow gives a row that was overwritten the gradient of the row that stays."""
    has_gradient = is_traced(tensor) and jnp.issubdtype(tensor.dtype, jnp.inexact)
    return _pooling_tangents(tensor, winners) if has_gradient else tensor


def scatter(target: TensorList, indices: Any, tensor: Any, *, may_grow: bool) -> TensorList:
    expect(
        len(indices.shape) == 1 and tensor.shape[:1] == indices.shape,
        f"A tensor of shape {tensor.shape} cannot go to indices of shape {indices.shape}.",
    )
    listed = known(indices)
    if may_grow and listed is not None and listed.size:
        target = target.covering(max(listed.tolist()))
    if not isinstance(target.length, jax.Array) and _is_identity(listed, target.length):
        return filled(target, tensor)
    if listed is not None and (isinstance(target.storage, tuple) or target.dtype == object):
        latest = {index: position for position, index in enumerate(listed.tolist())}
        if len(latest) < len(listed):
            tensor = _sharing_gradients(tensor, np.array([latest[i] for i in listed.tolist()]))
        for index, item in zip(listed.tolist(), filled(target, tensor).items(), strict=True):
            target = target.set(index, item)
        return target
    indices = to_device(indices)
    require(
        (indices >= 0) & (may_grow | (indices < target.length)), "An index is outside of the list."
    )
    if may_grow:
        message = "Traced indices cannot make a list longer. Call the function outside `jit`."
        require(indices < target.length, message, DynamicShapeError)
    # Of rows with the same index, the last one stays.
    positions = jnp.arange(tensor.shape[0])
    rows = _rows(target, tensor.shape[1:])
    last = (
        jnp.full(rows.shape[0], -1)
        .at[indices]
        .max(positions, mode="drop", wrap_negative_indices=False)
    )
    if rows.shape[0]:
        tensor = _sharing_gradients(tensor, last[indices])
        indices = jnp.where(last[indices] == positions, indices, rows.shape[0])
    written = rows.at[indices].set(to_device(tensor), mode="drop", wrap_negative_indices=False)
    return target.with_rows(written).replace(length=target.length)


def concat(source: TensorList, rest: Shape, leading_sizes: Sequence[Any] = ()) -> tuple[Any, Any]:
    """The elements joined along their first axis, and the size of each on it."""
    length = source.static_length()
    if not isinstance(source.storage, tuple) and isinstance(source.storage.element, ArrayCarry):
        rows = stack(source, None)
        expect(rows.ndim > 1, "Scalars cannot be concatenated.")
        sizes = (
            np.full(length, rows.shape[1], object)
            if isinstance(length, int)
            else jnp.full(length, rows.shape[1])
        )
        return rows.reshape(length * rows.shape[1], *rows.shape[2:]), sizes
    if length == 0:
        own = None if source.element_shape is None else (0, *source.element_shape[1:])
        empty = source.replace(element_shape=own).zero_element(None if rest is None else (0, *rest))
        return empty, host_tensor([], np.int64)
    items = list(source.items())
    rest = next((item.shape[1:] for item in items if not isinstance(item, Marker)), rest)
    for index, size in zip(
        range(length), itertools.chain(leading_sizes, itertools.repeat(None)), strict=False
    ):
        if isinstance(items[index], Marker):
            items[index] = source.zero_element(None if rest is None else (size, *rest))
    expect(all(item.shape != () for item in items), "Scalars cannot be concatenated.")
    return _joined(items, "concatenate"), host_tensor([item.shape[0] for item in items], np.int64)


def split(empty: TensorList, tensor: Any, lengths: np.ndarray) -> TensorList:
    sizes = lengths.tolist()
    expect(
        tensor.shape != ()
        and lengths.ndim == 1
        and sum(sizes) == tensor.shape[0]
        and all(n >= 0 for n in sizes),
        f"A tensor of shape {tensor.shape} cannot be split into the lengths {sizes}.",
    )
    if len(set(sizes)) == 1:
        return filled(
            empty, _moved(lambda x: x.reshape(len(sizes), sizes[0], *x.shape[1:]), tensor)
        )
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return empty.with_items(tuple(_moved(itemgetter(slice(*span)), tensor) for span in spans))


def summed_by_index(like: TensorList, indices: Any, tensor: Any) -> TensorList:
    """A list as long as `like`, of the sums of the rows that have each index."""
    indices, tensor = to_device(indices), to_device(tensor)
    require((indices >= 0) & (indices < like.length), "An index is outside of the list.")
    return like.with_rows(jax.ops.segment_sum(tensor, indices, like.static_length()))
