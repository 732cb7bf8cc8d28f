"""Reinterpreting bits, and drawing random ones."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.random import threefry2x32_p

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Static, Value, op
from tf2jax._stablehlo.records import Type
from tf2jax._stablehlo.semantics import random_bits
from tf2jax._values.precision import kind_of


@op("stablehlo.bitcast_convert")
def bitcast(x: Array, *, result_dtype: np.dtype) -> Array:
    return x if x.dtype == result_dtype else lax.bitcast_convert_type(x, result_dtype)


@op("stablehlo.rng_bit_generator", "custom_call.stablehlo.dynamic_rng_bit_generator")
def rng_bit_generator(
    state: Value, shape: Static | None = None, *, rng_algorithm: str, result_types: tuple[Type, ...]
) -> tuple[Any, Any]:
    bits = result_types[1]
    sizes = bits.shape or () if shape is None else shape.tolist()
    return random_bits.generate(state, sizes, bits.dtype, rng_algorithm)


@op("stablehlo.rng")
def rng(ctx: Context, a: Array, b: Array, shape: Static, *, rng_distribution: str) -> Array:
    sizes = shape.tolist()
    if rng_distribution == "NORMAL":
        return a + b * jax.random.normal(ctx.key(), sizes, a.dtype)
    if kind_of(a.dtype) == "f":
        return jax.random.uniform(ctx.key(), sizes, a.dtype, a, b)
    return jax.random.randint(ctx.key(), sizes, a, b, a.dtype)


@op(
    *(f"custom_call.{gpu}_threefry2x32{api}" for gpu in ("cu", "hip") for api in ("", "_ffi")),
    ignore=["backend_config"],
)
def threefry(*words: Array) -> list[Array]:
    """Two words of the key and two of the counter. Older modules add the length."""
    return threefry2x32_p.bind(*words[:4])
