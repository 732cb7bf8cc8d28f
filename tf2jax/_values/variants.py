"""Optionals, tensors of variants, and what a backward pass does to a value: zero it, add two."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._formats.dtypes import VARIANT
from tf2jax._values import carries
from tf2jax._values.carries import Carry, Container, Spec
from tf2jax._values.tensors import ABSENT, UNSET, Marker, is_tensor, to_device
from tf2jax.errors import DynamicShapeError, InvalidArgumentError


class Variant(Container):
    @abc.abstractmethod
    def zeros_like(self) -> Variant: ...

    @abc.abstractmethod
    def add(self, other: Any) -> Variant: ...


def zeros_like(value: Any) -> Any:
    if isinstance(value, Variant):
        return value.zeros_like()
    return jnp.zeros_like(to_device(value)) if is_tensor(value) else value


def add(a: Any, b: Any) -> Any:
    if isinstance(a, Marker) or isinstance(b, Marker):
        return b if a is ABSENT or (a is UNSET and b is not ABSENT) else a
    if isinstance(a, Variant):
        return a.add(b)
    if a.shape != b.shape:
        raise InvalidArgumentError(f"Elements of shapes {a.shape} and {b.shape} cannot be added.")
    return to_device(a) + to_device(b)


@dataclasses.dataclass(frozen=True, eq=False)
class Optional(Variant):
    has_value: Any
    # None where no path through the graph gives it a value.
    items: tuple[Any, ...] | None = None

    def __repr__(self) -> str:
        return "an optional"

    @staticmethod
    def of(items: tuple[Any, ...] | None) -> Optional:
        return Optional(np.asarray(items is not None), items)

    def carry(self) -> Carry:
        items = None if self.items is None else tuple(map(carries.describe, self.items))
        return OptionalCarry(carries.describe(self.has_value), items)

    def zeros_like(self) -> Optional:
        return Optional(self.has_value, self.items and tuple(map(zeros_like, self.items)))

    def add(self, other: Optional) -> Optional:
        if self.items is None or other.items is None:
            return other if self.items is None else self
        return Optional(self.has_value, tuple(map(add, self.items, other.items)))


@dataclasses.dataclass(frozen=True)
class OptionalCarry(Carry):
    has_value: Carry
    items: tuple[Carry, ...] | None

    def specs(self) -> list[Spec]:
        return [spec for carry in (self.has_value, *(self.items or ())) for spec in carry.specs()]

    def _leaves(self, value: Optional) -> list[Any]:
        items = value.items or [ABSENT] * len(self.items or ())
        pairs = zip((self.has_value, *(self.items or ())), (value.has_value, *items), strict=True)
        return [leaf for carry, item in pairs for leaf in carry.leaves(item)]

    def unpack(self, leaves: Iterator[Any]) -> Optional:
        has_value = self.has_value.unpack(leaves)
        return Optional(has_value, self.items and tuple(carries.unpack_all(self.items, leaves)))

    def _join(self, other: Carry) -> Carry | None:
        if not isinstance(other, OptionalCarry):
            return None
        has_value = carries.join(self.has_value, other.has_value)
        if self.items is None or other.items is None:
            return OptionalCarry(has_value, other.items if self.items is None else self.items)
        if len(self.items) != len(other.items):
            return None
        return OptionalCarry(has_value, tuple(map(carries.join, self.items, other.items)))


class Unstackable(Variant):
    """Its shapes vary from one to the next, so a loop over such values is unrolled."""

    def carry(self) -> Carry:
        raise DynamicShapeError(f"A compiled loop or branch cannot hold {self!r}")

    def zeros_like(self) -> Variant:
        raise InvalidArgumentError(f"There is no zero for {self!r}.")

    def add(self, other: Any) -> Variant:
        raise InvalidArgumentError(f"Nothing can be added to {self!r}.")


@dataclasses.dataclass(frozen=True, eq=False)
class Boxed(Unstackable):
    """A tensor in a variant. With row splits, which are known at trace time, it is ragged."""

    values: Any
    splits: tuple[np.ndarray, ...] = ()

    def __repr__(self) -> str:
        return "a ragged or sparse tensor in a variant"

    def zeros_like(self) -> Boxed:
        return Boxed(zeros_like(self.values), self.splits)

    def add(self, other: Boxed) -> Boxed:
        return Boxed(add(self.values, other.values), self.splits)


@dataclasses.dataclass(frozen=True, eq=False)
class VariantArray(Unstackable):
    """A tensor of variants with at least one axis. A scalar is the variant itself."""

    items: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype = VARIANT

    def __repr__(self) -> str:
        return "a tensor of variants"

    def zeros_like(self) -> VariantArray:
        return VariantArray(tuple(map(zeros_like, self.items)), self.shape)

    def add(self, other: VariantArray) -> VariantArray:
        return VariantArray(tuple(map(add, self.items, other.items)), self.shape)


def shaped(items: Sequence[Any], shape: tuple[int, ...]) -> Any:
    return VariantArray(tuple(items), shape) if shape else items[0]


def unshaped(value: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The items and the shape of a tensor of variants, or of a single one."""
    return (value.items, value.shape) if isinstance(value, VariantArray) else ((value,), ())


def stacked(rows: Sequence[Any]) -> VariantArray:
    items, shapes = zip(*map(unshaped, rows), strict=True) if rows else ((), [()])
    if len(set(shapes)) > 1:
        raise InvalidArgumentError(f"Variants of the shapes {set(shapes)} cannot be stacked.")
    return VariantArray(tuple(item for row in items for item in row), (len(rows), *shapes[0]))


def unstacked(array: VariantArray) -> tuple[Any, ...]:
    count, size = array.shape[0], len(array.items) // max(array.shape[0], 1)
    rows = (array.items[row * size : (row + 1) * size] for row in range(count))
    return tuple(shaped(row, array.shape[1:]) for row in rows)
