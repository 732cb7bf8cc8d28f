"""The gradient of a 16-bit element that is used many times, summed in float32.

JAX would sum it in 16 bits, where a few hundred terms leave no correct digit.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from tf2jax._eval.registry import Array
from tf2jax._ops.math.common import Function, is_half, widened, with_tangents


def repeated(move: Function, x: Array, *indices: Array) -> Array:
    """`move(x, *indices)`, which copies elements of `x`."""
    if not is_half(x):
        return move(x, *indices)

    def term(tangent: Array, result: Array, x: Array, *indices: Array) -> Array:
        return move(widened(tangent), *indices)

    return with_tangents(move, term, *[None] * len(indices))(x, *indices)


def broadcast(x: Array, shape: Any) -> Array:
    return x if x.shape == shape else repeated(lambda x: jnp.broadcast_to(x, shape), x)


def broadcasting(function: Function) -> Function:
    """For a function whose arguments broadcast."""

    def apply(*arrays: Array) -> Array:
        if not any(map(is_half, arrays)):
            return function(*arrays)
        shape = jnp.broadcast_shapes(*(x.shape for x in arrays))
        return function(*(broadcast(x, shape) if is_half(x) else x for x in arrays))

    return apply
