"""The gamma, beta and zeta functions and their kin."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, elementwise, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.binary import xlog1py, xlogy
from tf2jax._ops.math.chebyshev import series
from tf2jax._ops.math.common import Function, rounding_once, with_slopes


def _broadcasting(function: Function) -> Function:
    return lambda *arrays: function(*jnp.broadcast_arrays(*arrays))


_lgamma_without_roots = series(lambda s, x: s.gammaln(x) / ((x - 1) * (x - 2)), 0.5, 4, 48)


@jax.jit
def _lgamma(x: Array) -> Array:
    # XLA's has no correct digits near the roots: its lgamma(1) is not 0.
    near_roots = (x - 1) * (x - 2) * _lgamma_without_roots(x)
    return jnp.where((x >= 0.5) & (x <= 4), near_roots, lax.lgamma(x))


lgamma = with_slopes(_lgamma, lambda y, x: digamma(x))
digamma: Function = with_slopes(
    lambda x: jnp.where(x == 0, -np.inf, lax.digamma(x)),
    lambda y, x: polygamma(jnp.ones_like(x), x),
)


@jax.jit
def _zeta(x: Array, q: Array) -> Array:
    # XLA's sum stops too soon for a negative q, so its negative terms are reflected.
    fraction = jnp.where(q < 0, q - lax.floor(q), q)
    sign = jnp.where(x % 2 == 0, 1, -1)
    starts = jnp.stack([fraction, lax.ceil(q) - q, 1 - q])
    first, second, third = _broadcasting(lax.zeta)(x, starts)
    total = jnp.where(q < 0, first + sign * (second - third), jnp.where(q == np.inf, 0, first))
    # For a huge x XLA's sum overflows, and only the first term counts.
    total = jnp.where(jnp.isnan(total) & (q > 0), q**-x, total)
    is_pole = (q <= 0) & (q == lax.floor(q))
    total = jnp.where(is_pole, jnp.where(lax.floor(x / 2) == x / 2, np.inf, np.nan), total)
    is_undefined = (x < 1) | ((q < 0) & (x != lax.floor(x)))
    return jnp.where(x == 1, np.inf, jnp.where(is_undefined, np.nan, total))


def _polygamma(n: Array, x: Array) -> Array:
    scale = jnp.where(n % 2 == 0, -1, 1) * lax.exp(_lgamma(n + 1))
    value = jnp.where(n == 0, lax.digamma(x), scale * _zeta(n + 1, x))
    return jnp.where((n < 0) | (n != lax.floor(n)), np.nan, value)


zeta: Function = with_slopes(_broadcasting(_zeta), None, lambda y, x, q: -x * zeta(x + 1, q))
polygamma: Function = with_slopes(
    _broadcasting(_polygamma), None, lambda y, n, x: polygamma(n + 1, x)
)


def _on_domain(function: Function, at_infinite_a: int = 0) -> Function:
    def guarded(a: Array, x: Array) -> Array:
        value = jnp.where(a == np.inf, at_infinite_a * (x < a), function(a, x))
        return jnp.where((a > 0) & (x >= 0), value, np.nan)

    return guarded


def _zero_at_zero(function: Function) -> Function:
    return _broadcasting(lambda a, x: jnp.where(x == 0, 0, _on_domain(function)(a, x)))


igamma_grad_a = _zero_at_zero(lambda a, x: jnp.where(x == np.inf, 0, lax.igamma_grad_a(a, x)))


def _gamma_density(a: Array, x: Array) -> Array:
    return lax.exp(xlogy(a - 1, x) - x - lgamma(a))


elementwise(
    Lgamma=rounding_once(lgamma),
    Digamma=rounding_once(digamma),
    Polygamma=polygamma,
    Zeta=zeta,
    Igamma=with_slopes(
        _zero_at_zero(lax.igamma),
        lambda y, a, x: igamma_grad_a(a, x),
        lambda y, a, x: _gamma_density(a, x),
    ),
    Igammac=with_slopes(
        _broadcasting(_on_domain(lax.igammac, 1)),
        lambda y, a, x: -igamma_grad_a(a, x),
        lambda y, a, x: -_gamma_density(a, x),
    ),
    IgammaGradA=igamma_grad_a,
    RandomGammaGrad=_zero_at_zero(lax.random_gamma_grad),
)


def _beta_density(_: Array, a: Array, b: Array, x: Array) -> Array:
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    return lax.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta)


def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    is_undefined = (a < 0) | (b < 0) | ((a == 0) & (b == 0)) | (x < 0) | (x > 1)
    edges = [(is_undefined, np.nan), (a == 0, 1), ((b == 0) | (x == 0), 0), (x == 1, 1)]
    value = lax.betainc(a, b, x)
    for is_edge, limit in reversed(edges):
        value = jnp.where(is_edge, limit, value)
    return value


_betainc = with_slopes(_broadcasting(_incomplete_beta), None, None, _beta_density)


@op("Betainc", elementwise=True, broadcasts=False)
def betainc(a: Array, b: Array, x: Array) -> Array:
    shapes = {a.shape, b.shape, x.shape} - {()}
    expect(len(shapes) <= 1, f"The inputs must be scalars or of one shape, not of {shapes}.")
    return _betainc(a, b, x)
