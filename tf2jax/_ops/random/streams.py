"""Philox, the counter-based generator behind all of TensorFlow's CPU samplers."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.random import words
from tf2jax._ops.random.words import Words

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_KEY_FOR_SEEDS = 0x3EC8F720, 0x02461E29


@jax.jit
def _philox(key: Words, counter: Words) -> jax.Array:
    def one_round(_: Any, state: tuple[Words, Words]) -> tuple[Words, Words]:
        key, block = state
        low_a, high_a = words.times(block[:1], _MULTIPLIERS[0])
        low_b, high_b = words.times(block[2:3], _MULTIPLIERS[1])
        block = high_b ^ block[1] ^ key[0], low_b, high_a ^ block[3] ^ key[1], low_a
        return (key[0] + np.uint32(_KEY_STEPS[0]), key[1] + np.uint32(_KEY_STEPS[1])), block

    start = key, tuple(jnp.broadcast_arrays(*counter))
    return jnp.stack(manual_axes.fori_loop(0, 10, one_round, start)[1], -1)


class Stream(NamedTuple):
    """A place in a sequence of random blocks, or with an array of counters many places."""

    key: Words
    counter: Words

    def skip(self, count: Any, stride: int = 1) -> Stream:
        """The place `count * stride` blocks further on."""
        distance = words.times((jnp.asarray(count).astype(np.uint32),), stride)
        return Stream(self.key, words.add(self.counter, distance))

    def block(self) -> jax.Array:
        """The four words at this place, on a last axis."""
        return _philox(self.key, self.counter)

    def blocks(self, count: Any) -> jax.Array:
        return self.skip(lax.iota(np.uint32, count)).block()

    def words(self, count: Any) -> jax.Array:
        return self.blocks((count + 3) // 4).ravel()[:count]


def from_seed(seed: Any) -> Stream:
    """The stream of a stateless op, whose seed is scrambled so that similar seeds are unrelated."""
    expect(seed.shape == (2,), f"The seed must have shape (2,), not {seed.shape}.")
    scrambler = Stream(tuple(map(np.uint32, _KEY_FOR_SEEDS)), words.concatenated(seed))
    mixed = tuple(jnp.unstack(scrambler.block()))
    zero = jnp.zeros_like(mixed[0])
    return Stream(mixed[:2], (zero, zero, *mixed[2:]))


def from_rng(key: jax.Array) -> Stream:
    bits = tuple(jnp.unstack(jax.random.bits(key, (6,), np.uint32)))
    return Stream(bits[:2], bits[2:])


def counter_length(algorithm: np.ndarray) -> int:
    """The number of 64-bit elements in the algorithm's counter."""
    expect(
        algorithm.ndim == 0 and algorithm.item() in (PHILOX, THREEFRY, AUTO_SELECT),
        f"There is no random algorithm {algorithm}.",
    )
    return 1 if algorithm == THREEFRY else 2


def from_key(key: Any, counter: Any, algorithm: np.ndarray) -> Stream:
    length = counter_length(algorithm)
    expect(
        key.shape == (1,) and len(counter.shape) == 1 and counter.shape[0] >= length,
        f"The key and counter need shapes (1,) and ({length},), not {key.shape}, {counter.shape}.",
    )
    return Stream(words.concatenated(key), words.concatenated(counter)[: 2 * length])
