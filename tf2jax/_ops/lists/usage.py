"""Which elements of a TensorArray were written or read, for the errors that depend on that."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._values.checks import require
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import is_tensor, known, to_device

LIMIT = (
    "Inside a compiled loop or branch, it is no error to write an element at a traced index twice,"
    " or to read it again, as under XLA."
)
_WRITABLE, _READABLE, _CLEARED = map(np.int8, range(3))


@dataclasses.dataclass(frozen=True)
class Usage:
    # A state for each element. A gradient array has none, nor one whose size is symbolic.
    states: Resource | None = None
    clear_after_read: bool = False

    @staticmethod
    def of(ctx: Context, size: Any, clear_after_read: bool) -> Usage:
        if not isinstance(size, int):
            return Usage()
        return Usage(ctx.new_resource(np.broadcast_to(_WRITABLE, size)), clear_after_read)

    def write(self, ctx: Context, indices: Any) -> None:
        message = "An element of the TensorArray is written after it was written or read."
        self._advance(ctx, indices, _READABLE, message)

    def read(self, ctx: Context, indices: Any) -> None:
        if self.clear_after_read:
            message = "An element of the TensorArray is read twice, and clear_after_read is set."
            self._advance(ctx, indices, _CLEARED, message)
        else:
            self._advance(ctx, indices, _READABLE, None)

    def _advance(self, ctx: Context, indices: Any, state: np.int8, message: str | None) -> None:
        """With a message, it is an error that an element has reached this state before."""
        if self.states is None:
            return
        listed = np.asarray(indices) if isinstance(indices, int) else known(indices)
        is_known = listed is not None and listed.dtype != object
        is_inside = ctx.state.depth > self.states.depth
        # To follow a loop's counter would slow down every RNN, for a check that never fails.
        if is_inside and not is_known:
            return
        old = ctx.read(self.states)
        if listed is not None and is_known and isinstance(old, np.ndarray):
            # A value that a loop or a branch changes must keep its shape.
            is_first, new = _on_host(old, listed, state, may_grow=not is_inside)
        else:
            is_first, new = _on_device(old, indices, state)
        if message is not None:
            require(is_first, message)
        ctx.write(self.states, new)


def _on_host(old: Any, indices: np.ndarray, state: np.int8, may_grow: bool) -> tuple[Any, Any]:
    """Whether no element had reached the state, and the new states."""
    new = np.pad(old, (0, max(indices.max(initial=-1) + 1 - len(old), 0) if may_grow else 0))
    places = indices[(indices >= 0) & (indices < len(new))]
    is_first = (new[places] < state).all() and len(np.unique(places)) == len(places)
    new[places] = state
    return is_first, new


def _on_device(old: Any, indices: Any, state: np.int8) -> tuple[Any, Any]:
    places = to_device(indices) if is_tensor(indices) else jnp.asarray(indices)
    counts = jnp.zeros(len(old), np.int32).at[places].add(1, mode="drop")
    return counts + (old >= state) <= 1, jnp.where(counts > 0, state, old)
