"""How a value crosses the edge of a loop or a branch, which only arrays can.

A carry says what is static about a value, and which arrays hold the rest. Joining two carries
gives the most static one that fits the values of both.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._formats.dtypes import STRING
from tf2jax._values import tensors
from tf2jax._values.resources import ChosenResource, Resource
from tf2jax._values.tensors import ABSENT, Symbolic
from tf2jax.errors import DynamicShapeError

Spec = jax.ShapeDtypeStruct


class Carry(abc.ABC):
    @abc.abstractmethod
    def specs(self) -> list[Spec]:
        """The shapes and dtypes of the arrays."""

    @abc.abstractmethod
    def _leaves(self, value: Any) -> list[Any]: ...

    @abc.abstractmethod
    def unpack(self, leaves: Iterator[Any]) -> Any:
        """The value, from as many of `leaves` as this carry has."""

    def _join(self, other: Carry) -> Carry | None:
        return None

    def leaves(self, value: Any) -> list[Any]:
        """A tensor for each spec, still on the host if it was."""
        if isinstance(value, tensors.Marker):
            return [jnp.zeros(spec.shape, spec.dtype) for spec in self.specs()]
        return self._leaves(value)

    def pack(self, value: Any) -> list[jax.Array]:
        pairs = zip(self.leaves(value), self.specs(), strict=True)
        return [tensors.to_device(leaf).astype(spec.dtype) for leaf, spec in pairs]


class Container(abc.ABC):
    """A value that holds others: what TensorFlow calls a variant."""

    @abc.abstractmethod
    def carry(self) -> Carry: ...


def _is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if not (tensors.is_host(a) and tensors.is_host(b)) or (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    a, b = (x.elements if isinstance(x, Symbolic) else x for x in (a, b))
    return a.tolist() == b.tolist() if object in (a.dtype, b.dtype) else a.tobytes() == b.tobytes()


@dataclasses.dataclass(frozen=True, eq=False)
class Invariant(Carry):
    """Always this very value."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Invariant) and _is_same(self.value, other.value)

    def __str__(self) -> str:
        is_text = getattr(self.value, "dtype", None) == STRING
        return (
            "a string tensor"
            if is_text
            else str(self.loosened() if tensors.is_tensor(self.value) else self.value)
        )

    def specs(self) -> list[Spec]:
        return []

    def _leaves(self, value: Any) -> list[Any]:
        return []

    def unpack(self, leaves: Iterator[Any]) -> Any:
        return self.value

    def loosened(self) -> Carry:
        """A carry that also fits other values of this one's kind, if there is one."""
        if isinstance(self.value, Resource):
            return HandleCarry((self.value,))
        if tensors.is_host(self.value):
            is_text = self.value.dtype == STRING
            return self if is_text else ArrayCarry(self.value.shape, self.value.dtype)
        return describe(self.value)


@dataclasses.dataclass(frozen=True)
class ArrayCarry(Carry):
    shape: tuple[Any, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def specs(self) -> list[Spec]:
        return [Spec(self.shape, self.dtype)]

    def _leaves(self, value: Any) -> list[Any]:
        return [value]

    def unpack(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def _join(self, other: Carry) -> Carry | None:
        # Dtypes differ only where an option lets bfloat16 stand in for a wider float.
        if isinstance(other, ArrayCarry) and other.shape == self.shape:
            return ArrayCarry(self.shape, jnp.promote_types(self.dtype, other.dtype))
        return None


@dataclasses.dataclass(frozen=True)
class HandleCarry(Carry):
    """One of these handles."""

    candidates: tuple[Resource, ...]

    def specs(self) -> list[Spec]:
        return [Spec((), np.int32)]

    def _leaves(self, value: Any) -> list[Any]:
        if isinstance(value, Resource):
            return [np.asarray(self.candidates.index(value), np.int32)]
        return [jnp.asarray(list(map(self.candidates.index, value.candidates)))[value.index]]

    def unpack(self, leaves: Iterator[Any]) -> Any:
        index = next(leaves)
        is_known = isinstance(index, np.ndarray)
        return self.candidates[int(index)] if is_known else ChosenResource(self.candidates, index)

    def _join(self, other: Carry) -> Carry | None:
        if isinstance(other, HandleCarry):
            return HandleCarry(tuple(dict.fromkeys(self.candidates + other.candidates)))
        return None


def describe(value: Any) -> Carry:
    """The most static carry of a value that holds no tracer."""
    if isinstance(value, Container):
        return value.carry()
    if isinstance(value, ChosenResource):
        return HandleCarry(value.candidates)
    if tensors.is_tensor(value) and not tensors.is_host(value):
        return ArrayCarry(value.shape, value.dtype)
    return Invariant(value)


def join(a: Carry, b: Carry) -> Carry:
    if a == b and isinstance(a, Invariant):
        return a
    for first, second in ((a, b), (b, a)):
        if first == Invariant(ABSENT):
            return second
    loose_a, loose_b = (
        carry.loosened() if isinstance(carry, Invariant) else carry for carry in (a, b)
    )
    for first, second in ((loose_a, loose_b), (loose_b, loose_a)):
        if first == Invariant(tensors.UNSET) and not isinstance(second, Invariant):
            return second
        if (joined := first._join(second)) is not None:
            return joined
    raise DynamicShapeError(f"A value is {a} at one time and {b} at another")


def join_all(carries: Iterable[Carry]) -> Carry:
    nothing: Carry = Invariant(ABSENT)
    return functools.reduce(join, carries, nothing)


def pack_all(carries: Sequence[Carry], items: Sequence[Any]) -> list[jax.Array]:
    return [leaf for carry, item in zip(carries, items, strict=True) for leaf in carry.pack(item)]


def unpack_all(carries: Sequence[Carry], leaves: Iterable[Any]) -> list[Any]:
    rest = iter(leaves)
    return [carry.unpack(rest) for carry in carries]
