"""A tensor with one size that depends on traced values, held in an array of that size's bound.

The padding may hold anything. Whatever reads the array first gives it a harmless value.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._values import sizes
from tf2jax._values.carries import ArrayCarry, Carry, Container, Spec
from tf2jax._values.symbolic_ints import Linear, is_number
from tf2jax._values.tensors import Restricted, to_device
from tf2jax.errors import DynamicShapeError


def resized(array: jax.Array, axis: int, size: Any) -> jax.Array:
    """Cut short or padded with zeros."""
    widths = [(0, size - n if i == axis else 0, 0) for i, n in enumerate(array.shape)]
    return (
        array if size == array.shape[axis] else lax.pad(array, jnp.zeros((), array.dtype), widths)
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _InArray(Restricted):
    array: jax.Array

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype


@dataclasses.dataclass(frozen=True, eq=False)
class PaddedTensor(_InArray, Container):
    axis: int
    size: Linear
    # The node that made the shape dynamic.
    origin: str

    @property
    def bound(self) -> Any:
        return self.array.shape[self.axis]

    @property
    def length(self) -> jax.Array:
        return sizes.value_of(self.size)

    def __repr__(self) -> str:
        return f"a tensor whose size is decided by {self.origin}"

    def refusal(self, why: str = "This op cannot take that") -> DynamicShapeError:
        return DynamicShapeError(
            f"The size of axis {self.axis} depends on traced values, because of {self.origin}."
            f" {why} under `jit`. Call the function outside `jit`."
        )

    def filled(self, value: Any) -> jax.Array:
        is_real = lax.broadcasted_iota(np.int32, self.shape, self.axis) < self.length
        return jnp.where(is_real, self.array, jnp.asarray(value, self.dtype))

    def harmless(self, bound: Any = None, *, may_broadcast: bool = False) -> jax.Array:
        """Padded with its first row, which an op is sure to take, and which broadcasting needs."""
        first = lax.slice_in_dim(self.array, 0, 1, axis=self.axis)
        first = jnp.where(may_broadcast and self.length == 1, first, lax.stop_gradient(first))
        if_empty = jnp.asarray(jnp.issubdtype(self.dtype, jnp.inexact), self.dtype)
        array = self.array if bound is None else resized(self.array, self.axis, bound)
        filler = jnp.where(self.length > 0, first, if_empty)
        return dataclasses.replace(self, array=array).filled(filler)

    def like(self, array: Any, axis: int | None = None) -> Any:
        """Another tensor with this size."""
        return make(array, self.axis if axis is None else axis, self.size, self.origin)

    def carry(self) -> Carry:
        return PaddedCarry(self.shape, self.dtype, self.axis, self.origin)


def make(array: Any, axis: int, size: Any, origin: str) -> Any:
    """The first `size` rows of `array`: a plain array if their number is known."""
    array = to_device(array)
    if is_number(size):
        return resized(array, axis, size)
    return array if array.shape[axis] == 0 else PaddedTensor(array, axis, size, origin)


def counted(array: Any, axis: int, length: Any, origin: str) -> Any:
    """Like `make`, for a length that is a traced scalar within the array's size."""
    if not isinstance(length, jax.Array):
        return make(array, axis, length, origin)
    return make(array, axis, sizes.ranged(length, 0, array.shape[axis]), origin)


@dataclasses.dataclass(frozen=True, eq=False)
class MultiPadded(_InArray):
    """A tensor with several such sizes. It stays inside a function, and outside of its loops."""

    # By axis.
    sizes: Mapping[int, Linear]
    origin: str

    def refusal(self, why: str = "This op, or an output, cannot take that") -> DynamicShapeError:
        return DynamicShapeError(
            f"The sizes of the axes {list(self.sizes)} depend on traced values, because of"
            f" {self.origin}. {why} under `jit`. Call the function outside `jit`."
        )


def sizes_by_axis(value: Any) -> Mapping[int, Linear]:
    """The sizes of a value's padded axes, if it has any."""
    if isinstance(value, PaddedTensor):
        return {value.axis: value.size}
    return value.sizes if isinstance(value, MultiPadded) else {}


def with_sizes(array: Any, sizes: Mapping[int, Linear], origin: str) -> Any:
    """Like `make`, for any number of traced sizes."""
    array = to_device(array)
    sizes = {axis: size for axis, size in sizes.items() if array.shape[axis] != 0}
    if len(sizes) > 1:
        return MultiPadded(array, sizes, origin)
    return make(array, *next(iter(sizes.items())), origin) if sizes else array


@dataclasses.dataclass(frozen=True)
class PaddedCarry(Carry):
    shape: tuple[Any, ...]
    dtype: np.dtype
    axis: int
    origin: str = dataclasses.field(compare=False)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} with a size decided by {self.origin}"

    def specs(self) -> list[Spec]:
        return [Spec(self.shape, self.dtype), Spec((), np.int32)]

    def _leaves(self, value: Any) -> list[Any]:
        is_padded = isinstance(value, PaddedTensor)
        array = value.filled(0) if is_padded else to_device(value)
        length = value.length if is_padded else jnp.asarray(array.shape[self.axis], np.int32)
        return [resized(array, self.axis, self.shape[self.axis]), length]

    def unpack(self, leaves: Iterator[Any]) -> Any:
        return counted(next(leaves), self.axis, jnp.asarray(next(leaves)), self.origin)

    def _join(self, other: Carry) -> Carry | None:
        if not isinstance(other, ArrayCarry | PaddedCarry) or len(other.shape) != len(self.shape):
            return None
        pairs = enumerate(zip(self.shape, other.shape, strict=True))
        shape = [
            jax.core.max_dim(a, b) if i == self.axis or a == b else None for i, (a, b) in pairs
        ]
        if None in shape or getattr(other, "axis", self.axis) != self.axis:
            return None
        return dataclasses.replace(self, shape=tuple(shape))
