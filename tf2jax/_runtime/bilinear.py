"""A primitive for a product that is written one way on a CPU and another way elsewhere.

A product has three parts: two factors and a result. The derivative for a factor is again a product,
of the two other parts. So one primitive, which computes any part from the others, is closed under
differentiation, and a CPU can have its own way for each part. `lax.platform_dependent` alone would
give it only the transpose of its way for the result.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

# Rows, such as examples, lie along the first axis of the input and of the output.
INPUT, WEIGHTS, OUTPUT = range(3)


class Product(Hashable, Protocol):
    """Each method is given the part that is wanted, then the two others in their order."""

    def shape(self, part: int, a: Any, b: Any) -> tuple[Any, ...]: ...

    def anywhere(self, part: int, a: jax.Array, b: jax.Array) -> jax.Array: ...

    def on_cpu(self, part: int, a: jax.Array, b: jax.Array) -> jax.Array: ...


def compute(product: Product, part: int, a: jax.Array, b: jax.Array) -> jax.Array:
    params = {"product": product, "part": part}
    precision = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    meshes = (jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in (a, b)))
    if all(mesh.empty for mesh in meshes):
        return _product_p.bind(a, b, **params, precision=precision)
    # Under a mesh, types carry shardings, which only JAX's own primitives know how to infer.
    return _by_platform(a, b, **params, precision=precision)


def _run(a: Any, b: Any, *, way: str, product: Product, part: int, precision: Any) -> jax.Array:
    with jax.default_matmul_precision(precision):
        return getattr(product, way)(part, a, b)


@functools.partial(jax.jit, static_argnames=("product", "part", "precision"))
def _by_platform(a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    cpu, default = (functools.partial(_run, way=way, **params) for way in ("on_cpu", "anywhere"))
    return lax.platform_dependent(a, b, cpu=cpu, default=default)


def _transpose(cotangent: Any, a: Any, b: Any, *, part: int, **params: Any) -> list[Any]:
    others = [other for other in range(3) if other != part]
    position = int(ad.is_undefined_primal(b))
    results = [None, None]
    if not isinstance(cotangent, ad.Zero):
        given = {part: cotangent, others[1 - position]: (a, b)[1 - position]}
        operands = (given[key] for key in sorted(given))
        results[position] = _product_p.bind(*operands, part=others[position], **params)
    return results


def _batch(args: Sequence[Any], axes: Sequence[Any], *, part: int, **params: Any) -> Any:
    position = int(part == INPUT)
    if part == WEIGHTS or axes[1 - position] is not None:
        mapped = jax.vmap(functools.partial(_by_platform, part=part, **params), tuple(axes))
        return mapped(*args), 0
    operands, rows = list(args), jnp.moveaxis(args[position], axes[position], 0)
    operands[position] = lax.collapse(rows, 0, 2)
    result = _product_p.bind(*operands, part=part, **params)
    return result.reshape(*rows.shape[:2], *result.shape[1:]), 0


_product_p = core.Primitive("tf2jax_product")
_product_p.def_impl(_by_platform)
_product_p.def_abstract_eval(
    lambda a, b, *, product, part, precision: jax.core.ShapedArray(
        product.shape(part, a, b), a.dtype
    )
)
for _way, _platform in (("anywhere", None), ("on_cpu", "cpu")):
    _lowering = mlir.lower_fun(functools.partial(_run, way=_way), multiple_results=False)
    mlir.register_lowering(_product_p, _lowering, _platform)
ad.defjvp(
    _product_p,
    lambda tangent, a, b, **params: _product_p.bind(tangent, b, **params),
    lambda tangent, a, b, **params: _product_p.bind(a, tangent, **params),
)
ad.primitive_transposes[_product_p] = _transpose
batching.primitive_batchers[_product_p] = _batch
