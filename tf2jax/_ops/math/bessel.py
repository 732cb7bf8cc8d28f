"""Bessel functions of orders 0 and 1.

Near zero each is a series in x², once its logarithm and pole are taken out. Further away its
envelope is a series in 1/x.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, elementwise
from tf2jax._ops.math.chebyshev import series
from tf2jax._ops.math.common import Function, rounding_once, with_slopes

# Where the series in x² give way to those in 1/x.
_WAVES_FROM = 4.0
_DECAY_FROM = 2.0


def _near(function: Callable[..., np.ndarray], end: float) -> Function:
    fitted = series(lambda special, square: function(special, np.sqrt(square)), 0, end**2, 14)
    return lambda x: fitted(x * x)


def _far(function: Callable[..., np.ndarray], start: float) -> Function:
    fitted = series(lambda special, u: function(special, 1 / u) / np.sqrt(u), 0, 1 / start, 26)
    return lambda x: fitted(1 / x) * lax.rsqrt(x)


def _waves(order: int) -> tuple[Function, Function]:
    """J and Y away from zero: the two parts of the Hankel function."""
    real = _far(lambda s, x: s.hankel1e(order, x).real, _WAVES_FROM)
    imag = _far(lambda s, x: s.hankel1e(order, x).imag, _WAVES_FROM)
    return (
        lambda x: real(x) * lax.cos(x) - imag(x) * lax.sin(x),
        lambda x: real(x) * lax.sin(x) + imag(x) * lax.cos(x),
    )


_j0_far, _y0_far = _waves(0)
_j1_far, _y1_far = _waves(1)
_j0_near = _near(lambda s, x: s.j0(x), _WAVES_FROM)
_j1_near = _near(lambda s, x: s.j1(x) / x, _WAVES_FROM)
_y0_near = _near(lambda s, x: s.y0(x) - 2 / np.pi * np.log(x) * s.j0(x), _WAVES_FROM)
_y1_near = _near(
    lambda s, x: (s.y1(x) - 2 / np.pi * (np.log(x) * s.j1(x) - 1 / x)) / x, _WAVES_FROM
)
_k0_near = _near(lambda s, x: s.k0(x) + np.log(x / 2) * s.i0(x), _DECAY_FROM)
_k1_near = _near(lambda s, x: x * (s.k1(x) - np.log(x / 2) * s.i1(x)), _DECAY_FROM)
_k0e_far = _far(lambda s, x: s.k0e(x), _DECAY_FROM)
_k1e_far = _far(lambda s, x: s.k1e(x), _DECAY_FROM)


def _j0(x: Array) -> Array:
    return jnp.where(abs(x) <= _WAVES_FROM, _j0_near(x), _j0_far(abs(x)))


def _j1(x: Array) -> Array:
    return jnp.where(abs(x) <= _WAVES_FROM, x * _j1_near(x), lax.sign(x) * _j1_far(abs(x)))


def _y0(x: Array) -> Array:
    near = _y0_near(x) + 2 / math.pi * lax.log(x) * _j0_near(x)
    return jnp.where(x <= 0, -np.inf, jnp.where(x <= _WAVES_FROM, near, _y0_far(x)))


def _y1(x: Array) -> Array:
    near = x * _y1_near(x) + 2 / math.pi * (lax.log(x) * x * _j1_near(x) - 1 / x)
    at_pole = jnp.where((x == 0) & (x.dtype != np.float64), np.nan, -np.inf)
    return jnp.where(x <= 0, at_pole, jnp.where(x <= _WAVES_FROM, near, _y1_far(x)))


def _k(order: int, scaled: bool, x: Array) -> Array:
    if order == 0:
        near, far = _k0_near(x) - lax.log(x / 2) * i0(x), _k0e_far(x)
    else:
        near, far = _k1_near(x) / x + lax.log(x / 2) * i1(x), _k1e_far(x)
    near, far = (near * lax.exp(x), far) if scaled else (near, far * lax.exp(-x))
    return jnp.where(x <= 0, np.inf, jnp.where(x <= _DECAY_FROM, near, far))


def _over(y: Array, x: Array) -> Array:
    """y / x for a function y of order 1, which starts as x / 2."""
    return jnp.where(x == 0, 0.5, y / jnp.where(x == 0, 1, x))


def _bessel(function: Function, slope: Function) -> Function:
    return rounding_once(with_slopes(jax.jit(function), slope))


i0e: Function = _bessel(lax.bessel_i0e, lambda y, x: i1e(x) - lax.sign(x) * y)
i1e: Function = _bessel(lax.bessel_i1e, lambda y, x: i0e(x) - lax.sign(x) * y - _over(y, x))
i0: Function = _bessel(lambda x: lax.bessel_i0e(x) * lax.exp(abs(x)), lambda y, x: i1(x))
i1: Function = _bessel(
    lambda x: lax.bessel_i1e(x) * lax.exp(abs(x)), lambda y, x: i0(x) - _over(y, x)
)
j0: Function = _bessel(_j0, lambda y, x: -j1(x))
j1: Function = _bessel(_j1, lambda y, x: j0(x) - _over(y, x))
y0: Function = _bessel(_y0, lambda y, x: -y1(x))
y1: Function = _bessel(_y1, lambda y, x: y0(x) - y / x)
k0: Function = _bessel(functools.partial(_k, 0, False), lambda y, x: -k1(x))
k1: Function = _bessel(functools.partial(_k, 1, False), lambda y, x: -k0(x) - y / x)
k0e: Function = _bessel(functools.partial(_k, 0, True), lambda y, x: y - k1e(x))
k1e: Function = _bessel(functools.partial(_k, 1, True), lambda y, x: y * (1 - 1 / x) - k0e(x))

elementwise(BesselI0=i0, BesselI1=i1, BesselI0e=i0e, BesselI1e=i1e)
elementwise(BesselK0=k0, BesselK1=k1, BesselK0e=k0e, BesselK1e=k1e)
elementwise(BesselJ0=j0, BesselJ1=j1, BesselY0=y0, BesselY1=y1)
