"""Between the stored and the real values of quantized tensors."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, op
from tf2jax._stablehlo.records import Quantization
from tf2jax._stablehlo.rewriting.quantization import DEQUANTIZE, QUANTIZE


def _parameters(scheme: Quantization, rank: int, dtype: np.dtype) -> list[np.ndarray]:
    shape = [-1 if axis == scheme.axis else 1 for axis in range(rank)]
    return [np.array(x, dtype).reshape(shape) for x in (scheme.scales, scheme.zero_points)]


@op(DEQUANTIZE)
def dequantize(x: Array, *, scheme: Quantization, result_dtype: np.dtype) -> Array:
    scale, zero_point = _parameters(scheme, x.ndim, result_dtype)
    return (x.astype(result_dtype) - zero_point) * scale


@op(QUANTIZE)
def quantize(x: Array, *, scheme: Quantization, result_dtype: np.dtype) -> Array:
    scale, zero_point = _parameters(scheme, x.ndim, x.dtype)
    low, high = map(float, scheme.limits)
    return jnp.round(jnp.clip(x / scale + zero_point, low, high)).astype(result_dtype)
