"""Telling rounding from faults.

An element may be off by a floor that follows the dtype, plus the noise: how far TensorFlow's own
result moves when the last digits of its inputs and weights change.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._check.report import Difference
from tf2jax._formats.dtypes import dtype_name
from tf2jax._values.precision import canonical, kind_of

# Both in units of a dtype's epsilon: for 32 bits and more, and for fewer.
_FLOOR, _HALF_FLOOR = 64, 2
_NUDGE, _HALF_NUDGE = 8, 2
_NOISE_FACTOR = 2
# The floor grows by this where no digit could be changed, as in a frozen graph of token ids.
_UNMEASURED_FACTOR = 12
# An error beyond this share of a tensor's largest value is never called a match.
_MOST_NOISE = 0.1
# The noise misses some rounding, such as that of a saturated `tanh`. So this share of a tensor's
# elements may be off by this many tolerances.
_MOST_OUTLIERS, NEAR_MISS = 1e-3, 8
# Noise is kept for each power of two, so that large elements do not excuse small ones.
_BANDS, _BAND_OF_ONE = 320, 160
# This many numbers stand for a larger tensor. A prime falls in step with none of its axes.
_SAMPLE = 100_003


def is_inexact(dtype: Any) -> bool:
    return kind_of(dtype) in "fc"


def epsilon(dtypes: Iterable[Any]) -> float:
    """The epsilon of the coarsest of these dtypes, as JAX computes in them."""
    found = [float(jnp.finfo(canonical(dtype)).eps) for dtype in dtypes if is_inexact(dtype)]
    return max(found, default=0.0)


def _is_half(eps: float) -> bool:
    return eps > 1e-5


def nudged(array: np.ndarray, eps: float, trial: int, salt: int) -> np.ndarray:
    """The array with other last digits. Trials come in pairs that move opposite ways."""
    if not is_inexact(array.dtype):
        return array
    wide = _widened(array)
    size = (_HALF_NUDGE if _is_half(eps) else _NUDGE) * eps * (-1) ** trial
    shares = np.random.default_rng([trial // 2, salt]).uniform(-1, 1, min(array.size, _SAMPLE))
    factors = np.resize((1 + size * shares).astype(wide.real.dtype), array.shape)
    with np.errstate(all="ignore"):
        # Round numbers are masks, counts and thresholds, which no rounding ever moves.
        sixteenths = wide * 16
        factors[np.rint(sixteenths) == sixteenths] = 1
        return np.asarray(wide * factors, array.dtype)


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.itemsize < 4 else array


def _bands(sizes: np.ndarray) -> np.ndarray:
    bands = (np.frexp(sizes)[1] + _BAND_OF_ONE) * (sizes > 0)
    return bands if sizes.dtype == np.float32 else np.clip(bands, 0, _BANDS - 1)


def _finite_sizes(array: np.ndarray) -> np.ndarray:
    sizes = np.abs(array)
    return sizes if np.isfinite(sizes).all() else np.where(np.isfinite(sizes), sizes, 0)


def noise_between(want: np.ndarray, other: np.ndarray) -> np.ndarray | None:
    """For floats the largest change in each band of sizes; otherwise which elements changed."""
    if want.shape != other.shape:
        return None
    if not is_inexact(want.dtype):
        return np.asarray(want != other)
    want = _widened(want)
    with np.errstate(all="ignore"):
        changes = _finite_sizes(want - _widened(other))
    noise = np.zeros(_BANDS, changes.dtype)
    np.maximum.at(noise, _bands(_finite_sizes(want)).ravel(), changes.ravel())
    return noise


def overall_error(got: np.ndarray, want: np.ndarray) -> float:
    """The mean error as a share of the mean size; without floats, the share that differs."""
    if not (want.size and is_inexact(want.dtype)):
        return np.count_nonzero(got != want) / max(want.size, 1)
    with np.errstate(all="ignore"):
        errors = _finite_sizes(_widened(got) - _widened(want)).sum(dtype=np.float64)
    size = _finite_sizes(_widened(want)).sum(dtype=np.float64)
    return float(errors / size) if size else 0.0


def most_noise(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
    return b if a is None else a if b is None else np.asarray(np.maximum(a, b))


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """What one tensor may be off by. `rtol` and `atol`, if either is given, replace the rest."""

    eps: float
    rtol: float | None = None
    atol: float | None = None
    # None until it is measured.
    noise: np.ndarray | None = None
    is_measured: bool = False
    floor_factor: float = 1.0
    # Stands in for the size of a tensor that TensorFlow has as all zeros.
    size_if_zero: float = 0.0

    @property
    def is_fixed(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def allowed(self, sizes: np.ndarray) -> np.ndarray:
        nonzero = sizes[sizes > 0]
        nonzero = nonzero[:: 1 + nonzero.size // _SAMPLE]
        quantiles = np.quantile(nonzero, [0.25, 0.5]).tolist() if nonzero.size else None
        low, typical = quantiles or (0, self.size_if_zero)
        if self.is_fixed:
            rtol = self.rtol or 0.0
            return rtol * sizes + (rtol * typical if self.atol is None else self.atol)
        floor = (_HALF_FLOOR if _is_half(self.eps) else _FLOOR * self.floor_factor) * self.eps
        if self.noise is None or not self.noise.any():
            widen = self.is_measured and not _is_half(self.eps)
            return floor * (_UNMEASURED_FACTOR if widen else 1) * (sizes + typical)
        # Each element borrows from those smaller and a little larger, which are many samples.
        pooled = np.pad(np.maximum.accumulate(self.noise)[2:], (0, 2), "edge") * _NOISE_FACTOR
        return (
            floor * (sizes + typical) + pooled.astype(sizes.dtype)[_bands(np.maximum(sizes, low))]
        )


def _place(flat_index: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat_index, shape)))


def _mismatch_at(wrong: np.ndarray, got: np.ndarray, want: np.ndarray, what: str) -> Difference:
    at = _place(wrong.argmax(), wrong.shape)
    ours, theirs = (f"{np.asarray(x[at]).item()!r:.80}" for x in (got, want))
    count = f"{np.count_nonzero(wrong)} of {wrong.size} elements {what}"
    return Difference("mismatch", f"{count}; at {list(at)} {ours}, TensorFlow has {theirs}", np.inf)


def _exact_difference(got: np.ndarray, want: np.ndarray, noise: np.ndarray | None) -> Difference:
    differs = np.asarray(got != want)
    wrong = differs if noise is None else np.asarray(differs & ~noise)
    if wrong.any():
        return _mismatch_at(wrong, got, want, "differ")
    if not differs.any():
        return Difference("match", "equal")
    count = np.count_nonzero(differs)
    return Difference(
        "match" if count <= _MOST_NOISE * differs.size else "not comparable",
        f"{count} of {differs.size} elements differ, each one that rounding changes in TensorFlow",
    )


def _float_difference(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> Difference:
    with np.errstate(all="ignore"):
        got, want = _widened(got), _widened(want)
        sizes, errors = _finite_sizes(want), np.asarray(np.abs(got - want))
        if not np.isfinite(errors).all():
            is_special = ~(np.isfinite(got) & np.isfinite(want))
            wrong = np.asarray(is_special & (got != want) & ~(np.isnan(got) & np.isnan(want)))
            if wrong.any():
                return _mismatch_at(wrong, got, want, "are NaN or infinite out of place")
            errors = np.where(is_special, 0, errors)
        allowed = np.asarray(tolerance.allowed(sizes))
        if not tolerance.is_fixed:
            # Some devices flush the numbers below this to zero.
            allowed = np.asarray(allowed + np.finfo(got.dtype).tiny)
        at = _place(np.where(errors > 0, errors / allowed, 0).argmax(), errors.shape)
    error, limit = float(errors[at]), float(allowed[at])
    outliers = np.count_nonzero(errors > allowed)
    if tolerance.is_measured and 0 < outliers <= _MOST_OUTLIERS * errors.size:
        limit *= NEAR_MISS
    if error > limit:
        count = f"{outliers} of {errors.size} elements differ"
        values = f"at {list(at)} {got[at]!s}, TensorFlow has {want[at]!s}"
        detail = f"{count}; {values}: error {error:.2g}, tolerance {limit:.2g}"
        return Difference("mismatch", detail, error, limit)
    if tolerance.noise is not None and errors.max() > _MOST_NOISE * sizes.max():
        detail = f"rounding alone changes TensorFlow's values by up to {tolerance.noise.max():.2g}"
        return Difference("not comparable", f"{detail}, and the largest is {sizes.max():.2g}")
    return Difference("match", f"error {error:.2g}, tolerance {limit:.2g}", error, limit)


def difference(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> Difference:
    """Compare shapes, dtypes and values."""
    if got.shape != want.shape:
        detail = f"shape {list(got.shape)}, TensorFlow has {list(want.shape)}"
        return Difference("mismatch", detail, np.inf)
    if got.dtype not in (want.dtype, canonical(want.dtype)):
        detail = f"dtype {dtype_name(got.dtype)}, TensorFlow has {dtype_name(want.dtype)}"
        return Difference("mismatch", detail, np.inf)
    if want.size == 0:
        return Difference("not comparable", f"it is empty, with shape {list(want.shape)}")
    if is_inexact(want.dtype):
        return _float_difference(got, want, tolerance)
    return _exact_difference(got, want, tolerance.noise)
