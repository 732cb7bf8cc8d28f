"""Uniform and normal numbers from a Philox stream, as TensorFlow's CPU kernels make them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._ops.arrays.arguments import Dims, expect
from tf2jax._ops.random import words
from tf2jax._ops.random.streams import Stream
from tf2jax._ops.random.words import Words
from tf2jax._values.checks import require

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

sampler = functools.partial(jax.jit, static_argnames=("shape", "dtype"))


def per_block(dtype: np.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 4


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Half types are computed in float32 and then rounded."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def fraction(high: jax.Array, low: jax.Array, high_bits: int, low_bits: int) -> jax.Array:
    """The float64 in [0, 1) that has these binary digits."""
    return (high.astype(FLOAT64) + low.astype(FLOAT64) * 2.0**-low_bits) * 2.0**-high_bits


def to_uniform(bits: jax.Array, dtype: np.dtype) -> jax.Array:
    """Numbers in [0, 1) from the words on the last axis."""
    if dtype == FLOAT64:
        return fraction(bits[..., ::2] & 0xFFFFF, bits[..., 1::2], 20, 32)
    digits = jnp.finfo(dtype).nmant
    return ((bits & (2**digits - 1)).astype(FLOAT32) * 2.0**-digits).astype(dtype)


def _angle(turns: jax.Array) -> jax.Array:
    if turns.dtype == FLOAT64:
        return 2 * math.pi * turns
    # TensorFlow multiplies in float64. The product of two 12-bit heads is exact in float32.
    head, head_of_tau = jnp.floor(turns * 4096) / 4096, 3217 / 512
    rest = (turns - head) * head_of_tau + turns * (2 * math.pi - head_of_tau)
    return head * head_of_tau + rest


def box_muller(first: jax.Array, second: jax.Array) -> tuple[jax.Array, jax.Array]:
    radius, angle = jnp.sqrt(-2 * jnp.log(jnp.maximum(first, 1e-7))), _angle(second)
    return jnp.sin(angle) * radius, jnp.cos(angle) * radius


def to_normal(bits: jax.Array, dtype: np.dtype) -> jax.Array:
    """Normal numbers in the working dtype, from the words on the last axis."""
    numbers = to_uniform(bits, working_dtype(dtype))
    return jnp.stack(box_muller(numbers[..., ::2], numbers[..., 1::2]), -1).reshape(numbers.shape)


def _block_count(shape: Dims, dtype: np.dtype) -> Any:
    return (math.prod(shape) + per_block(dtype) - 1) // per_block(dtype)


def _first(numbers: jax.Array, shape: Dims) -> jax.Array:
    return lax.slice(numbers.ravel(), [0], [math.prod(shape)]).reshape(shape)


@sampler
def uniform(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    return _first(to_uniform(stream.blocks(_block_count(shape, dtype)), dtype), shape)


@sampler
def normal(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    numbers = to_normal(stream.blocks(_block_count(shape, dtype)), dtype)
    return _first(numbers, shape).astype(dtype)


@sampler
def truncated_normal(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    """Each group of outputs takes the first numbers within 2 of its own part of the stream."""
    count, width = _block_count(shape, dtype), per_block(dtype)
    groups = stream.skip(lax.iota(np.uint32, count), 64 * width)

    def draw(state: Any) -> Any:
        step, filled, numbers = state
        for candidate in jnp.split(to_normal(groups.skip(step).block(), dtype), width, 1):
            numbers = jnp.where(filled == lax.iota(np.int32, width)[None], candidate, numbers)
            filled += jnp.abs(candidate) < 2
        return step + 1, filled, numbers

    empty = jnp.zeros((count, width), working_dtype(dtype))
    start = 0, jnp.zeros((count, 1), np.int32), empty
    numbers = manual_axes.while_loop(lambda state: jnp.any(state[1] < width), draw, start)[2]
    return _first(numbers, shape).astype(dtype)


@sampler
def bits(stream: Stream, shape: Dims, dtype: np.dtype) -> Words:
    """One word per element, or two for a 64-bit dtype."""
    blocks, length = stream.blocks(_block_count(shape, dtype)), 4 // per_block(dtype)
    return tuple(_first(blocks[:, i::length], shape) for i in range(length))


def check_bounds(minval: jax.Array, maxval: jax.Array, shape: Dims) -> None:
    expect(minval.shape == maxval.shape == (), "minval and maxval must be scalars.")
    if 0 not in shape:
        require(minval < maxval, "Needs minval < maxval.")


def integers(
    draw: Callable[[Dims, np.dtype], Words], shape: Dims, minval: jax.Array, maxval: jax.Array
) -> jax.Array:
    """Integers in [minval, maxval), as remainders of the bits that `draw` gives."""
    check_bounds(minval, maxval, shape)
    dtype, unsigned = minval.dtype, np.dtype(f"u{minval.dtype.itemsize}")
    rest = words.joined(draw(shape, dtype), unsigned) % (maxval - minval).view(unsigned)
    return minval + rest.view(dtype)
