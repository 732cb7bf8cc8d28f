"""Reading and writing the part of an array that a slice selects."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import Array


@dataclasses.dataclass(frozen=True)
class Span:
    """`size` positions on one axis, from the lowest at `start`, which alone may be traced."""

    start: Any
    size: Any
    step: int = 1
    is_reversed: bool = False

    @property
    def extent(self) -> Any:
        return jax.core.max_dim(0, (self.size - 1) * self.step + 1)


def _starts(spans: Sequence[Span]) -> list[Array]:
    traced = [span.start for span in spans if isinstance(span.start, jax.Array)]
    dtype = jnp.result_type(jnp.int32, *traced)
    return [jnp.asarray(span.start, dtype) for span in spans]


def _in_order(x: Array, spans: Sequence[Span]) -> Array:
    axes = [axis for axis, span in enumerate(spans) if span.is_reversed]
    return lax.rev(x, axes) if axes else x


def read(x: Array, spans: Sequence[Span]) -> Array:
    if any(span.size == 0 for span in spans):
        return jnp.zeros([span.size for span in spans], x.dtype)
    is_traced = [isinstance(span.start, jax.Array) for span in spans]
    if any(is_traced):
        # Only the traced axes, so that a loop can recognise the slice that each step takes.
        moved = [s if t else Span(0, n) for s, t, n in zip(spans, is_traced, x.shape, strict=True)]
        extents = [span.extent for span in moved]
        x = lax.dynamic_slice(x, _starts(moved), extents, allow_negative_indices=False)
    starts = [0 if traced else span.start for span, traced in zip(spans, is_traced, strict=True)]
    limits = [start + span.extent for start, span in zip(starts, spans, strict=True)]
    steps = [span.step for span in spans]
    if tuple(span.size for span in spans) != x.shape:
        x = lax.slice(x, starts, limits, None if set(steps) == {1} else steps)
    return _in_order(x, spans)


def write(x: Array, spans: Sequence[Span], value: Array) -> Array:
    sizes = [span.size for span in spans]
    if 0 in sizes:
        return x
    value, starts = _in_order(value.reshape(sizes), spans), _starts(spans)
    if any(span.step != 1 for span in spans):
        gaps = [(0, 0, span.step - 1) for span in spans]
        is_written = lax.pad(jnp.ones(sizes, bool), False, gaps)
        old = lax.dynamic_slice(x, starts, is_written.shape, allow_negative_indices=False)
        value = lax.select(is_written, lax.pad(value, jnp.zeros((), x.dtype), gaps), old)
    return lax.dynamic_update_slice(x, value, starts, allow_negative_indices=False)
