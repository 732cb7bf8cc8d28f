"""Spectrograms and mel-frequency cepstral coefficients."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.arithmetic import quotient, safe_sqrt
from tf2jax._ops.nn.common import check_rank
from tf2jax._ops.nn.windows import window_counts
from tf2jax._values.checks import require
from tf2jax._values.tensors import known, to_device

_LEAST_ENERGY = 1e-12


@op("AudioSpectrogram", needs_x64=True)
def audio_spectrogram(
    audio: Array, *, window_size: int, stride: int, magnitude_squared: bool
) -> Array:
    check_rank(audio, 2, "input")
    expect(window_size > 1 and stride > 0, "window_size must be above 1, and stride above 0.")
    (count,) = window_counts(audio.shape[:1], [window_size], [stride])
    places = np.arange(window_size, dtype=np.int32)
    starts = jnp.arange(count, dtype=np.int32)[:, None] * stride
    frames = audio.T.astype(np.float64).take(starts + places, 1, mode="clip")
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * places / window_size)
    spectrum = jnp.fft.rfft(frames * hann, 1 << (window_size - 1).bit_length())
    power = jnp.square(spectrum.real) + jnp.square(spectrum.imag)
    return power if magnitude_squared else safe_sqrt(power)


def _mel_filters(xp: Any, bins: int, bin_width: Any, count: int, low: float, high: float) -> Any:
    """Triangles at equal steps of the mel scale, as a [bins, count] matrix."""
    index = np.arange(bins, dtype=np.float32)[:, None]
    spacing = float(np.log((700 + high) / (700 + low))) / (count + 1)
    position = xp.log1p((index * bin_width - low) / (700 + low)) / spacing
    triangles = xp.maximum(1 - abs(position - np.arange(1, count + 1, dtype=np.float32)), 0)
    return xp.where(index >= xp.floor(1.5 + quotient(low, bin_width)), triangles, 0)


@op("Mfcc")
def mfcc(
    spectrogram: Array,
    sample_rate: Value,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    low, high, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    check_rank(spectrogram, 3, "spectrogram")
    check_rank(sample_rate, 0, "sample_rate")
    bins = spectrogram.shape[2]
    expect(bins >= 2, "The spectrogram needs at least two frequencies.")
    expect(0 <= low < high, f"The frequency limits {low} and {high} must rise from 0 or more.")
    expect(0 < dct_coefficient_count <= count, f"dct_coefficient_count must be from 1 to {count}.")
    # A known rate gives the filters in double precision, as TensorFlow has them.
    given = known(sample_rate)
    rate = to_device(sample_rate).astype(np.float32) if given is None else given.astype(np.float64)
    require(rate > 0, "The sample rate must be positive.")
    width = quotient(rate, 2.0 * (bins - 1))
    filters = _mel_filters(jnp if given is None else np, bins, width, count, low, high)
    angles = np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count
    cosines = (np.sqrt(2 / count) * np.cos(angles)).astype(np.float32)
    exact = lax.Precision.HIGHEST
    magnitudes = safe_sqrt(jnp.where(filters.any(1), spectrogram, 0))
    energies = jnp.matmul(magnitudes, filters.astype(np.float32), precision=exact)
    cepstrum = jnp.matmul(jnp.log(jnp.maximum(energies, _LEAST_ENERGY)), cosines, precision=exact)
    # TensorFlow gives zeros if the filters reach past the spectrogram's last frequency.
    return jnp.where(quotient(high, width) < bins, cepstrum, 0)
