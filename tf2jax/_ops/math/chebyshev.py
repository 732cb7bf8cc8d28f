"""Functions that JAX lacks, as Chebyshev series that are fitted to SciPy's on first use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array


def series(
    function: Callable[[Any, np.ndarray], np.ndarray], low: float, high: float, terms: int
) -> Callable[[Array], Array]:
    """An approximation on [low, high] of the smooth `function(scipy.special, x)`."""
    middle, radius = (high + low) / 2, (high - low) / 2

    @functools.cache
    def coefficients(dtype: np.dtype) -> list[float]:
        import scipy.fft
        import scipy.special

        nodes = np.cos(np.pi * (np.arange(terms) + 0.5) / terms)
        fitted = scipy.fft.dct(function(scipy.special, middle + radius * nodes)) / terms
        matters = np.abs(fitted) > np.finfo(dtype).eps / 64 * np.abs(fitted).max()
        return fitted[: np.flatnonzero(matters)[-1] + 1].tolist()

    def evaluate(x: Array) -> Array:
        first, *rest = coefficients(x.dtype)
        t = (x - middle) / radius
        current = previous = jnp.zeros_like(x)
        for coefficient in reversed(rest):
            current, previous = 2 * t * current - previous + coefficient, current
        return t * current - previous + first / 2

    return evaluate
