"""The value behind TensorLists, TensorArrays and stacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import max_dim

from tf2jax._graph.ir import Shape
from tf2jax._values import carries, symbolic_ints, variants
from tf2jax._values.carries import ArrayCarry, Carry, Invariant, Spec
from tf2jax._values.checks import require
from tf2jax._values.list_storage import Stacked, form_of_items
from tf2jax._values.tensors import (
    ABSENT,
    UNSET,
    Marker,
    host_tensor,
    is_tensor,
    to_device,
    to_indices,
)
from tf2jax.errors import DynamicShapeError, InvalidArgumentError

# Longer lists are stacked where they can be, since each change copies the tuple of items.
_MAX_ITEMS = 4096


def is_traced_number(number: Any) -> bool:
    return isinstance(number, jax.Array)


def merge_shapes(a: Shape, b: Shape) -> Shape:
    """The shape that has what is known of both."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b) or any(None not in (m, n) and m != n for m, n in zip(a, b, strict=True)):
        raise InvalidArgumentError(f"An element of shape {b} does not fit a list of shape {a}.")
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def _is_less(a: Any, b: Any) -> Any:
    """A traced or a plain truth value; what symbolic sizes leave open counts as true."""
    if is_traced_number(a) or is_traced_number(b):
        return jnp.less(a, b)
    return symbolic_ints.less(a, b) is not False


@dataclasses.dataclass(frozen=True, eq=False)
class TensorList(variants.Variant):
    dtype: np.dtype
    element_shape: Shape
    # An int, a symbolic dimension or a traced scalar.
    length: Any
    # A tuple has a known length, and its items may differ in shape.
    storage: tuple[Any, ...] | Stacked
    # The most that a traced length can be, or None after growing to a traced index.
    bound: Any = None
    # Whether an enclosing loop works out the room that growing to a traced index needs.
    is_carried: bool = False
    # The length at which a push fails, or -1. It may be traced.
    limit: Any = -1

    def __repr__(self) -> str:
        return "a list of tensors"

    @staticmethod
    def reserved(dtype: np.dtype, element_shape: Shape, length: Any) -> TensorList:
        if is_traced_number(length):
            raise DynamicShapeError(
                "The size of this list depends on traced values. Pass what it is computed from"
                " as Python or NumPy values, or call the function outside `jit`."
            )
        require(_is_less(-1, length), f"A list cannot have {length} elements.")
        storage = () if length == 0 else Stacked(Invariant(UNSET), length)
        return TensorList(dtype, element_shape, length, storage)

    @property
    def max_length(self) -> Any:
        return self.bound if is_traced_number(self.length) else self.length

    def replace(self, **changes: Any) -> TensorList:
        return dataclasses.replace(self, **changes)

    def with_items(self, items: tuple[Any, ...]) -> TensorList:
        return self.replace(length=len(items), storage=items)

    def with_rows(self, rows: Any) -> TensorList:
        length, shape = rows.shape[0], rows.shape[1:]
        merge_shapes(self.element_shape, shape)
        storage = Stacked(ArrayCarry(shape, rows.dtype), length, (to_device(rows),))
        return self.replace(length=length, storage=storage)

    def stacked(self) -> Stacked:
        return self.storage if isinstance(self.storage, Stacked) else Stacked.of(self.storage)

    def static_length(self) -> Any:
        if is_traced_number(self.length):
            raise DynamicShapeError(
                "The length of this list depends on traced values, and so would the shape of the"
                " result. Give the list a fixed size, or call the function outside `jit`."
            )
        return self.length

    def items(self) -> tuple[Any, ...]:
        if isinstance(self.storage, tuple):
            return self.storage
        return tuple(map(self.storage.get, range(self.static_length())))

    def _prefers_items(self, index: Any, value: Any = UNSET) -> bool:
        if not (isinstance(index, int) and isinstance(self.length, int)):
            return False
        if isinstance(self.storage, tuple):
            return True
        if isinstance(self.storage.element, ArrayCarry):
            return is_tensor(value) and value.shape != self.storage.element.shape
        return self.length <= _MAX_ITEMS or self.dtype.kind in "OV"

    def _check_index(self, index: Any) -> None:
        shown = f"{index} " if isinstance(index, int) else ""
        is_inside = _is_less(-1, index) & _is_less(index, self.length)
        require(is_inside, f"The index {shown}is outside of the list.")

    def zero_element(self, shape: Shape = None) -> Any:
        """What an element that was never set reads as."""
        shape = merge_shapes(self.element_shape, shape)
        if shape is None or None in shape:
            stored = self.storage if isinstance(self.storage, tuple) else [self.storage.get(0)]
            shape = next((merge_shapes(shape, x.shape) for x in stored if is_tensor(x)), shape)
        if self.dtype.names:
            return ABSENT
        if shape is None or None in shape:
            raise InvalidArgumentError(
                f"An element is not set, and its shape {shape} is not known."
            )
        is_text = self.dtype == object
        return np.full(shape, b"", object) if is_text else jnp.zeros(shape, self.dtype)

    def get(self, index: Any, shape: Shape = None, *, is_checked: bool = True) -> Any:
        if is_checked:
            self._check_index(index)
        if isinstance(self.storage, tuple) and isinstance(index, int):
            value = self.storage[min(max(index, 0), self.length - 1)] if self.storage else UNSET
        else:
            value = self.stacked().get(index)
        return self.zero_element(shape) if isinstance(value, Marker) else value

    def set(self, index: Any, value: Any) -> TensorList:
        self._check_index(index)
        if is_tensor(value):
            merge_shapes(self.element_shape, value.shape)
        if self._prefers_items(index, value):
            items, is_inside = self.items(), 0 <= index < self.length
            return (
                self.with_items((*items[:index], value, *items[index + 1 :])) if is_inside else self
            )
        return self.replace(storage=self.stacked().set(index, value))

    def _with_room(self, length: Any, bound: Any) -> TensorList:
        """With another length, where any new elements have no value yet."""
        storage = self.stacked()
        if bound is not None:
            storage = storage.converted(storage.element, max_dim(storage.capacity, bound))
        elif not self.is_carried:
            raise DynamicShapeError("The list grows to a length that depends on traced values.")
        else:
            message = "The list has outgrown the room it was given."
            require(length <= storage.capacity, message, DynamicShapeError)
        return self.replace(length=length, storage=storage, bound=bound)

    def resized(self, length: Any, bound: Any = None) -> TensorList:
        """`bound` is the most that a traced `length` can be, if that is known."""
        require(_is_less(-1, length), "A list cannot have a negative length.")
        if self._prefers_items(length):
            return self.with_items((self.items() + (UNSET,) * (length - self.length))[:length])
        resized = self._with_room(length, bound if is_traced_number(length) else length)
        old = resized.stacked()
        storage = old.converted(carries.join(old.element, Invariant(UNSET)), old.capacity)
        is_kept = jnp.arange(storage.capacity) < self.length
        cleared = [
            jax.vmap(lambda keep, row: jnp.where(keep, row, jnp.zeros_like(row)))(is_kept, b)
            for b in storage.buffers
        ]
        return resized.replace(storage=dataclasses.replace(storage, buffers=tuple(cleared)))

    def covering(self, index: Any) -> TensorList:
        """Grown, if it has to be, so that it has an element at `index`."""
        if not (is_traced_number(index) or is_traced_number(self.length)):
            length = max_dim(self.length, index + 1)
            return self if length == self.length else self.resized(length)
        is_bounded = not is_traced_number(index) and self.max_length is not None
        bound = max_dim(self.max_length, index + 1) if is_bounded else None
        grown = self._with_room(jnp.maximum(self.length, index + 1).astype(np.int32), bound)
        storage = grown.stacked()
        return grown.replace(
            storage=storage.converted(
                carries.join(storage.element, Invariant(UNSET)), storage.capacity
            )
        )

    def pushed(self, value: Any) -> TensorList:
        if is_traced_number(self.limit) or self.limit != -1:
            require(
                _is_less(self.limit, 0) | _is_less(self.length, self.limit), "The list is full."
            )
        if is_tensor(value):
            merge_shapes(self.element_shape, value.shape)
        if self._prefers_items(0, value):
            return self.with_items((*self.items(), value))
        bound = None if self.max_length is None else self.max_length + 1
        grown = self._with_room(self.length + 1, bound)
        return grown.replace(storage=grown.stacked().set(self.length, value))

    def popped(self, shape: Shape = None) -> tuple[TensorList, Any]:
        value = self.get(self.length - 1, shape)
        if isinstance(self.storage, tuple):
            return self.with_items(self.storage[:-1]), value
        bound = None if self.max_length is None else max_dim(0, self.max_length - 1)
        return self.replace(length=self.length - 1, bound=bound), value

    def zeros_like(self) -> TensorList:
        if isinstance(self.storage, tuple):
            return self.with_items(tuple(map(variants.zeros_like, self.storage)))
        old = self.storage
        zero = variants.zeros_like(old.get(0))
        element = carries.describe(zero)
        if isinstance(zero, variants.Variant):
            # Only the numbers in nested lists are zeroed, not their lengths.
            is_number = [jnp.issubdtype(b.dtype, jnp.inexact) for b in old.buffers]
            buffers = [
                jnp.zeros_like(b) if is_it else b
                for b, is_it in zip(old.buffers, is_number, strict=True)
            ]
            if element == old.element:
                return self.replace(storage=dataclasses.replace(old, buffers=tuple(buffers)))
        return self.replace(
            storage=Stacked(Invariant(ABSENT), old.capacity).converted(element, old.capacity)
        )

    def add(self, other: TensorList) -> TensorList:
        is_as_long = _is_less(self.length, other.length + 1) & _is_less(
            other.length, self.length + 1
        )
        require(is_as_long, "Lists of different lengths cannot be added.")
        merged = self.replace(element_shape=merge_shapes(self.element_shape, other.element_shape))
        has_items = isinstance(self.storage, tuple) or isinstance(other.storage, tuple)
        if has_items and isinstance(self.length, int) and isinstance(other.length, int):
            return merged.with_items(tuple(map(variants.add, self.items(), other.items())))
        a, b = self.stacked(), other.stacked()
        capacity, sums = max_dim(a.capacity, b.capacity), []
        a, b = (side.converted(side.element, capacity) for side in (a, b))

        def add_row(left: Any, right: Any) -> list[jax.Array]:
            total = variants.add(a.element.unpack(iter(left)), b.element.unpack(iter(right)))
            sums.append(carries.describe(total))
            return sums[0].pack(total)

        buffers = jax.vmap(add_row, axis_size=capacity)(a.buffers, b.buffers)
        return merged.replace(storage=Stacked(sums[0], capacity, tuple(buffers)))

    def carry(self) -> ListCarry:
        if isinstance(self.storage, tuple):
            element, capacity = form_of_items(self.storage), len(self.storage)
        else:
            element, capacity = self.storage.element, self.storage.capacity
        length = carries.describe(length_tensor(self.length))
        return ListCarry(
            self.dtype,
            self.element_shape,
            length,
            element,
            capacity,
            self.max_length,
            self.is_carried,
            carries.describe(length_tensor(self.limit)),
        )


def length_tensor(length: Any) -> Any:
    return length if is_traced_number(length) else host_tensor(length, np.int32)


@dataclasses.dataclass(frozen=True)
class ListCarry(Carry):
    dtype: np.dtype
    element_shape: Shape
    length: Carry
    element: Carry
    capacity: Any
    bound: Any
    is_carried: bool
    limit: Carry

    def __str__(self) -> str:
        return f"a list of {self.element}"

    def specs(self) -> list[Spec]:
        rows = [Spec((self.capacity, *spec.shape), spec.dtype) for spec in self.element.specs()]
        return self.length.specs() + rows + self.limit.specs()

    def _leaves(self, value: TensorList) -> list[Any]:
        storage = value.stacked().converted(self.element, self.capacity)
        limit = self.limit.leaves(length_tensor(value.limit))
        return [*self.length.leaves(length_tensor(value.length)), *storage.buffers, *limit]

    def unpack(self, leaves: Iterator[Any]) -> TensorList:
        length = self.length.unpack(leaves)
        buffers = tuple(jnp.asarray(next(leaves)) for _ in self.element.specs())
        storage = Stacked(self.element, self.capacity, buffers)
        rest = self.bound, self.is_carried, to_indices(self.limit.unpack(leaves))
        return TensorList(self.dtype, self.element_shape, to_indices(length), storage, *rest)

    def _join(self, other: Carry) -> Carry | None:
        if not isinstance(other, ListCarry) or other.dtype != self.dtype:
            return None
        return ListCarry(
            self.dtype,
            self.element_shape if self.element_shape == other.element_shape else None,
            carries.join(self.length, other.length),
            carries.join(self.element, other.element),
            max_dim(self.capacity, other.capacity),
            None if self.bound is None or other.bound is None else max_dim(self.bound, other.bound),
            self.is_carried or other.is_carried,
            carries.join(self.limit, other.limit),
        )
