"""Sizes that are traced, with what is known of their range.

A size is an element in the sense of `elements`: a number, or a `Linear` function of a tracer. Shape
arithmetic keeps that form, so `k - n + n` is the number k again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._values.symbolic_ints import Linear, TracedScalar, is_number, may_wrap
from tf2jax._values.tensors import Symbolic, elements_of, host_tensor, to_device

Range = tuple[Any, Any]
_LARGEST = 2**31 - 1


@dataclasses.dataclass(frozen=True, eq=False)
class Ranged(TracedScalar):
    """A traced integer that lies between two limits."""

    low: Any
    high: Any

    def limits(self) -> Range:
        least, most = super().limits()
        return self.low if is_finite(self.low) else least, self.high if is_finite(
            self.high
        ) else most


def ranged(tracer: Any, low: Any, high: Any) -> Linear:
    return Linear(Ranged(tracer, low, high), 1, 0)


def range_of(size: Any) -> Range:
    if is_number(size):
        return size, size
    if not isinstance(size.symbol, Ranged):
        return -math.inf, math.inf
    ends = [size.scale * end + size.offset for end in (size.symbol.low, size.symbol.high)]
    return (ends[0], ends[1]) if size.scale > 0 else (ends[1], ends[0])


def is_finite(limit: Any) -> bool:
    return not isinstance(limit, float)


def holds_counts(tensor: Any) -> bool:
    """Whether any element is a traced size between known limits, as a padded tensor's is."""
    items = tensor.elements.flat if isinstance(tensor, Symbolic) else ()
    ranges = (range_of(item) for item in items if isinstance(item, Linear))
    return any(isinstance(low, int) and isinstance(high, int) for low, high in ranges)


def value_of(size: Any) -> Any:
    """The size as an int or a traced int32."""
    if is_number(size):
        return size
    tracer = jnp.asarray(size.symbol.tracer)
    if tracer.dtype != np.int64:
        return tracer.astype(np.int32) * size.scale + size.offset
    # A slice may end at "infinity", which must not wrap around.
    return jnp.clip(tracer * size.scale + size.offset, -_LARGEST, _LARGEST).astype(np.int32)


def sizes_in(tensor: Any) -> list[Any]:
    """Each element of a small integer tensor as a size."""
    sizes = elements_of(tensor).ravel().tolist()
    for index, size in enumerate(sizes):
        symbol = getattr(size, "symbol", None)
        # `value_of` computes in the tracer's dtype, which wraps where a wider tensor does not.
        is_followed = isinstance(symbol, TracedScalar) and (
            symbol.tracer.dtype == tensor.dtype or not may_wrap(size, np.int32)
        )
        if not is_number(size) and not is_followed:
            sizes[index] = Linear(TracedScalar(to_device(tensor).ravel()[index]), 1, 0)
    return sizes


def as_tensor(sizes: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Any:
    elements = np.empty(len(sizes), object)
    elements[:] = sizes
    if all(map(is_number, sizes)):
        return host_tensor(elements.reshape(shape), dtype)
    array = jnp.stack([jnp.asarray(value_of(size), dtype) for size in sizes])
    return Symbolic(elements.reshape(shape), np.dtype(dtype), array.reshape(shape))


def _product(a: Range, b: Range) -> Range:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return min(ends), max(ends)


def _quotient(a: Range, b: Range) -> Range:
    if b[0] != b[1] or b[0] <= 0:
        return -math.inf, math.inf
    low, high = (end // b[0] if is_finite(end) else end for end in a)
    return low, high


# From the ranges of two operands to that of the result.
RANGE_RULES: dict[str, Callable[[Range, Range], Range]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": _product,
    "floor_divide": _quotient,
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
}


def with_range(op: str, inputs: Sequence[Any], result: Any) -> Any:
    """The result of arithmetic on two scalars, with its range if that follows from theirs."""
    is_scalar = getattr(result, "shape", None) == () and result.dtype in (np.int32, np.int64)
    if not is_scalar or isinstance(result, np.ndarray):
        return result
    (own,), operands = elements_of(result).ravel(), [elements_of(x).item() for x in inputs]
    has_range = any(isinstance(getattr(x, "symbol", None), Ranged) for x in operands)
    if is_number(own) or isinstance(own, Linear) or not (has_range or op == "minimum"):
        return result
    ranges = [
        range_of(x) if isinstance(x, int | Linear) else (-math.inf, math.inf) for x in operands
    ]
    if not all(isinstance(end, int | float) for ends in ranges for end in ends):
        return result
    low, high = RANGE_RULES[op](*ranges)
    limits = np.iinfo(result.dtype)
    if high > limits.max or (is_finite(low) and low < limits.min):
        return result
    array = to_device(result)
    return Symbolic(np.array(ranged(array, low, high)), np.dtype(result.dtype), array)
