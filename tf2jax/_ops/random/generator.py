"""The ops of `tf.random.Generator`, whose state is a variable: a counter, then a key."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._ops.arrays.arguments import Dims, as_shape, expect
from tf2jax._ops.random import distributions, rejection, streams, words
from tf2jax._ops.random.streams import Stream
from tf2jax._values.checks import require
from tf2jax._values.precision import from_words
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import host_tensor
from tf2jax.errors import UnsupportedError

_BLOCKS_PER_OUTPUT = 256
_PHILOX_ONLY = "Only with the Philox algorithm."


def _as_state(parts: words.Words) -> Any:
    return from_words(jnp.stack(parts).reshape(-1, 2), np.int64)


def _advance(ctx: Context, variable: Resource, length: int, outputs: Any, start: int = 0) -> Stream:
    """The generator's stream; its state moves on as if it had given that many outputs.

    The counter has `length` elements, from `start` on.
    """
    state = ctx.read(variable)
    expect(
        len(state.shape) == 1 and state.shape[0] > start + length and outputs.shape == (),
        f"Needs a state of {start + length + 1} elements and a scalar count, not the shapes"
        f" {state.shape} and {outputs.shape}.",
    )
    parts, first, end = words.concatenated(state), 2 * start, 2 * (start + length)
    counter = words.add(parts[first:end], words.times(words.split(outputs), _BLOCKS_PER_OUTPUT))
    ctx.write(variable, _as_state((*parts[:first], *counter, *parts[end:])))
    return Stream(parts[end : end + 2], parts[first:end])


@op("RngReadAndSkip", has_effect=True)
def read_and_skip(ctx: Context, variable: Resource, alg: Static, delta: Value) -> Any:
    key, counter = _advance(ctx, variable, streams.counter_length(alg), delta)
    return _as_state((*counter, *key, np.uint32(0), np.uint32(0))[:6])


@op("RngSkip")
def skip(ctx: Context, variable: Resource, algorithm: Static, delta: Value) -> None:
    _advance(ctx, variable, streams.counter_length(algorithm), delta)


def _reserve(ctx: Context, variable: Resource, algorithm: np.ndarray, shape: Dims) -> Stream:
    length = streams.counter_length(algorithm)
    if algorithm == streams.THREEFRY:
        raise UnsupportedError('This op does not support ThreeFry. Use alg="philox".')
    return _advance(ctx, variable, length, host_tensor(math.prod(shape), np.int64))


def _full_integers(stream: Stream, shape: Dims, dtype: np.dtype) -> Any:
    return words.joined(distributions.bits(stream, shape, dtype), dtype)


def _register(name: str, draw: Callable[[Stream, Dims, np.dtype], Any]) -> None:
    @op(name, has_effect=True, limits=_PHILOX_ONLY)
    def rule(
        ctx: Context, variable: Resource, algorithm: Static, shape: Static, *, dtype: np.dtype
    ) -> Any:
        return draw(_reserve(ctx, variable, algorithm, as_shape(shape)), as_shape(shape), dtype)


_register("StatefulUniform", distributions.uniform)
_register("StatefulStandardNormalV2", distributions.normal)
_register("StatefulTruncatedNormal", distributions.truncated_normal)
_register("StatefulUniformFullInt", _full_integers)


@op("StatefulStandardNormal", has_effect=True)
def tagged_normal(ctx: Context, variable: Resource, shape: Static, *, dtype: np.dtype) -> Array:
    """The first form of the op, whose state starts with the algorithm."""
    sizes, tag = as_shape(shape), words.concatenated(ctx.read(variable))[0]
    require(tag == streams.PHILOX, "The generator's algorithm must be Philox.")
    stream = _advance(ctx, variable, 2, host_tensor(math.prod(sizes), np.int64), start=1)
    return distributions.normal(stream, sizes, dtype)


@op("StatefulUniformInt", has_effect=True, limits=_PHILOX_ONLY)
def integers(
    ctx: Context, variable: Resource, algorithm: Static, shape: Static, minval: Array,
    maxval: Array,
) -> Any:  # fmt: skip
    sizes = as_shape(shape)
    draw = functools.partial(distributions.bits, _reserve(ctx, variable, algorithm, sizes))
    return distributions.integers(draw, sizes, minval, maxval)


@op("StatefulRandomBinomial", has_effect=True, limits=_PHILOX_ONLY)
def binomial(
    ctx: Context, variable: Resource, algorithm: Static, shape: Static, counts: Array,
    probs: Array, *, dtype: np.dtype,
) -> Array:  # fmt: skip
    sets, draws = rejection.draws_per_parameter(as_shape(shape), counts, probs)
    stream = _reserve(ctx, variable, algorithm, (50 * sets, draws + 3))
    return rejection.binomial(stream, as_shape(shape), counts, probs, dtype)
