"""The elements of a list as arrays with one row per element, which a traced index can reach."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._values import carries
from tf2jax._values.carries import Carry


def _row_start(buffer: jax.Array, index: Any) -> list[jax.Array]:
    first = jnp.asarray(index)
    return [first] + [jnp.zeros((), first.dtype)] * (buffer.ndim - 1)


def _with_rows(buffer: jax.Array, count: Any) -> jax.Array:
    if buffer.shape[0] == count:
        return buffer
    padding = [(0, count - buffer.shape[0], 0)] + [(0, 0, 0)] * (buffer.ndim - 1)
    return lax.pad(buffer, jnp.zeros((), buffer.dtype), padding)


@dataclasses.dataclass(frozen=True, eq=False)
class Stacked:
    """One buffer for each array of the elements' carry. Rows that were never set are zero."""

    element: Carry
    capacity: Any
    buffers: tuple[jax.Array, ...] = ()

    @staticmethod
    def of(items: Sequence[Any]) -> Stacked:
        element = form_of_items(items)
        runs = [list(run) for _, run in itertools.groupby(items, id)]
        blocks = [
            [lax.broadcast(leaf, (len(run),)) for leaf in element.pack(run[0])] for run in runs
        ]
        return Stacked(element, len(items), tuple(map(jnp.concatenate, zip(*blocks, strict=True))))

    def converted(self, element: Carry, capacity: Any) -> Stacked:
        """With a carry that is no more static than the present one, and another capacity."""
        buffers = [_with_rows(buffer, capacity) for buffer in self.buffers]
        if element != self.element:

            def convert(*leaves: jax.Array) -> list[jax.Array]:
                return element.pack(self.element.unpack(iter(leaves)))

            buffers = (
                jax.vmap(convert)(*buffers)
                if buffers
                else [lax.broadcast(leaf, (capacity,)) for leaf in convert()]
            )
        return Stacked(element, capacity, tuple(buffers))

    def get(self, index: Any) -> Any:
        def row(buffer: jax.Array) -> jax.Array:
            if self.capacity == 0:
                return jnp.zeros(buffer.shape[1:], buffer.dtype)
            sizes, start = (1, *buffer.shape[1:]), _row_start(buffer, index)
            return lax.dynamic_slice(buffer, start, sizes, allow_negative_indices=False).squeeze(0)

        return self.element.unpack(map(row, self.buffers))

    def set(self, index: Any, value: Any) -> Stacked:
        fitting = self.converted(carries.join(self.element, carries.describe(value)), self.capacity)
        if self.capacity == 0:
            return fitting
        buffers = tuple(
            lax.dynamic_update_slice(
                b, leaf[None], _row_start(b, index), allow_negative_indices=False
            )
            for b, leaf in zip(fitting.buffers, fitting.element.pack(value), strict=True)
        )
        return Stacked(fitting.element, self.capacity, buffers)


def form_of_items(items: Sequence[Any]) -> Carry:
    return carries.join_all(map(carries.describe, {id(item): item for item in items}.values()))
