"""How a value crosses the edge of a loop or a branch, which only arrays can.

A form says what is static about a value, and which arrays hold the rest. Joining two forms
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
from tf2jax._runtime import values
from tf2jax._runtime.resources import ChosenResource, Resource
from tf2jax._runtime.values import ABSENT, Symbolic
from tf2jax.errors import DynamicShapeError

Spec = jax.ShapeDtypeStruct


class Form(abc.ABC):
    @abc.abstractmethod
    def specs(self) -> list[Spec]:
        """The shapes and dtypes of the arrays."""

    @abc.abstractmethod
    def _leaves(self, value: Any) -> list[Any]: ...

    @abc.abstractmethod
    def unpack(self, leaves: Iterator[Any]) -> Any:
        """The value, from as many of `leaves` as this form has."""

    def _join(self, other: Form) -> Form | None:
        return None

    def leaves(self, value: Any) -> list[Any]:
        """A tensor for each spec, still on the host if it was."""
        if isinstance(value, values.Marker):
            return [jnp.zeros(spec.shape, spec.dtype) for spec in self.specs()]
        return self._leaves(value)

    def pack(self, value: Any) -> list[jax.Array]:
        pairs = zip(self.leaves(value), self.specs(), strict=True)
        return [values.to_device(leaf).astype(spec.dtype) for leaf, spec in pairs]


class Container(abc.ABC):
    """A value that holds others: what TensorFlow calls a variant."""

    @abc.abstractmethod
    def form(self) -> Form: ...


def _is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if not (values.is_host(a) and values.is_host(b)) or (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    a, b = (x.elements if isinstance(x, Symbolic) else x for x in (a, b))
    return a.tolist() == b.tolist() if object in (a.dtype, b.dtype) else a.tobytes() == b.tobytes()


@dataclasses.dataclass(frozen=True, eq=False)
class Fixed(Form):
    """Always this very value."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and _is_same(self.value, other.value)

    def __str__(self) -> str:
        is_text = getattr(self.value, "dtype", None) == STRING
        return (
            "a string tensor"
            if is_text
            else str(self.loosened() if values.is_tensor(self.value) else self.value)
        )

    def specs(self) -> list[Spec]:
        return []

    def _leaves(self, value: Any) -> list[Any]:
        return []

    def unpack(self, leaves: Iterator[Any]) -> Any:
        return self.value

    def loosened(self) -> Form:
        """A form that also fits other values of this one's kind, if there is one."""
        if isinstance(self.value, Resource):
            return Choice((self.value,))
        if values.is_host(self.value):
            is_text = self.value.dtype == STRING
            return self if is_text else Dense(self.value.shape, self.value.dtype)
        return describe(self.value)


@dataclasses.dataclass(frozen=True)
class Dense(Form):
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

    def _join(self, other: Form) -> Form | None:
        # Dtypes differ only where an option lets bfloat16 stand in for a wider float.
        if isinstance(other, Dense) and other.shape == self.shape:
            return Dense(self.shape, jnp.promote_types(self.dtype, other.dtype))
        return None


@dataclasses.dataclass(frozen=True)
class Choice(Form):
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

    def _join(self, other: Form) -> Form | None:
        if isinstance(other, Choice):
            return Choice(tuple(dict.fromkeys(self.candidates + other.candidates)))
        return None


def describe(value: Any) -> Form:
    """The most static form of a value that holds no tracer."""
    if isinstance(value, Container):
        return value.form()
    if isinstance(value, ChosenResource):
        return Choice(value.candidates)
    if values.is_tensor(value) and not values.is_host(value):
        return Dense(value.shape, value.dtype)
    return Fixed(value)


def join(a: Form, b: Form) -> Form:
    if a == b and isinstance(a, Fixed):
        return a
    for first, second in ((a, b), (b, a)):
        if first == Fixed(ABSENT):
            return second
    loose_a, loose_b = (form.loosened() if isinstance(form, Fixed) else form for form in (a, b))
    for first, second in ((loose_a, loose_b), (loose_b, loose_a)):
        if first == Fixed(values.UNSET) and not isinstance(second, Fixed):
            return second
        if (joined := first._join(second)) is not None:
            return joined
    raise DynamicShapeError(f"A value is {a} at one time and {b} at another")


def join_all(forms: Iterable[Form]) -> Form:
    nothing: Form = Fixed(ABSENT)
    return functools.reduce(join, forms, nothing)


def pack_all(forms: Sequence[Form], items: Sequence[Any]) -> list[jax.Array]:
    return [leaf for form, item in zip(forms, items, strict=True) for leaf in form.pack(item)]


def unpack_all(forms: Sequence[Form], leaves: Iterable[Any]) -> list[Any]:
    rest = iter(leaves)
    return [form.unpack(rest) for form in forms]
