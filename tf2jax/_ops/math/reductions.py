"""Reductions over axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._graph.ir import Node
from tf2jax._ops.arrays.arguments import as_axis, expect
from tf2jax._ops.math.common import (
    finite_limits,
    is_empty,
    is_inexact,
    is_integer,
    limits,
    widened,
    with_tangents,
)

Axes = tuple[int, ...]
Reducer = Callable[[Array, Axes], Array]


def _reduction(name: str, **traits: Any) -> Callable[[Reducer], Reducer]:
    def register(reduce: Reducer) -> Reducer:
        @op(name, **traits)
        def rule(x: Array, reduction_indices: Static, *, keep_dims: bool) -> Array:
            axes = tuple(sorted(as_axis(axis, x.ndim) for axis in reduction_indices.flat))
            expect(len(set(axes)) == len(axes), f"The axes {axes} hold a duplicate.")
            result = reduce(x, axes).astype(x.dtype)
            return lax.expand_dims(result, axes) if keep_dims else result

        return reduce

    return register


def lowest(dtype: np.dtype) -> Any:
    return limits(dtype)[0]


def highest(dtype: np.dtype) -> Any:
    return limits(dtype)[1]


@_reduction("All", reduces=lambda _: True)
def all_(x: Array, axes: Axes) -> Array:
    return jnp.all(x, axes)


@_reduction("Any", reduces=lambda _: False)
def any_(x: Array, axes: Axes) -> Array:
    return jnp.any(x, axes)


@_reduction("Sum", reduces=lambda _: 0)
def sum_(x: Array, axes: Axes) -> Array:
    return lax.reduce_sum(widened(x), axes)


@_reduction("Prod", reduces=lambda _: 1)
def prod(x: Array, axes: Axes) -> Array:
    return lax.reduce_prod(widened(x), axes)


def _filled(x: Array, axes: Axes, value: Any) -> Array:
    return jnp.full([size for axis, size in enumerate(x.shape) if axis not in axes], value, x.dtype)


def _extreme(reduce: Reducer, x: Array, axes: Axes) -> Array:
    def shared(tangent: Array, result: Array, x: Array) -> Array:
        is_chosen = x == lax.expand_dims(result, axes)
        ties = jnp.sum(is_chosen, axes, widened(x).dtype, keepdims=True)
        # A NaN ties with nothing, so each share is 0 * inf.
        return lax.reduce_sum(tangent * (jnp.where(is_chosen, 1, 0) * (1 / ties)), axes)

    def value(x: Array) -> Array:
        if jax.__version_info__ >= (0, 12, 2) or not is_inexact(x):
            return reduce(x, axes)
        # Older XLA passes over a NaN among thousands of elements.
        return jnp.where(lax.reduce_or(jnp.isnan(x), axes), np.nan, reduce(x, axes))

    return with_tangents(value, shared)(x)


@_reduction("Max", reduces=lowest)
def max_(x: Array, axes: Axes) -> Array:
    return (
        _filled(x, axes, limits(x.dtype)[0])
        if is_empty(x.shape)
        else _extreme(lax.reduce_max, x, axes)
    )


@_reduction("Min", reduces=highest)
def min_(x: Array, axes: Axes) -> Array:
    return (
        _filled(x, axes, limits(x.dtype)[1])
        if is_empty(x.shape)
        else _extreme(lax.reduce_min, x, axes)
    )


def integer_mean(x: Array, axes: Axes, count: Any) -> Array:
    """The sum, which TensorFlow keeps in 64 bits, divided by `count` toward zero."""
    total = lax.reduce_sum(x.astype(np.int64 if x.dtype.kind == "i" else np.uint64), axes)
    return lax.div(total, jnp.asarray(count, total.dtype))


def _is_on_integers(node: Node) -> bool:
    return node.attrs["T"].kind in "iu"


@_reduction("Mean", needs_x64=_is_on_integers)
def mean(x: Array, axes: Axes) -> Array:
    if is_empty(x.shape):
        return _filled(x, axes, np.nan if jnp.issubdtype(x.dtype, jnp.floating) else 0)
    if is_integer(x):
        return integer_mean(x, axes, math.prod(x.shape[axis] for axis in axes))
    return jnp.mean(widened(x), axes)


@_reduction("EuclideanNorm", reduces=lambda _: 0, needs_x64=_is_on_integers)
def euclidean_norm(x: Array, axes: Axes) -> Array:
    x = widened(x)
    squares = lax.reduce_sum(jnp.real(x * jnp.conj(x)), axes)
    if is_integer(x):
        return jnp.sqrt(squares.astype(np.float64))
    # The slope at zero is zero, so a cotangent that is not finite gives NaN.
    return jnp.where(squares == 0, 0 * squares, lax.sqrt(jnp.where(squares == 0, 1, squares)))


def _search_axis(x: Array, dimension: np.ndarray) -> int:
    axis = as_axis(dimension, x.ndim)
    expect(x.shape[axis] != 0, f"The axis {axis} of shape {x.shape} is empty.")
    return axis


@op("ArgMax", reduces=lowest)
def arg_max(x: Array, dimension: Static, *, output_type: np.dtype) -> Array:
    if is_inexact(x):
        # TensorFlow's search starts from the lowest finite number, and passes over NaN.
        x = jnp.fmax(x, finite_limits(x.dtype)[0])
    return lax.argmax(x, _search_axis(x, dimension), output_type)


@op("ArgMin", reduces=highest)
def arg_min(x: Array, dimension: Static, *, output_type: np.dtype) -> Array:
    if is_inexact(x):
        x = jnp.fmin(x, finite_limits(x.dtype)[1])
    return lax.argmin(x, _search_axis(x, dimension), output_type)
