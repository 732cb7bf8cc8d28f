"""Wide unsigned integers as tuples of uint32 arrays, lowest word first."""

from __future__ import annotations

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._values.precision import from_words, to_words
from tf2jax._values.tensors import to_device

Words = tuple[Any, ...]


def extended(value: Any) -> jax.Array:
    """An integer tensor, extended to 64 bits, as words on a last axis."""
    array = to_device(value)
    if array.dtype.itemsize == 8:
        return to_words(array)
    high = jnp.where(array < 0, np.uint32(0xFFFFFFFF), np.uint32(0))
    return jnp.stack([array.astype(np.uint32), high], -1)


def split(value: Any) -> Words:
    return tuple(jnp.unstack(extended(value), axis=-1))


def concatenated(value: Any) -> Words:
    """The 64-bit elements of a short vector, as the scalar words of one long number."""
    return tuple(jnp.unstack(extended(value).ravel()))


def joined(words: Words, dtype: np.dtype) -> jax.Array:
    """A tensor of a 32-bit or 64-bit dtype."""
    return from_words(jnp.stack(words[: dtype.itemsize // 4], -1), dtype)


def add(a: Words, b: Words, carry: Any = False) -> Words:
    """The sum, which wraps around at the length of `a`."""
    total = []
    for x, y in itertools.zip_longest(a, b, fillvalue=np.uint32(0)):
        total.append(x + y + jnp.asarray(carry, np.uint32))
        carry = (total[-1] < x) | ((total[-1] == x) & carry)
    return tuple(total)


def subtract(a: Words, b: Words) -> Words:
    return add(a, tuple(~word for word in b), True)


def times(a: Words, factor: int) -> Words:
    """The low 64 bits of a product with a factor of one word."""
    low, high = (*a, np.uint32(0))[:2]
    word = jnp.full_like(low, np.uint32(factor))
    return low * word, high * word + lax.mulhi(low, word)


def less(a: Words, b: Words) -> jax.Array:
    return (a[1] < b[1]) | ((a[1] == b[1]) & (a[0] < b[0]))
