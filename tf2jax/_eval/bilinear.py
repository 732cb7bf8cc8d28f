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

from tf2jax._eval.jax_internals import bilinear_primitive

# Rows, such as examples, lie along the first axis of the input and of the output.
INPUT, WEIGHTS, OUTPUT = range(3)


class Product(Hashable, Protocol):
    """Each method is given the part that is wanted, then the two others in their order."""

    def shape(self, part: int, a: Any, b: Any) -> tuple[Any, ...]: ...

    def anywhere(self, part: int, a: jax.Array, b: jax.Array) -> jax.Array: ...

    def on_cpu(self, part: int, a: jax.Array, b: jax.Array) -> jax.Array: ...


def has_mesh(*arrays: jax.Array) -> bool:
    meshes = (jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in arrays))
    return not all(mesh.empty for mesh in meshes)


def compute(product: Product, part: int, a: jax.Array, b: jax.Array) -> jax.Array:
    params = {"product": product, "part": part}
    precision = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    if not has_mesh(a, b):
        return _product(a, b, **params, precision=precision)
    # Under a mesh, types carry shardings, which only JAX's own primitives know how to infer.
    return _by_platform(a, b, **params, precision=precision)


def _run(a: Any, b: Any, *, way: str, product: Product, part: int, precision: Any) -> jax.Array:
    with jax.default_matmul_precision(precision):
        return getattr(product, way)(part, a, b)


@functools.partial(jax.jit, static_argnames=("product", "part", "precision"))
def _by_platform(a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    cpu, default = (functools.partial(_run, way=way, **params) for way in ("on_cpu", "anywhere"))
    return lax.platform_dependent(a, b, cpu=cpu, default=default)


def _pull_back(cotangent: Any, position: int, other: Any, *, part: int, **params: Any) -> Any:
    """The gradient of the operand at `position`, given the other operand."""
    parts = [each for each in range(3) if each != part]
    operands = (cotangent, other) if part < parts[1 - position] else (other, cotangent)
    return _product(*operands, part=parts[position], **params)


def _batch(args: Sequence[Any], axes: Sequence[Any], *, part: int, **params: Any) -> Any:
    position = int(part == INPUT)
    if part == WEIGHTS or axes[1 - position] is not None:
        mapped = jax.vmap(functools.partial(_by_platform, part=part, **params), tuple(axes))
        return mapped(*args), 0
    operands, rows = list(args), jnp.moveaxis(args[position], axes[position], 0)
    operands[position] = lax.collapse(rows, 0, 2)
    result = _product(*operands, part=part, **params)
    return result.reshape(*rows.shape[:2], *result.shape[1:]), 0


_product = bilinear_primitive(
    "tf2jax_product",
    evaluate=_by_platform,
    shape=lambda a, b, *, product, part, precision: product.shape(part, a, b),
    lowerings={
        None: functools.partial(_run, way="anywhere"),
        "cpu": functools.partial(_run, way="on_cpu"),
    },
    pull_back=_pull_back,
    batch=_batch,
)
