"""Choosing classes, and shuffling."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array, Value, op
from tf2jax._ops.arrays.arguments import Dims, as_shape, expect
from tf2jax._ops.arrays.gather import take_slices
from tf2jax._ops.random import distributions, words
from tf2jax._ops.random.streams import Stream
from tf2jax._ops.random.words import Words
from tf2jax._values.checks import require


def multinomial(stream: Stream, logits: Array, count: np.ndarray) -> Array:
    expect(
        logits.ndim == 2 and logits.shape[1] != 0 and count.ndim == 0,
        f"Needs a matrix of logits and a scalar count, not {logits.shape} and {count}.",
    )
    shape = (logits.shape[0], *as_shape(count))
    return _classes_at(distributions.uniform(stream, shape, distributions.FLOAT64), logits)


@jax.jit
def _classes_at(shares: Array, logits: Array) -> Array:
    logits = lax.stop_gradient(logits).astype(shares.dtype)
    is_finite = jnp.isfinite(logits)
    highest = jnp.max(logits, 1, keepdims=True, where=is_finite, initial=-jnp.inf)
    weights = jnp.where(is_finite, jnp.exp(logits - highest), 0)
    # A parallel sum rounds each total its own way, which must not give weight to an excluded class.
    totals = lax.cummax(jnp.where(weights > 0, jnp.cumsum(weights, 1), 0), 1)
    search = functools.partial(jnp.searchsorted, side="right")
    return jax.vmap(search)(totals, shares * totals[:, -1:])


@jax.jit
def shuffle(stream: Stream, x: Array) -> Array:
    """Fisher and Yates's shuffle of the first axis."""
    if x.ndim == 0 or x.size == 0:
        return x
    order = lax.iota(np.uint32, x.shape[0])
    partners = order + stream.words(x.shape[0]) % (order[::-1] + 1)

    # XLA updates in place only if each step reads after it writes, so it reads for the next one.
    def swap(state: Any, places: Any) -> tuple[Any, Array]:
        (order, displaced, chosen), (partner, next_position, next_partner) = state, places
        order = order.at[partner].set(displaced)
        return (order, order[next_position], order[next_partner]), chosen

    places = partners, jnp.roll(order, -1), jnp.roll(partners, -1)
    return take_slices(
        x, manual_axes.scan(swap, (order, order[0], partners[0]), places)[1][:, None]
    )


def _rotated(x: Array, distance: Any, width: Array) -> Array:
    return ((x << distance) | (x >> (width - distance))) & _mask(width)


def _mask(width: Array) -> Array:
    return np.uint32(0xFFFFFFFF) >> (32 - width)


def _round_keys(seed: Words, width: Array, rounds: int) -> list[Array]:
    keys = [word & _mask(width) for word in seed]
    for i in range(rounds - 3):
        constant = np.uint32(0xFFFFFFFC) ^ ((np.uint32(0x192C0EF5) & _mask(width)) >> i & 1)
        mixed = _rotated(keys[-1], width - 3, width) ^ _rotated(keys[-1], width - 4, width)
        keys.append((constant ^ keys[-3] ^ mixed) & _mask(width))
    return keys


@functools.partial(jax.jit, static_argnames="rounds")
def _permuted(index: Words, seed: Words, highest: Words, rounds: int) -> Words:
    """Encrypt with the Simon cipher, in the narrowest block that will do, until in range."""
    low, high = words.subtract(highest, (np.uint32(1), np.uint32(0)))
    length = jnp.where(high > 0, 64 - lax.clz(high), 32 - lax.clz(low))
    width = jnp.where((highest[0] | highest[1]) == 0, 8, jnp.maximum((length + 1) // 2, 8))
    keys = _round_keys(seed, width, rounds)

    def encrypt(number: Words) -> Words:
        right = number[0] & _mask(width)
        left = ((number[0] >> width) | (number[1] << (32 - width))) & _mask(width)
        for key in keys:
            mixed = _rotated(right, 1, width) & _rotated(right, 8, width)
            left, right = right, left ^ mixed ^ _rotated(right, 2, width) ^ key
        return right | (left << width), left >> (32 - width)

    # An index beyond the highest may lie on a cycle that never comes back into range.
    is_valid = ~words.less(highest, index)
    return manual_axes.while_loop(
        lambda x: is_valid & words.less(highest, x), encrypt, encrypt(index)
    )


@op("RandomIndexShuffle")
def index_shuffle(
    index: Value, seed: Value, max_index: Value, *, rounds: int, dtype: np.dtype
) -> Any:
    expect(4 <= rounds <= 1000 and rounds % 2 == 0, f"rounds={rounds} must be even, 4 to 1000.")
    shapes: set[Dims] = {index.shape, seed.shape[:-1], max_index.shape} - {()}
    shape = shapes.pop() if shapes else ()
    expect(
        not shapes and len(shape) <= 1 and seed.shape[-1:] == (3,),
        f"The shapes {index.shape}, {seed.shape} and {max_index.shape} do not fit together.",
    )
    first, highest = words.split(index), words.split(max_index)
    require(
        ~words.less(highest, first) & ((highest[1] >> 31 == 0) | (dtype.kind == "u")),
        "Needs 0 <= index <= max_index.",
    )
    inputs = first, jnp.unstack(words.extended(seed)[..., 0], axis=-1), highest
    inputs = jax.tree.map(lambda word: jnp.broadcast_to(word, shape), inputs)
    permuted = functools.partial(_permuted, rounds=rounds)
    result = (jax.vmap(permuted) if shape else permuted)(*inputs)
    return words.joined(result, dtype)
