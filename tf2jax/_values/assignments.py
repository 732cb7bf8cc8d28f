"""The derivative of a variable after an assignment."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._values.tensors import is_traced


@jax.custom_jvp
def _zeros(x: jax.Array) -> jax.Array:
    # Under `vmap` a value must be batched if its tangent is. XLA folds the choice away.
    return lax.select(False, x, jnp.zeros_like(x))


_zeros.defjvp(lambda primals, tangents: (_zeros(*primals), -tangents[0]))


def assigned(old: Any, new: Any) -> Any:
    """`new`, with the derivative of `old`.

    In TensorFlow no gradient flows through an assignment, and each read of a variable, before or
    after it, adds to that variable's gradient.
    """
    is_float = isinstance(new, jax.Array) and jnp.issubdtype(new.dtype, jnp.inexact)
    if not (is_float and (is_traced(old) or is_traced(new))):
        return new
    new = lax.stop_gradient(new)
    fits = is_traced(old) and (old.shape, old.dtype) == (new.shape, new.dtype)
    # Unlike adding zero, subtracting it keeps the sign of a zero.
    return new - _zeros(old) if fits else new
