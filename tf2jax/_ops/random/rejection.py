"""Gamma, Poisson and binomial numbers, by the methods of TensorFlow's CPU kernels.

Every output has its own part of the stream. As in TensorFlow, they are computed in float64.
"""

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
from tf2jax._eval.registry import Array
from tf2jax._ops.arrays.arguments import Dims, expect
from tf2jax._ops.random.distributions import FLOAT64, sampler, to_normal, to_uniform
from tf2jax._ops.random.streams import Stream

# Only parameters for which TensorFlow would never return get this far.
_MOST_ATTEMPTS = 1000
_BLOCKS_PER_OUTPUT = 256


def draws_per_parameter(shape: Dims, *parameters: Array) -> tuple[Any, Any]:
    """How many sets of parameters there are, and how many draws the shape asks of each."""
    ending = jnp.broadcast_shapes(*(parameter.shape for parameter in parameters))
    start = len(shape) - len(ending)
    expect(
        start >= 0 and shape[start:] == ending,
        f"The shape {shape} must end with that of the parameters, {ending}.",
    )
    return math.prod(ending), math.prod(shape[:start])


def _spread(shape: Dims, *parameters: Array) -> tuple[Any, ...]:
    """Each output's place in the stream, where parameters take turns, and its parameters."""
    places = lax.iota(np.uint32, math.prod(shape)).reshape(draws_per_parameter(shape, *parameters))
    spread = [jnp.broadcast_to(lax.stop_gradient(parameter), shape) for parameter in parameters]
    return places.T.reshape(shape), *spread


def _until_accepted(attempt: Callable[[Any, Any], Any], state: Any, is_settled: Array) -> Any:
    """Repeat `accepted, state = attempt(number, state)`; each element stops when accepted."""

    def step(carry: Any) -> Any:
        number, is_done, state = carry
        accepted, new = attempt(number, state)
        state = jax.tree.map(functools.partial(jnp.where, is_done), state, new)
        return number + 1, is_done | accepted, state

    def goes_on(carry: Any) -> Array:
        return (carry[0] < _MOST_ATTEMPTS) & ~jnp.all(carry[1])

    return manual_axes.while_loop(goes_on, step, (0, is_settled, state))[2]


def _two_uniforms(stream: Stream) -> tuple[Array, ...]:
    return jnp.unstack(to_uniform(stream.block(), FLOAT64), axis=-1)[::-1]


def _next_number(
    convert: Any, stream: Stream, used: Array, spare: Array, is_wanted: Any = True
) -> tuple[Array, Array, Array]:
    """A block gives two numbers: the last first, and a spare, which is NaN once it is spent."""
    later, first = jnp.unstack(convert(stream.skip(used).block(), FLOAT64), axis=-1)
    is_spent = jnp.isnan(spare)
    new_spare = jnp.where(is_wanted, jnp.where(is_spent, later, jnp.nan), spare)
    return jnp.where(is_spent, first, spare), used + (is_spent & is_wanted), new_spare


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
@functools.partial(jax.jit, static_argnums=1)
def gamma(stream: Stream, shape: Dims, concentration: Array) -> Array:
    """Marsaglia and Tsang's method."""
    places, alpha = _spread(shape, concentration.astype(FLOAT64))
    stream = stream.skip(places, _BLOCKS_PER_OUTPUT)
    d = alpha + jnp.where(alpha < 1, 2 / 3, -1 / 3)
    c = 1 / 3 / jnp.sqrt(d)

    def attempt(_: Any, state: Any) -> Any:
        _, used, spare_normal, spare_uniform = state
        x, used, spare_normal = _next_number(to_normal, stream, used, spare_normal)
        w = c * x
        is_valid = ~(w <= -1)
        u, used, spare_uniform = _next_number(to_uniform, stream, used, spare_uniform, is_valid)
        bound = x * x / 2 + d * (3 * (jnp.log1p(w) - w) - w * w * (3 + w))
        accepted = is_valid & ((u < 1 - 0.0331 * x**4) | (jnp.log(u) < bound))
        return accepted, (d * (1 + w) ** 3, used, spare_normal, spare_uniform)

    none = jnp.full_like(alpha, jnp.nan)
    start = none, jnp.zeros_like(places), none, none
    result, used, _, spare = _until_accepted(attempt, start, alpha == 1)
    u = _next_number(to_uniform, stream, used, spare)[0]
    result = jnp.where(alpha < 1, result * u ** (1 / alpha), result)
    return jnp.where(alpha == 1, -jnp.log1p(-u), result).astype(concentration.dtype)


@gamma.defjvp
def _gamma_jvp(shape: Dims, primals: Any, tangents: Any) -> tuple[Array, Array]:
    stream, alpha = primals
    result = gamma(stream, shape, alpha)
    wide = jnp.promote_types(alpha.dtype, np.float32)
    slope = lax.random_gamma_grad(jnp.broadcast_to(alpha, shape).astype(wide), result.astype(wide))
    return result, slope.astype(alpha.dtype) * jnp.broadcast_to(tangents[1], shape)


def _stirling_error(k: Array) -> Array:
    """What Stirling's formula, taken at k + 1, lacks of log(k!)."""
    n = k + 1
    exact = lax.lgamma(n) - (n - 0.5) * jnp.log(n) + n - math.log(2 * math.pi) / 2
    return jnp.where(k <= 9, exact, (1 / 12 - (1 / 360 - 1 / 1260 / n**2) / n**2) / n)


def _floor_of_sum(large: Array, small: Array) -> Array:
    return jnp.floor(large) + jnp.floor(large - jnp.floor(large) + small)


@sampler
def poisson(stream: Stream, shape: Dims, rate: Array, dtype: np.dtype) -> Array:
    """Knuth's product of uniforms below a rate of 10, and Hörmann's PTRS from there on."""
    places, rate = _spread(shape, rate.astype(FLOAT64))
    stream = stream.skip(places, _BLOCKS_PER_OUTPUT)
    highest = float((jnp.finfo if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo)(dtype).max)
    highest = min(highest, float(jnp.finfo(rate.dtype).max))
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a, inverse_alpha = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)

    def transformed(u: Array, v: Array) -> tuple[Array, Array]:
        margin = 0.5 - jnp.abs(u)
        k = _floor_of_sum(rate, (2 * a / margin + b) * u + 0.43)
        excess = (rate - (k + 1)) / (k + 1)
        log_mass = k * (jnp.log1p(excess) - excess) - excess - _stirling_error(k)
        log_mass -= jnp.log(2 * math.pi * (k + 1)) / 2
        is_sure = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        is_under = jnp.log(v * inverse_alpha / (a / margin**2 + b)) <= log_mass
        return (k <= highest) & (is_sure | (is_possible & is_under)), k

    def attempt(number: Any, state: Any) -> Any:
        u, v = _two_uniforms(stream.skip(number))
        accepted, k = transformed(u - 0.5, v)
        product, limit = state[1] * u, jnp.exp(-rate)
        events = (2 * number + (product > limit)).astype(rate.dtype)
        accepted = jnp.where(rate < 10, product * v <= limit, accepted)
        return accepted, (jnp.where(rate < 10, events, k), product * v)

    start = jnp.maximum(rate, 0), jnp.ones_like(rate)
    return _until_accepted(attempt, start, ~jnp.isfinite(rate))[0].astype(dtype)


@sampler
def binomial(stream: Stream, shape: Dims, counts: Array, probs: Array, dtype: np.dtype) -> Array:
    """A sum of geometric numbers while fewer than 10 are expected, and Hörmann's BTRS beyond."""
    places, counts, probs = _spread(shape, counts, probs)
    rarer = jnp.where(probs <= 0.5, probs, 1 - probs)
    is_large = counts * rarer >= 10
    stream = stream.skip(places, 42).skip(jnp.where(is_large, places, 0), _BLOCKS_PER_OUTPUT - 42)
    n, p = counts.astype(FLOAT64), rarer.astype(FLOAT64)
    spread, mode = jnp.sqrt(n * p * (1 - p)), jnp.floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p

    def transformed(u: Array, v: Array) -> tuple[Array, Array]:
        margin = 0.5 - jnp.abs(u)
        k = _floor_of_sum(n * p, (2 * a / margin + b) * u + 0.5)
        log_mass = (
            (k - mode) * jnp.log(p / (1 - p) * (n - mode + 1) / (mode + 1))
            + (n - k + 0.5) * jnp.log1p((k - mode) / (n - k + 1))
            - (k + 0.5) * jnp.log1p((k - mode) / (mode + 1))
            + (_stirling_error(mode) + _stirling_error(n - mode))
            - (_stirling_error(k) + _stirling_error(n - k))
        )
        is_sure = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
        is_under = jnp.log(v * (2.83 + 5.1 / b) * spread / (a / margin**2 + b)) <= log_mass
        return is_sure | ((k >= 0) & (k <= n) & is_under), k

    def attempt(number: Any, state: Any) -> Any:
        u, v = _two_uniforms(stream.skip(number))
        accepted, k = transformed(u - 0.5, v)
        first, second = (jnp.ceil(jnp.log(x) / jnp.log1p(-p)) for x in (u, v))
        trials = state[1] + first
        successes = (2 * number + (trials <= n)).astype(n.dtype)
        accepted = jnp.where(is_large, accepted, trials + second > n)
        return accepted, (jnp.where(is_large, k, successes), trials + second)

    is_random = (n > 0) & (p > 0) & jnp.isfinite(n)
    k = _until_accepted(attempt, (jnp.zeros_like(n),) * 2, ~is_random)[0]
    k = jnp.where(jnp.isnan(n + p), jnp.nan, jnp.where(probs <= 0.5, k, n - k))
    return jnp.where((n <= 0) | (probs <= 0), 0, k).astype(dtype)
