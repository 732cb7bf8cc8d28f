"""ThreeFry streams. Only TensorFlow's XLA kernels have them, and they make floats their own way."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import threefry2x32_p

from tf2jax._ops.arrays.arguments import Dims, replaced
from tf2jax._ops.random.distributions import FLOAT32, box_muller, fraction, sampler
from tf2jax._ops.random.streams import Stream
from tf2jax._ops.random.words import Words


def _pairs(stream: Stream, shape: Dims) -> Words:
    counter = stream.skip(lax.iota(np.uint32, math.prod(shape)).reshape(shape)).counter
    return tuple(threefry2x32_p.bind(*jnp.broadcast_arrays(*stream.key, *counter)))


class _Halves:
    """A shape as pairs of neighbours along its first even axis, or else along its longest."""

    def __init__(self, shape: Dims) -> None:
        self.shape, self.sizes = shape, shape or (1,)
        even = [axis for axis, size in enumerate(self.sizes) if size % 2 == 0]
        self.axis = even[0] if even else self.sizes.index(max(self.sizes))
        self.length = (self.sizes[self.axis] + 1) // 2
        self.half = replaced(self.sizes, self.axis, self.length, 1)
        self.paired = replaced(self.sizes, self.axis, self.length, 2)

    def join(self, halves: Sequence[jax.Array]) -> jax.Array:
        both = lax.concatenate(halves, self.axis + 1)
        both = both.reshape(replaced(self.sizes, self.axis, 2 * self.length))
        return lax.slice_in_dim(both, 0, self.sizes[self.axis], axis=self.axis).reshape(self.shape)


@sampler
def bits(stream: Stream, shape: Dims, dtype: np.dtype) -> Words:
    if dtype.itemsize == 8:
        return _pairs(stream, shape)
    halves = _Halves(shape)
    return (halves.join(_pairs(stream, halves.half)),)


def to_uniform(drawn: Words, dtype: np.dtype) -> jax.Array:
    """A float32 from one word or a float64 from two. XLA takes the top bits, but for float16."""
    if dtype == np.float16:
        return (drawn[0] & 0x3FF).astype(FLOAT32) * 2.0**-10
    if len(drawn) == 2:
        return fraction(drawn[1], drawn[0] >> 12, 32, 20)
    return (drawn[0] >> 9).astype(FLOAT32) * 2.0**-23


def _rounded(numbers: jax.Array, dtype: np.dtype) -> jax.Array:
    if dtype == jnp.bfloat16:
        # Rounding towards zero keeps a uniform number below 1.
        numbers = (numbers.view(np.uint32) & np.uint32(0xFFFF0000)).view(FLOAT32)
    return numbers.astype(dtype)


def _unrounded_uniform(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    return to_uniform(bits(stream, shape, dtype), dtype)


@sampler
def uniform(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    return _rounded(_unrounded_uniform(stream, shape, dtype), dtype)


@sampler
def normal(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    halves = _Halves(shape)
    numbers = jnp.split(_unrounded_uniform(stream, halves.paired, dtype), 2, halves.axis + 1)
    return _rounded(halves.join(box_muller(*numbers)), dtype)


@sampler
def truncated_normal(stream: Stream, shape: Dims, dtype: np.dtype) -> jax.Array:
    centred = (2 * _unrounded_uniform(stream, shape, dtype) - 1) * math.erf(math.sqrt(2))
    return _rounded(jnp.clip(math.sqrt(2) * lax.erf_inv(centred), -2, 2), dtype)
