"""Matrix products, convolutions and Fourier transforms."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._stablehlo.parsing.types import dtype_of
from tf2jax._stablehlo.records import Fields
from tf2jax._stablehlo.semantics import products
from tf2jax._stablehlo.semantics.reductions import Window

Dims = tuple[Any, ...]


def _by_algorithm(a: Array, b: Array, numbers: Fields, algorithm: Fields) -> Array:
    """Each algorithm exists on some hardware only. This is at least as exact, anywhere."""
    dtype = dtype_of(algorithm["accumulation_type"])

    def rounded(x: Array, side: str) -> Array:
        name = algorithm[f"{side}_precision_type"]
        is_one_pass = algorithm["num_primitive_operations"] == 1 and name != "tf32"
        return (x.astype(dtype_of(name)) if is_one_pass else x).astype(dtype)

    return products.dot(rounded(a, "lhs"), rounded(b, "rhs"), numbers, lax.Precision.HIGHEST, dtype)


@op("stablehlo.dot_general")
def dot_general(
    a: Array,
    b: Array,
    *,
    dot_dimension_numbers: Fields,
    precision_config: tuple[str, ...] = (),
    algorithm: Fields | None = None,
    result_dtype: np.dtype,
) -> Array:
    if algorithm:
        return _by_algorithm(a, b, dot_dimension_numbers, algorithm).astype(result_dtype)
    precision = products.precision_of(precision_config)
    return products.dot(a, b, dot_dimension_numbers, precision, result_dtype)


@op("stablehlo.dot")
def dot(
    a: Array, b: Array, *, precision_config: tuple[str, ...] = (), result_dtype: np.dtype
) -> Array:
    numbers = {"lhs_contracting_dimensions": [a.ndim - 1], "rhs_contracting_dimensions": [0]}
    return products.dot(a, b, numbers, products.precision_of(precision_config), result_dtype)


@op("stablehlo.einsum", "stablehlo.unary_einsum")
def einsum(*arrays: Array, einsum_config: str) -> Array:
    return jnp.einsum(einsum_config, *arrays)


@op("stablehlo.convolution", "stablehlo.dynamic_conv")
def convolve(
    x: Array,
    kernel: Array,
    dynamic_padding: Static | None = None,
    *,
    dimension_numbers: Fields,
    window_strides: Dims = (),
    padding: np.ndarray | None = None,
    lhs_dilation: Dims = (),
    rhs_dilation: Dims = (),
    window_reversal: tuple[bool, ...] = (),
    feature_group_count: int,
    batch_group_count: int,
    precision_config: tuple[str, ...] = (),
    result_dtype: np.dtype,
) -> Array:
    spatial = dimension_numbers["kernel_spatial_dimensions"]
    if any(window_reversal):
        kernel = lax.rev(kernel, np.compress(window_reversal, spatial).tolist())
    padding = padding if dynamic_padding is None else dynamic_padding
    return products.convolve(
        x,
        kernel,
        dimension_numbers,
        Window.of(spatial, window_strides, padding, lhs_dilation, rhs_dilation),
        (feature_group_count, batch_group_count),
        products.precision_of(precision_config),
        result_dtype,
    )


@op("stablehlo.fft")
def fft(x: Array, *, fft_type: str, fft_length: Dims) -> Array:
    return lax.fft(x, lax.FftType[fft_type], fft_length)
