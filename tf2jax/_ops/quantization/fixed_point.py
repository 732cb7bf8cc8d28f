"""Multiplying integers by a real number, bit for bit as TensorFlow's quantized kernels do."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array

_INT32 = np.iinfo(np.int32)


def as_fraction(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 31-bit numerator, and the power of two that it is divided by."""
    mantissa, exponent = np.frexp(factor)
    numerator = np.floor(mantissa * 2.0**31 + 0.5).astype(np.int64)
    carries = numerator == 2**31
    numerator, exponent = numerator >> carries, exponent + carries
    numerator = np.where(exponent < -31, 0, np.where(exponent > 30, _INT32.max, numerator))
    return numerator, (31 - np.clip(exponent, -31, 30)).astype(np.int64)


def rescale(x: Array, factor: np.ndarray) -> Array:
    """`x * factor`, rounded half up and saturated to int32. It needs x64."""
    numerator, shift = as_fraction(factor)
    rounded = (x.astype(np.int64) * numerator + (1 << (shift - 1))) >> shift
    return jnp.clip(rounded, _INT32.min, _INT32.max).astype(np.int32)
