"""Normal numbers between any two bounds, by Robert's three rejection samplers."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtr

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import Array
from tf2jax._ops.arrays.arguments import Dims
from tf2jax._ops.random.distributions import per_block, sampler, to_normal, to_uniform
from tf2jax._ops.random.rejection import draws_per_parameter
from tf2jax._ops.random.streams import Stream
from tf2jax._values.checks import require

_MOST_ROUNDS = 1000


def _is_valid(stddev: Array, minval: Array, maxval: Array) -> Array:
    return (stddev > 0) & (minval < maxval) & (jnp.isfinite(minval) | jnp.isfinite(maxval))


def _candidates(blocks: Array, low: Array, high: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Standard numbers, each where its last random word lies, and which of them are accepted."""
    root = jnp.sqrt(low * low + 4)
    cutoff = 2 * jnp.exp(0.5 + low * (low - root) / 4) / (low + root)
    is_wide = ((low < -1.3) & (high >= 0)) | ((high > 1.3) & (low <= 0))
    u = to_uniform(blocks, dtype)
    row, lane = (lax.broadcasted_iota(np.int32, u.shape, axis) for axis in (0, 1))

    plain = to_normal(blocks, dtype).astype(u.dtype)
    plain_fits = (plain >= low) & (plain <= high)
    # A block of uniform proposals, then a block that tests them.
    flat = jnp.roll(u, 1, 0) * (high - low) + low
    flat_fits = (row % 2 == 1) & (u <= jnp.exp((jnp.maximum(low, 0) ** 2 - flat * flat) / 2))
    # Exponential proposals, each followed by its test.
    rate = (low + root) / 2
    tail = low - jnp.log(jnp.roll(u, 1, 1)) / rate
    gap = jnp.where(low < rate, rate - tail, low - rate)
    tail_fits = (lane % 2 == 1) & (u <= jnp.exp(-gap * gap / 2)) & (tail < high)

    methods = [is_wide, high - low < cutoff]
    return jnp.select(methods, [plain, flat], tail), jnp.select(
        methods, [plain_fits, flat_fits], tail_fits
    )


def _draw(count: Any, dtype: np.dtype, stream: Stream, parameters: Any) -> tuple[Stream, Array]:
    """`count` numbers for scalar parameters, and the stream after the last block that they use."""
    mean, stddev, minval, maxval = parameters
    is_valid = _is_valid(stddev, minval, maxval)
    is_mirrored = (minval == -jnp.inf) | (maxval < mean)
    stddev = jnp.where(is_mirrored, -stddev, stddev)
    low = (jnp.where(is_mirrored, maxval, minval) - mean) / stddev
    high = (jnp.where(is_mirrored, minval, maxval) - mean) / stddev

    def one_round(state: Any) -> Any:
        number, filled, stream, numbers = state
        blocks = stream.blocks(2 * (count // per_block(dtype) + 1))
        candidates, fits = _candidates(blocks, low, high, dtype)
        before = filled + jnp.cumsum(fits.ravel(), dtype=np.int32).reshape(fits.shape) - fits
        numbers = numbers.at[jnp.where(fits, before, count)].set(candidates, mode="drop")
        used = jnp.sum(before[:, 0] < count)
        return number + 1, filled + jnp.sum(fits, dtype=np.int32), stream.skip(used), numbers

    def goes_on(state: Any) -> Array:
        return is_valid & (state[0] < _MOST_ROUNDS) & (state[1] < count)

    start = 0, np.int32(0), stream, jnp.full(count, jnp.nan, mean.dtype)
    _, _, stream, numbers = manual_axes.while_loop(goes_on, one_round, start)
    return stream, numbers * stddev + mean


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
@sampler
def _in_turn(stream: Stream, shape: Dims, dtype: np.dtype, *parameters: Array) -> Array:
    draw = functools.partial(_draw, draws_per_parameter(shape, *parameters)[1], dtype)
    flat = [parameter.ravel() for parameter in jnp.broadcast_arrays(*parameters)]
    return manual_axes.scan(draw, stream, flat)[1].T.reshape(shape)


@_in_turn.defjvp
def _in_turn_jvp(shape: Dims, dtype: np.dtype, primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = _in_turn(primals[0], shape, dtype, *primals[1:])
    wide = jnp.promote_types(result.dtype, np.float32)
    mean, stddev, minval, maxval = (jnp.broadcast_to(x, shape).astype(wide) for x in primals[1:])
    z, low, high = ((x - mean) / stddev for x in (result, minval, maxval))
    limits = jnp.finfo(result.dtype)
    share = (ndtr(z) - ndtr(low)) / (ndtr(high) - ndtr(low))
    share = jnp.clip(share, float(limits.tiny), 1 - float(limits.eps))
    by_low = jnp.exp((z * z - low * low) / 2 + jnp.log1p(-share))
    by_high = jnp.exp((z * z - high * high) / 2 + jnp.log(share))
    # As in TensorFlow, the standardised bounds are held still for the mean and the deviation.
    pairs = zip((1, z, by_low, by_high), tangents[1:], strict=True)
    change = sum(slope * jnp.broadcast_to(tangent, shape) for slope, tangent in pairs)
    return result, jnp.asarray(change, result.dtype)


def _check(shape: Dims, parameters: tuple[Array, ...]) -> None:
    if 0 not in shape:
        require(
            _is_valid(*jnp.broadcast_arrays(*parameters[1:])),
            "Needs stddev > 0, minval < maxval, and one finite bound.",
        )


def in_turn(stream: Stream, shape: Dims, dtype: np.dtype, *parameters: Array) -> Array:
    """Draws for parameters on the last axes, where each set goes on from the one before it."""
    _check(shape, parameters)
    return _in_turn(stream, shape, dtype, *parameters)


@sampler
def _side_by_side(stream: Stream, shape: Dims, dtype: np.dtype, *parameters: Array) -> Array:
    def draw(row: Array, parameters: Any) -> Array:
        own = Stream((stream.key[0] + row, stream.key[1]), stream.counter)
        return _draw(shape[1], dtype, own, parameters)[1]

    rows = [jnp.broadcast_to(lax.stop_gradient(x), shape[:1]) for x in parameters]
    return jax.vmap(draw)(lax.iota(np.uint32, shape[0]), rows)


def side_by_side(stream: Stream, shape: Dims, dtype: np.dtype, *parameters: Array) -> Array:
    """A matrix with one row per set of parameters, in no order that TensorFlow has."""
    _check(shape, parameters)
    return _side_by_side(stream, shape, dtype, *parameters)
