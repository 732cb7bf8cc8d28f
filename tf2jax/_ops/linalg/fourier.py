"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_axis, as_shape, as_vector, expect, is_negative
from tf2jax._ops.math.common import is_empty

Transform = Callable[[Array, Sequence[Any]], Array]


def _halved(lengths: Sequence[Any]) -> tuple[Any, ...]:
    """The shape of the spectrum of a real signal."""
    return (*lengths[:-1], 0 if lengths[-1] == 0 else lengths[-1] // 2 + 1)


def _transform(
    kind: lax.FftType, x: Array, lengths: Sequence[Any], taken: Sequence[Any], given: Sequence[Any]
) -> Array:
    """Transform the first `taken` elements of the last axes into the shape `given`."""
    rank = len(lengths)
    expect(x.ndim >= rank, f"The input must have at least {rank} axes, not shape {x.shape}.")
    sizes = zip(x.shape[-rank:], taken, strict=True)
    expect(
        not any(size != 0 and is_negative(size - needed) for size, needed in sizes),
        f"The last sizes of the input {x.shape} must be at least {tuple(taken)}.",
    )
    if is_empty((*x.shape, *lengths)):
        is_real = kind == lax.FftType.IRFFT
        dtype = x.real.dtype if is_real else jnp.promote_types(x.dtype, np.complex64)
        return jnp.zeros((*x.shape[:-rank], *given), dtype)
    return lax.fft(x[(..., *map(slice, taken))], kind, tuple(lengths))


def _fft(x: Array, lengths: Sequence[Any]) -> Array:
    return _transform(lax.FftType.FFT, x, lengths, lengths, lengths)


def _ifft(x: Array, lengths: Sequence[Any]) -> Array:
    return _transform(lax.FftType.IFFT, x, lengths, lengths, lengths)


def _rfft(x: Array, lengths: Sequence[Any]) -> Array:
    return _transform(lax.FftType.RFFT, x, lengths, lengths, _halved(lengths))


def _irfft(x: Array, lengths: Sequence[Any]) -> Array:
    return _transform(lax.FftType.IRFFT, x, lengths, _halved(lengths), lengths)


def _of_whole_axes(transform: Transform, rank: int) -> Callable[..., Array]:
    def rule(x: Array) -> Array:
        expect(x.ndim >= rank, f"The input must have at least {rank} axes, not shape {x.shape}.")
        return transform(x, x.shape[-rank:])

    return rule


def _of_lengths(transform: Transform, rank: int) -> Callable[..., Array]:
    def rule(x: Array, fft_length: Static) -> Array:
        expect(fft_length.shape == (rank,), f"fft_length must hold {rank} sizes, not {fft_length}.")
        return transform(x, as_shape(fft_length))

    return rule


def _of_named_axes(transform: Transform) -> Callable[..., Array]:
    def rule(x: Array, fft_length: Static, axes: Static) -> Array:
        positions = [as_axis(axis, x.ndim) for axis in as_vector(axes)]
        expect(
            positions and positions == list(range(x.ndim - len(positions), x.ndim)),
            f"The axes {axes} must be the last ones of shape {x.shape}, in order.",
        )
        return _of_lengths(transform, len(positions))(x, fft_length)

    return rule


for _suffix, _rank in (("", 1), ("2D", 2), ("3D", 3)):
    op(f"FFT{_suffix}", f"BatchFFT{_suffix}")(_of_whole_axes(_fft, _rank))
    op(f"IFFT{_suffix}", f"BatchIFFT{_suffix}")(_of_whole_axes(_ifft, _rank))
    op(f"RFFT{_suffix}")(_of_lengths(_rfft, _rank))
    op(f"IRFFT{_suffix}")(_of_lengths(_irfft, _rank))
for _name, _function in (("FFT", _fft), ("IFFT", _ifft), ("RFFT", _rfft), ("IRFFT", _irfft)):
    op(f"{_name}ND", limits="At most three axes.")(_of_named_axes(_function))
