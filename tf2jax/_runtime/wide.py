"""Handling a tensor that may be `Wide`, in a rule that takes its inputs as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax

from tf2jax._runtime import checks
from tf2jax._runtime.values import Wide, to_device, to_words


def as_array(value: Any) -> jax.Array:
    """`to_device`, with a warning if that drops high bits."""
    if isinstance(value, Wide) and (ctx := checks.running.get(None)) is not None:
        ctx.warn_of_overflow()
    return to_device(value)


def rearranged(move: Callable[..., jax.Array], *tensors: Any) -> jax.Array | Wide:
    """Keeps all bits, for a function that only moves elements along the leading axes."""
    for tensor in tensors:
        if isinstance(tensor, Wide):
            return Wide(move(*map(to_words, tensors)), tensor.dtype)
    return move(*map(to_device, tensors))
