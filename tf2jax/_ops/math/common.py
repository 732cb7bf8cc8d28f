"""What the arithmetic rules share: derivatives, dtypes and their limits."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from tf2jax._eval.registry import Array

Function = Callable[..., Array]

TRUE_COMPLEX_GRADIENT = "The complex gradient is the true one; TensorFlow's leaves out a conjugate."


def is_integer(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.integer)


def is_complex(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.complexfloating)


def is_inexact(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def is_half(x: Any) -> bool:
    return x.dtype in (jnp.float16, jnp.bfloat16)


def widened(x: Array) -> Array:
    return x.astype(np.float32) if is_half(x) else x


def rounding_once(function: Function) -> Function:
    """Compute a function of 16-bit floats in float32."""
    return lambda *arrays: function(*map(widened, arrays)).astype(arrays[0].dtype)


def finite_limits(dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    info = jnp.finfo(dtype) if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype)
    return np.array(info.min, dtype), np.array(info.max, dtype)


def limits(dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The identities of `maximum` and of `minimum`."""
    if jnp.issubdtype(dtype, jnp.floating):
        return np.array(-np.inf, dtype), np.array(np.inf, dtype)
    return finite_limits(dtype)


def as_int32(indices: Any) -> Any:
    """JAX's indexing cuts int64 indices to 32 bits. Here one that is out of range stays so."""
    if indices.dtype != np.int64:
        return indices
    return jnp.clip(indices, -1, np.iinfo(np.int32).max).astype(np.int32)


def is_empty(shape: Any) -> bool:
    return any(isinstance(size, int) and size == 0 for size in shape)


def with_tangents(function: Function, *terms: Function | None) -> Function:
    """Give an elementwise function TensorFlow's derivative.

    Each argument has a `term(tangent, result, *arguments)`, or None if it gets no gradient.
    """
    differentiable = jax.custom_jvp(lambda *arrays: function(*arrays))

    def jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
        result = differentiable(*primals)
        # Leaving out the constant arguments keeps 0 * inf out of the sum.
        parts = [
            term(tangent, result, *primals)
            for term, tangent in zip(terms, tangents, strict=True)
            if term is not None and not isinstance(tangent, SymbolicZero)
        ]
        total = functools.reduce(operator.add, parts) if parts else jnp.zeros_like(result)
        return result, jnp.broadcast_to(total, result.shape).astype(result.dtype)

    differentiable.defjvp(jvp, symbolic_zeros=True)
    return lambda *arrays: (differentiable if is_inexact(arrays[0]) else function)(*arrays)


def with_slopes(function: Function, *slopes: Function | None) -> Function:
    """Like `with_tangents`, for partial derivatives `slope(result, *arguments)`."""

    def term(slope: Function) -> Function:
        return lambda tangent, *values: tangent * slope(*values)

    return with_tangents(function, *(slope and term(slope) for slope in slopes))
