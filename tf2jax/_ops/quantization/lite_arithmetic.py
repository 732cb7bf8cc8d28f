"""TFLite's fixed-point arithmetic, on int64 arrays of NumPy or JAX.

`bits` is the width of the integers that TFLite uses. A number with n integer bits is stored times
2 ** (bits - 1 - n). Each step rounds as there, since the last bit of the result depends on it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tf2jax._ops.quantization.fixed_point import as_fraction


def rounded(x: Any) -> Any:
    """Halves go away from zero, as in C."""
    xp = x.__array_namespace__()
    whole = xp.trunc(x)
    return whole + xp.trunc(2 * (x - whole))


def saturated(x: Any, bits: int) -> Any:
    return x.clip(-(1 << bits - 1), (1 << bits - 1) - 1)


def product(a: Any, b: Any, bits: int = 32) -> Any:
    """Its integer bits are those of `a` and `b` together."""
    return saturated((a * b + (1 << bits - 2)) >> bits - 1, bits)


def shifted_right(x: Any, count: Any) -> Any:
    """Halves go away from zero. No step overflows the dtype of `x`."""
    xp = x.__array_namespace__()
    mask, count = (xp.asarray(v).astype(x.dtype) for v in ((1 << count) - 1, count))
    return (x >> count) + ((x & mask) > (mask >> 1) + (x < 0))


def times_fraction(x: Any, numerator: Any, shift: Any) -> Any:
    """`x * numerator / 2 ** shift`, rounded twice, in int32."""
    left, right = (31 - shift) * (shift < 31), (shift - 31) * (shift > 31)
    wide = x.astype(np.int64)
    # The usual factor is known and below one. Then an int32 cannot overflow, which saves a step.
    is_small = isinstance(left, np.ndarray | np.generic) and not left.any()
    if not (is_small and x.dtype == np.int32):
        wide = saturated(wide << left, 32)
    return shifted_right(((wide * numerator + (1 << 30)) >> 31).astype(np.int32), right)


def short_fraction(factor: Any) -> tuple[Any, Any]:
    """A 15-bit numerator, and the power of two that it is divided by."""
    numerator, shift = as_fraction(np.asarray(factor, np.float64))
    return np.minimum((numerator + (1 << 15)) >> 16, (1 << 15) - 1), shift - 16


def _constant(value: float, integer_bits: int, bits: int) -> Any:
    return shifted_right(np.int64(round(value * 2 ** (31 - integer_bits))), 32 - bits)


def exp_of_negative(x: np.ndarray, integer_bits: int, bits: int) -> np.ndarray:
    """A Taylor series around -1/8, times the exponential of each higher bit."""
    point = bits - 1 - integer_bits
    quarter = 1 << point - 2
    small = x % quarter - quarter
    t = saturated(small << integer_bits, bits) + (1 << bits - 4)
    t2 = product(t, t, bits)
    higher = shifted_right(product(t2, t2, bits), 2) + product(t2, t, bits)
    series = t + shifted_right(product(higher, _constant(1 / 3, 0, bits), bits) + t2, 1)
    centre = _constant(math.exp(-1 / 8), 0, bits)
    y = saturated(centre + product(centre, series, bits), bits)
    for power in range(-2, min(integer_bits, 5)):
        factor = _constant(math.exp(-(2.0**power)), 0, bits)
        y = np.where((small - x) & (1 << point + power), product(y, factor, bits), y)
    return np.where(x == 0, (1 << bits - 1) - 1, np.where(x < -32 << point, 0, y))


def _two_over_one_plus(x: Any, bits: int) -> Any:
    """Three steps of Newton's method. The result has two integer bits."""
    half = (x + (1 << bits - 1)) >> 1
    y = _constant(48 / 17, 2, bits) + product(half, _constant(-32 / 17, 2, bits), bits)
    for _ in range(3):
        error = (1 << bits - 3) - product(half, y, bits)
        y = y + saturated(product(y, error, bits) << 2, bits)
    return y


def one_over_one_plus(x: Any, bits: int) -> Any:
    return saturated(_two_over_one_plus(x, bits) << 1, bits)


def _bit_length(x: Any) -> Any:
    return x.__array_namespace__().frexp(x.astype(np.float64))[1].astype(np.int64)


def logarithm(x: Any) -> Any:
    """Of a number from one up with twelve integer bits. The result has five.

    The number is scaled by a power of the root of two, and the rest is a ratio of polynomials.
    """
    xp, root = x.__array_namespace__(), 2**0.25

    def number(value: float) -> Any:
        return _constant(value, 0, 32)

    length, shorter = _bit_length(x), _bit_length(product(x, number(root**-2)))
    first = saturated(product(saturated(x << 31 - length, 32), number(root**-2)) << 1, 32)
    rest = xp.minimum(first, saturated(x << 31 - shorter, 32))
    quarters = xp.maximum(4 * (length - 20) + 1, 4 * (shorter - 19) - 1)
    p, q = (rest + number(1 / root) + 1) >> 1, 2 * (rest - number(1 / root))
    square = product(q, q)
    above = product(q, rest) + product(product(q, square), number(11 / 240 * root))
    below = product(p, number(2 / root - root) + q + product(number(root / 20), square))
    inverse = one_over_one_plus(below + product(number(root / 4), q), 32)
    whole = product(quarters << 23, number(math.log(2)))
    return (whole + product(shifted_right(above, 6), inverse)) << 1


def inverse_sqrt(x: Any) -> tuple[Any, Any]:
    """As a fraction. Five steps of Newton's method, on `x` scaled by a power of four."""
    xp = x.__array_namespace__()
    pairs = (29 - _bit_length(xp.maximum(x, 1))) >> 1
    scaled = x << 2 * xp.maximum(pairs, 0) >> 2 * xp.maximum(-pairs, 0)
    half, y = shifted_right(scaled >> 1, 1), xp.full_like(x, 1 << 28)
    for _ in range(5):
        cube = saturated(product(product(y, y), y) << 6, 32)
        y = saturated(product(3 << 27, y) - product(half, cube) << 3, 32)
    y = product(y, _constant(math.sqrt(0.5), 0, 32)) << xp.maximum(pairs - 11, 0)
    return xp.where(x > 1, y, 2**31 - 1), xp.where(x > 1, 31 + xp.maximum(11 - pairs, 0), 31)


def logistic_16(x: np.ndarray, integer_bits: int) -> np.ndarray:
    y = one_over_one_plus(exp_of_negative(-abs(x), integer_bits, 16), 16)
    return np.where(x == 0, 1 << 14, np.where(x > 0, y, (1 << 15) - 1 - y))


def tanh_16(x: np.ndarray, integer_bits: int) -> np.ndarray:
    y = _two_over_one_plus(exp_of_negative(-abs(x), integer_bits + 1, 16), 16)
    return np.sign(x) * saturated((y - (1 << 13)) << 2, 16)
