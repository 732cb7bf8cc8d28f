"""Evenly spaced numbers."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.partial_eval import MAX_HOST_SIZE, MAX_PARTIAL_SIZE
from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Bounds, Static, op
from tf2jax._formats.budgets import enforce
from tf2jax._ops.arrays.arguments import expect, is_negative
from tf2jax._values import symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import Linear, TracedScalar
from tf2jax._values.tensors import Symbolic, host_tensor, to_device, to_static


def _integer_range(start: Any, limit: Any, delta: Any, dtype: np.dtype) -> Any:
    distance, step = (limit - start, delta) if delta > 0 else (start - limit, -delta)
    expect(not is_negative(distance), f"Steps of {delta} do not lead from {start} to {limit}.")
    count = jax.core.max_dim((distance + step - 1) // step, 0)
    if all(isinstance(number, int) for number in (start, limit, delta)):
        if count <= MAX_HOST_SIZE:
            return np.array(range(start, limit, delta), dtype)
    elif isinstance(count, int) and count <= MAX_PARTIAL_SIZE:
        return host_tensor([start + i * delta for i in range(count)], dtype)
    return jnp.asarray(start, dtype) + lax.iota(dtype, count) * jnp.asarray(delta, dtype)


def _float_range(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    expect(
        start <= limit if delta > 0 else start >= limit,
        f"Steps of {delta} do not lead from {start} to {limit}.",
    )
    count = np.ceil(np.abs((limit - start) / delta))
    expect(np.isfinite(count), f"The range from {start} to {limit} is endless.")
    enforce("max_expanded_bytes", 8 * int(count), "The range would take {} bytes on the host.")
    return start + np.arange(int(count)).astype(start.dtype) * delta


def _element(bound: Any) -> Any:
    if isinstance(bound, Symbolic):
        return bound.elements.item()
    return bound.item() if isinstance(bound, np.ndarray) else Linear(TracedScalar(bound), 1, 0)


def fixed_distance(start: Any, limit: Any) -> Any:
    """Between the bounds of a range of integers that starts at a traced place, or None."""
    if start.dtype.kind not in "iO" or isinstance(start, np.ndarray):
        return None
    distance = symbolic_ints.subtract(_element(limit), _element(start))
    return distance if symbolic_ints.is_number(distance) else None


@op("Range", limits=PADDED_UNDER_JIT)
def range_(start: Bounds, limit: Bounds, delta: Static, *, Tidx: np.dtype) -> Any:
    step = delta.item() if Tidx.kind == "i" else 0
    if step != 0 and (distance := fixed_distance(start, limit)) is not None:
        steps, first = _integer_range(0, distance, step, Tidx), to_device(start)
        if isinstance(distance, int):
            ends = np.iinfo(Tidx)
            fits = first <= ends.max - distance if distance >= 0 else first >= ends.min - distance
            require(fits, "The limit has wrapped around, so the range runs the wrong way.")
        return first + to_device(steps)
    start, limit = to_static(start, "start"), to_static(limit, "limit")
    expect(start.size == limit.size == delta.size == 1, "start, limit and delta must be scalars.")
    expect(delta.item() != 0, "delta must not be zero.")
    if Tidx.kind in "iu":
        return _integer_range(start.item(), limit.item(), delta.item(), Tidx)
    return _float_range(*(number.astype(Tidx).reshape(()) for number in (start, limit, delta)))


@op("LinSpace")
def lin_space(start: Array, stop: Array, num: Static) -> Array:
    expect(start.ndim == stop.ndim == num.ndim == 0, "start, stop and num must be scalars.")
    count = num.item()
    expect(count > 0, f"num must be positive, not {count}.")
    position = lax.iota(np.int32, count)
    step = (stop - start) / jnp.asarray(count - 1, start.dtype)
    points = jnp.where(position == count - 1, stop, start + step * position.astype(start.dtype))
    return lax.stop_gradient(jnp.where(position == 0, start, points))
