"""The stateless random ops, which take a seed, or a key and a counter."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._ops.arrays.arguments import as_shape
from tf2jax._ops.random import (
    bounded_normal,
    choices,
    distributions,
    rejection,
    streams,
    threefry,
    words,
)
from tf2jax._ops.random.streams import Stream
from tf2jax._values.precision import from_words
from tf2jax.errors import UnsupportedError

_ONE_THREAD = "Gives the numbers of TensorFlow on one thread; its own vary with the threads."
_PHILOX_ONLY = "Only with the Philox algorithm."


@op("StatelessRandomGetAlg")
def get_algorithm() -> int:
    return streams.PHILOX


@op("StatelessRandomGetKeyCounter")
def get_key_counter(seed: Value) -> list[Any]:
    parts = streams.from_seed(seed)
    return [from_words(jnp.stack(part).reshape(-1, 2), np.uint64) for part in parts]


@op("StatelessRandomGetKeyCounterAlg")
def get_key_counter_algorithm(seed: Value) -> list[Any]:
    return [*get_key_counter(seed), get_algorithm()]


def _samplers(algorithm: np.ndarray) -> ModuleType:
    return threefry if algorithm == streams.THREEFRY else distributions


def _philox(key: Any, counter: Any, algorithm: np.ndarray) -> Stream:
    stream = streams.from_key(key, counter, algorithm)
    if algorithm == streams.THREEFRY:
        raise UnsupportedError('This op does not support ThreeFry. Use alg="philox".')
    return stream


def _register_floats(name: str, distribution: str) -> None:
    @op(name)
    def seeded(shape: Static, seed: Value, *, dtype: np.dtype) -> Array:
        return getattr(distributions, distribution)(streams.from_seed(seed), as_shape(shape), dtype)

    @op(f"{name}V2")
    def keyed(shape: Static, key: Value, counter: Value, alg: Static, *, dtype: np.dtype) -> Array:
        stream = streams.from_key(key, counter, alg)
        return getattr(_samplers(alg), distribution)(stream, as_shape(shape), dtype)


_register_floats("StatelessRandomUniform", "uniform")
_register_floats("StatelessRandomNormal", "normal")
_register_floats("StatelessTruncatedNormal", "truncated_normal")


@op("StatelessRandomUniformFullInt")
def full_integers(shape: Static, seed: Value, *, dtype: np.dtype) -> Any:
    return words.joined(distributions.bits(streams.from_seed(seed), as_shape(shape), dtype), dtype)


@op("StatelessRandomUniformFullIntV2")
def full_integers_v2(
    shape: Static, key: Value, counter: Value, alg: Static, *, dtype: np.dtype
) -> Any:
    stream = streams.from_key(key, counter, alg)
    return words.joined(_samplers(alg).bits(stream, as_shape(shape), dtype), dtype)


@op("StatelessRandomUniformInt")
def integers(shape: Static, seed: Value, minval: Array, maxval: Array) -> Any:
    draw = functools.partial(distributions.bits, streams.from_seed(seed))
    return distributions.integers(draw, as_shape(shape), minval, maxval)


@op("StatelessRandomUniformIntV2")
def integers_v2(
    shape: Static, key: Value, counter: Value, alg: Static, minval: Array, maxval: Array
) -> Any:
    draw = functools.partial(_samplers(alg).bits, streams.from_key(key, counter, alg))
    return distributions.integers(draw, as_shape(shape), minval, maxval)


@op("StatelessRandomGammaV2", needs_x64=True)
def gamma(shape: Static, seed: Value, alpha: Array) -> Array:
    return rejection.gamma(streams.from_seed(seed), as_shape(shape), alpha)


@op("StatelessRandomGammaV3", limits=_PHILOX_ONLY, needs_x64=True)
def gamma_v3(shape: Static, key: Value, counter: Value, alg: Static, alpha: Array) -> Array:
    return rejection.gamma(_philox(key, counter, alg), as_shape(shape), alpha)


@op("StatelessRandomPoisson", needs_x64=True)
def poisson(shape: Static, seed: Value, rate: Array, *, dtype: np.dtype) -> Array:
    return rejection.poisson(streams.from_seed(seed), as_shape(shape), rate, dtype)


@op("StatelessRandomBinomial", needs_x64=True)
def binomial(shape: Static, seed: Value, counts: Array, probs: Array, *, dtype: np.dtype) -> Array:
    return rejection.binomial(streams.from_seed(seed), as_shape(shape), counts, probs, dtype)


@op("StatelessMultinomial", limits=_ONE_THREAD, needs_x64=True)
def multinomial(logits: Array, num_samples: Static, seed: Value) -> Array:
    return choices.multinomial(streams.from_seed(seed), logits, num_samples)


@op("StatelessParameterizedTruncatedNormal", limits=_ONE_THREAD)
def parameterized_truncated_normal(
    shape: Static, seed: Value, *parameters: Array, dtype: np.dtype
) -> Array:
    return bounded_normal.in_turn(streams.from_seed(seed), as_shape(shape), dtype, *parameters)


@op("StatelessShuffle", moves_data=True, limits=_PHILOX_ONLY)
def shuffle(x: Array, key: Value, counter: Value, alg: Static) -> Array:
    return choices.shuffle(_philox(key, counter, alg), x)


@op(
    "StochasticCastToInt",
    limits="Draws as TensorFlow's XLA kernel does; the CPU's draws vary with the processor.",
)
def stochastic_cast(
    x: Array, key: Value, counter: Value, alg: Static, *, Tin: np.dtype, Tout: np.dtype
) -> Array:
    drawn = _samplers(alg).bits(streams.from_key(key, counter, alg), x.shape, Tin)
    noise = threefry.to_uniform(drawn, Tin)
    x = x.astype(noise.dtype)
    rounded = jnp.floor(jnp.where(x < 0, x + noise, x + 1 - noise))
    # The conversion saturates and takes NaN to zero, as TensorFlow's kernels do.
    return jnp.where(x == jnp.floor(x), x, rounded).astype(Tout)
