"""The error function and other named integrals."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, elementwise
from tf2jax._ops.math.chebyshev import series
from tf2jax._ops.math.common import Function, rounding_once, with_slopes


def _from_jax_scipy(name: str) -> Function:
    def function(x: Array) -> Any:
        # Importing this takes longer than loading a small model.
        from jax.scipy import special

        return getattr(special, name)(x)

    return jax.jit(function)


def _expint_envelope(special: Any, inverse: np.ndarray) -> np.ndarray:
    """x Ei(x) / exp(x), by its asymptotic series where the factors would overflow."""
    x = np.minimum(1 / inverse, 100)
    asymptotic = np.polyval(special.factorial(np.arange(20, -1, -1)), inverse)
    return np.where(x < 100, x * special.expi(x) * np.exp(-x), asymptotic)


_expint_near = series(lambda special, x: special.expi(x) - np.log(x), 0, 2, 16)
_expint_middle = series(_expint_envelope, 1 / 12, 1 / 2, 40)
_expint_far = series(_expint_envelope, 0, 1 / 12, 44)


@jax.jit
def _expint(x: Array) -> Array:
    envelope = jnp.where(x < 12, _expint_middle(1 / x), _expint_far(1 / x))
    return jnp.where(x < 2, _expint_near(x) + lax.log(x), lax.exp(x) / x * envelope)


def _spence_slope(_: Array, x: Array) -> Array:
    return jnp.where(x == 1, -1, lax.log(x) / jnp.where(x == 1, 1, 1 - x))


_fresnel = _from_jax_scipy("fresnel")

elementwise(
    Erf=rounding_once(lax.erf),
    Erfc=rounding_once(lax.erfc),
    Erfinv=lax.erf_inv,
    Ndtri=with_slopes(
        _from_jax_scipy("ndtri"), lambda y, x: math.sqrt(2 * math.pi) * lax.exp(y * y / 2)
    ),
    Dawsn=with_slopes(_from_jax_scipy("dawsn"), lambda y, x: 1 - 2 * x * y),
    Expint=with_slopes(_expint, lambda y, x: lax.exp(x) / x),
    FresnelSin=with_slopes(lambda x: _fresnel(x)[0], lambda y, x: lax.sin(math.pi / 2 * (x * x))),
    FresnelCos=with_slopes(lambda x: _fresnel(x)[1], lambda y, x: lax.cos(math.pi / 2 * (x * x))),
    Spence=with_slopes(_from_jax_scipy("spence"), _spence_slope),
)
