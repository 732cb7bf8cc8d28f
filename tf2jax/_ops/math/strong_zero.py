"""A product for derivatives in which a zero gradient stays zero, even times infinity or NaN.

TensorFlow's gradients of Sqrt, Rsqrt, Reciprocal and MulNoNan work this way, and models rely
on it when they mask the distance of a point to itself. The test is on the gradient, so JAX
could not transpose it if it were written with `where`.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tf2jax._eval.registry import Array

_primitive = Primitive("tf2jax_scale_unless_zero")


def scale_unless_zero(tangent: Array, slope: Array) -> Array:
    """`tangent * slope`, but zero where `tangent` is, or in reverse mode the cotangent."""
    # Unlike a broadcast, this also makes both vary over the same axes of a `shard_map`.
    everywhere = jnp.ones_like(slope, bool)
    tangent = jnp.where(everywhere, tangent, 0)
    return _primitive.bind(tangent, jnp.broadcast_to(slope, tangent.shape).astype(tangent.dtype))


def _evaluate(tangent: Array, slope: Array) -> Array:
    return jnp.where(tangent == 0, 0, tangent * slope)


def _transpose(cotangent: Any, tangent: Any, slope: Array) -> list[Any]:
    return [None if type(cotangent) is ad.Zero else scale_unless_zero(cotangent, slope), None]


def _batch(_: Any, arrays: Any, axes: Any) -> tuple[Array, int | None]:
    if all(axis is None for axis in axes):
        return scale_unless_zero(*arrays), None
    pairs = list(zip(arrays, axes, strict=True))
    fronted = (x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs)
    return scale_unless_zero(*fronted), 0


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda tangent, slope: tangent)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))
ad.defjvp(
    _primitive,
    lambda change, tangent, slope: scale_unless_zero(change, slope),
    lambda change, tangent, slope: change * tangent,
)
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
