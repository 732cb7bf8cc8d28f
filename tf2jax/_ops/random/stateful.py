"""The stateful random ops. They draw from the call's `rng`, whatever seeds the graph holds."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import Dims, as_shape, expect
from tf2jax._ops.random import bounded_normal, choices, distributions, rejection, streams, words

_random_op = functools.partial(op, is_random=True, ignore=["seed", "seed2"])


@_random_op("RandomUniform")
def uniform(ctx: Context, shape: Static, *, dtype: np.dtype) -> Array:
    return jax.random.uniform(ctx.key(), as_shape(shape), dtype)


@_random_op("RandomStandardNormal")
def normal(ctx: Context, shape: Static, *, dtype: np.dtype) -> Array:
    wide = distributions.working_dtype(dtype)
    return jax.random.normal(ctx.key(), as_shape(shape), wide).astype(dtype)


@_random_op("TruncatedNormal")
def truncated_normal(ctx: Context, shape: Static, *, dtype: np.dtype) -> Array:
    wide = distributions.working_dtype(dtype)
    return jax.random.truncated_normal(ctx.key(), -2, 2, as_shape(shape), wide).astype(dtype)


def _bits(ctx: Context, shape: Dims, dtype: np.dtype) -> words.Words:
    return tuple(jnp.unstack(jax.random.bits(ctx.key(), (dtype.itemsize // 4, *shape), np.uint32)))


@_random_op("RandomUniformInt")
def integers(ctx: Context, shape: Static, minval: Array, maxval: Array) -> Array:
    distributions.check_bounds(minval, maxval, as_shape(shape))
    return jax.random.randint(ctx.key(), as_shape(shape), minval, maxval, minval.dtype)


@op("NonDeterministicInts")
def full_integers(ctx: Context, shape: Static, *, dtype: np.dtype) -> Any:
    return words.joined(_bits(ctx, as_shape(shape), dtype), dtype)


@_random_op("RandomShuffle", moves_data=True)
def shuffle(ctx: Context, x: Array) -> Array:
    return x if x.ndim == 0 else jax.random.permutation(ctx.key(), x)


@_random_op("Multinomial", needs_x64=True)
def multinomial(ctx: Context, logits: Array, num_samples: Static) -> Array:
    return choices.multinomial(streams.from_rng(ctx.key()), logits, num_samples)


@_random_op("RandomGamma", needs_x64=True)
def gamma(ctx: Context, shape: Static, alpha: Array) -> Array:
    return rejection.gamma(streams.from_rng(ctx.key()), (*as_shape(shape), *alpha.shape), alpha)


@_random_op("RandomPoisson", "RandomPoissonV2", needs_x64=True)
def poisson(ctx: Context, shape: Static, rate: Array, *, dtype: np.dtype) -> Array:
    stream = streams.from_rng(ctx.key())
    return rejection.poisson(stream, (*as_shape(shape), *rate.shape), rate, dtype)


@_random_op("ParameterizedTruncatedNormal")
def parameterized_truncated_normal(
    ctx: Context, shape: Static, *parameters: Array, dtype: np.dtype
) -> Array:
    sizes = as_shape(shape)
    expect(
        sizes and all(x.shape in ((), (1,), sizes[:1]) for x in parameters),
        f"Each parameter must be a scalar, or a vector along the first axis of {sizes}.",
    )
    matrix = sizes[0], math.prod(sizes[1:])
    stream = streams.from_rng(ctx.key())
    return bounded_normal.side_by_side(stream, matrix, dtype, *parameters).reshape(sizes)
