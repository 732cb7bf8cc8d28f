"""Arithmetic on single elements that are only partly known at trace time.

An element is a Python number or bool, a symbolic dimension, UNKNOWN, or a function of one
unknown integer (`Linear` and `Switching`). What cannot be decided comes out as UNKNOWN.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import InconclusiveDimensionOperation


class _Unknown:
    def __repr__(self) -> str:
        return "?"


UNKNOWN: Any = _Unknown()


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """The number of a loop's step: 0, 1, and so on, below `count` if that is known."""

    count: Any = None

    def limits(self) -> tuple[Any, Any]:
        return 0, None if self.count is None else self.count - 1


@dataclasses.dataclass(frozen=True, eq=False)
class TracedScalar:
    """Whatever integer one tracer stands for."""

    tracer: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedScalar) and other.tracer is self.tracer

    def __hash__(self) -> int:
        return id(self.tracer)

    def limits(self) -> tuple[Any, Any]:
        info = np.iinfo(self.tracer.dtype)
        return int(info.min), int(info.max)


@dataclasses.dataclass(frozen=True)
class Linear:
    """`offset + scale * symbol`, where `scale` is a non-zero int. It may wrap around."""

    symbol: Step | TracedScalar
    scale: int
    offset: Any


@dataclasses.dataclass(frozen=True)
class Switching:
    """A truth value that is `before` while the step is below `at`, and `after` from then on."""

    at: Any
    before: Any
    after: Any


def is_number(element: Any) -> bool:
    """Whether the element is a plain number or a symbolic dimension."""
    return not isinstance(element, _Unknown | Linear | Switching)


def may_wrap(element: Any, dtype: Any) -> bool:
    """Whether a `Linear` may leave a dtype's range, so that only its low bits are right.

    A symbolic dimension, or a number of steps that is not known, is taken to be small.
    """
    if not isinstance(element, Linear) or not isinstance(element.offset, int):
        return False
    ends = (element.offset + element.scale * n for n in element.symbol.limits() if type(n) is int)
    return not all(end == wrapped(end, dtype) for end in (*ends, element.offset, element.scale))


def wrapped(element: Any, dtype: Any) -> Any:
    """What is left of an element in an integer dtype."""
    if isinstance(element, Linear):
        scale, offset = wrapped(element.scale, dtype), wrapped(element.offset, dtype)
        return Linear(element.symbol, scale, offset) if scale else offset
    if type(element) is not int:
        return element
    info = np.iinfo(dtype)
    return (element - int(info.min)) % (1 << info.bits) + int(info.min)


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def lifted(*elements: Any) -> Any:
        if not all(map(is_number, elements)):
            return UNKNOWN
        try:
            return function(*elements)
        except (InconclusiveDimensionOperation, ZeroDivisionError):
            return UNKNOWN

    return lifted


def add(a: Any, b: Any) -> Any:
    if isinstance(b, Linear):
        a, b = b, a
    if isinstance(a, Linear) and is_number(b):
        return Linear(a.symbol, a.scale, a.offset + b)
    if isinstance(a, Linear) and isinstance(b, Linear) and a.symbol == b.symbol:
        scale, offset = a.scale + b.scale, a.offset + b.offset
        return Linear(a.symbol, scale, offset) if scale else offset
    return a + b if is_number(a) and is_number(b) else UNKNOWN


def multiply(a: Any, b: Any) -> Any:
    if isinstance(b, Linear):
        a, b = b, a
    if isinstance(a, Linear) and isinstance(b, int):
        return Linear(a.symbol, a.scale * b, a.offset * b) if b else 0
    return a * b if is_number(a) and is_number(b) else UNKNOWN


def negative(a: Any) -> Any:
    return multiply(a, -1)


def subtract(a: Any, b: Any) -> Any:
    return add(a, negative(b))


@_on_numbers
def sign(a: Any) -> Any:
    return 1 if a > 0 else -1 if a < 0 else 0


@_on_numbers
def absolute(a: Any) -> Any:
    return a if a >= 0 else -a


@_on_numbers
def divide(a: Any, b: Any) -> Any:
    """Rounds towards zero, as XLA does."""
    quotient = (a if a >= 0 else -a) // (b if b >= 0 else -b)
    return quotient if (a >= 0) == (b >= 0) else -quotient


@_on_numbers
def remainder(a: Any, b: Any) -> Any:
    size = b if b >= 0 else -b
    return a % size if a >= 0 else -(-a % size)


def maximum(a: Any, b: Any) -> Any:
    if is_number(a) and is_number(b):
        return jax.core.max_dim(a, b)
    return b if less(b, a) is False else a if less(a, b) is False else UNKNOWN


def minimum(a: Any, b: Any) -> Any:
    if is_number(a) and is_number(b):
        return jax.core.min_dim(a, b)
    return a if less(b, a) is False else b if less(a, b) is False else UNKNOWN


_is_less = _on_numbers(lambda a, b: bool(a < b))


def less(a: Any, b: Any) -> Any:
    gap = subtract(b, a)
    if not isinstance(gap, Linear):
        return _is_less(0, gap)
    if not isinstance(gap.symbol, Step):
        return UNKNOWN
    at_first = gap.scale < 0
    at = (gap.offset - gap.scale - 1) // -gap.scale if at_first else -gap.offset // gap.scale + 1
    if _is_less(0, at) is False:
        return not at_first
    if gap.symbol.count is not None and _is_less(at, gap.symbol.count) is False:
        return at_first
    return Switching(maximum(0, at), at_first, not at_first)


def equal(a: Any, b: Any) -> Any:
    if not (is_number(a) and is_number(b)):
        return UNKNOWN
    # Symbolic dimensions compare unequal wherever JAX cannot prove them equal.
    return True if a == b else logical_not(logical_or(less(a, b), less(b, a)))


def logical_not(a: Any) -> Any:
    if isinstance(a, Switching):
        return Switching(a.at, logical_not(a.before), logical_not(a.after))
    return not a if isinstance(a, bool) else UNKNOWN


def logical_and(a: Any, b: Any) -> Any:
    if a is False or b is False:
        return False
    if a is True or b is True:
        return b if a is True else a
    if not isinstance(a, Switching) or (isinstance(b, Switching) and b.after is False):
        a, b = b, a
    if not isinstance(a, Switching):
        return UNKNOWN
    if isinstance(b, Switching) and a.after is False and b.after is False:
        return Switching(minimum(a.at, b.at), logical_and(a.before, b.before), False)
    return Switching(a.at, logical_and(a.before, UNKNOWN), logical_and(a.after, UNKNOWN))


def logical_or(a: Any, b: Any) -> Any:
    return logical_not(logical_and(logical_not(a), logical_not(b)))


def select(which: Any, *cases: Any) -> Any:
    """`cases[which]`, as `lax.select_n`."""
    if isinstance(which, int):
        return cases[min(max(which, 0), len(cases) - 1)]
    if all(case is not UNKNOWN and case == cases[0] for case in cases):
        return cases[0]
    if isinstance(which, Switching) and len(cases) == 2:
        if cases[0] is False:
            return logical_and(which, cases[1])
        if cases[1] is False:
            return logical_and(logical_not(which), cases[0])
    return UNKNOWN
