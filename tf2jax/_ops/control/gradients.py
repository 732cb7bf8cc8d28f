"""Ops that stop, refuse, replace or compute a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.context import Context
from tf2jax._eval.gradients import derivatives, stored_gradients
from tf2jax._eval.registry import Array, Value, op
from tf2jax._graph.ir import CUSTOM_GRADIENT, EXPOSE, Function, OuterTensor, StoredGradient
from tf2jax._ops.xla import saved_vjps
from tf2jax._values import carries
from tf2jax._values.checks import require
from tf2jax._values.precision import kind_of
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import is_tensor, is_traced, to_device


@op("StopGradient", elementwise=True)
def stop_gradient(x: Value) -> Any:
    if isinstance(x, carries.Container):
        carry = x.carry()
        return carry.unpack(map(lax.stop_gradient, carry.pack(x)))
    return lax.stop_gradient(x) if isinstance(x, jax.Array) else x


@op("PreventGradient", elementwise=True)
def prevent_gradient(ctx: Context, x: Value, *, message: str) -> Any:
    if not (is_traced(x) and get_config("raise_on_prevent_gradient")):
        return x
    explanation = (
        f"The gradient is explicitly disabled at {ctx.node}. {message} To differentiate through"
        " it anyway, load or convert with the option raise_on_prevent_gradient=False."
    )
    return derivatives.refused(x, explanation)


@op("CheckNumerics", "CheckNumericsV2", elementwise=True, has_effect=True)
def check_numerics(ctx: Context, x: Array, *, message: str) -> Array:
    require(jnp.isfinite(x), f"{message} : Tensor had NaN or Inf values.")
    if not is_traced(x):
        return x
    residuals = stored_gradients.Residuals(ctx, [])
    arrays, residuals.arrays = residuals.arrays, []

    def backward(args: Sequence[Any], cotangents: list[Array]) -> list[Any]:
        def checked(*_: Any) -> list[Array]:
            require(jnp.isfinite(cotangents[0]), f"{message} : The gradient had NaN or Inf values.")
            return [jnp.copy(cotangents[0])]

        return residuals.call(args[1:], checked) + [None] * (len(args) - 1)

    return derivatives.with_gradient(lambda x, *_: [x], backward)(x, *arrays)[0]


@op(EXPOSE, has_effect=True)
def expose(ctx: Context, x: Value, *, as_: OuterTensor) -> None:
    ctx.scope[as_] = x


@op(CUSTOM_GRADIENT)
def custom_gradient(
    ctx: Context, passed: list[Value], captured: list[Value], *, gradient: StoredGradient | str
) -> list[Any]:
    # TensorFlow stores only the first derivative; beyond it the function's own takes over.
    if isinstance(gradient, str) and ctx.in_stored_gradient:
        return passed
    if isinstance(gradient, StoredGradient) and gradient.jax_function:
        return saved_vjps.attach(ctx, gradient, passed, captured)
    return stored_gradients.attach(ctx, gradient, passed, captured)


@op("SymbolicGradient", limits="Only for functions of the model, not for single ops.")
def symbolic_gradient(ctx: Context, inputs: list[Value], *, f: Function) -> list[Any]:
    count = len(getattr(f, "args", ()))
    args, cotangents = inputs[:count], inputs[count:]
    values = [ctx.read(arg) if isinstance(arg, Resource) else arg for arg in args]
    moving = [i for i, x in enumerate(values) if is_tensor(x) and kind_of(x.dtype) in "fc"]

    def weighted_results(arrays: Sequence[Array]) -> Any:
        layer, given = ctx.layered(), list(args)
        for position, array in zip(moving, arrays, strict=True):
            if isinstance(args[position], Resource):
                layer.state.written[args[position]] = array
            else:
                given[position] = array
        pairs = zip(layer.call(f, given), cotangents, strict=True)
        products = [
            to_device(y) * jnp.conj(to_device(c)) for y, c in pairs if kind_of(y.dtype) in "fc"
        ]
        return sum((product.real.sum() for product in products), np.float32(0))

    found = jax.grad(weighted_results)([to_device(values[i]) for i in moving])
    by_position = dict(zip(moving, map(jnp.conj, found), strict=True))
    return [
        by_position[i] if i in by_position else jnp.zeros_like(to_device(x))
        for i, x in enumerate(values)
    ]
