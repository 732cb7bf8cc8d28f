"""Optionals, in which a branch hands its inner values to its backward pass."""

from __future__ import annotations

from typing import Any

from tf2jax._eval.registry import Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._values.checks import require
from tf2jax._values.variants import Optional


def _optional(value: Any) -> Optional:
    expect(isinstance(value, Optional), f"An optional is needed here, not {value!r}.")
    return value


@op("OptionalFromValue")
def from_value(items: list[Value]) -> Optional:
    return Optional.of(tuple(items))


@op("OptionalNone")
def none() -> Optional:
    return Optional.of(None)


@op("OptionalHasValue")
def has_value(optional: Value) -> Any:
    return _optional(optional).has_value


@op("OptionalGetValue", ignore=["output_shapes"])
def get_value(optional: Value) -> Any:
    expect(_optional(optional).items is not None, "The optional has no value.")
    require(optional.has_value, "The optional has no value.")
    return optional.items
