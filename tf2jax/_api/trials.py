"""Finding out, without params, whether JAX can trace and differentiate a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._api.padded_outputs import as_output
from tf2jax._api.running import Runner
from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.interpreter import Interpreter
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Variable
from tf2jax._graph.stack import stack_guard
from tf2jax._values.precision import kind_of
from tf2jax._values.tensors import to_device
from tf2jax.errors import DynamicShapeError


def _stand_in(variable: Variable) -> Any:
    shape: Any = variable.shape
    if shape is None or None in shape:
        raise DynamicShapeError(f"The shape of the param {variable.key!r} is not known.")
    if variable.dtype == STRING:
        return np.full(shape, b"", STRING)
    return jax.ShapeDtypeStruct(shape, variable.dtype)


def check_traceable(runner: Runner, tensors: Sequence[Any]) -> None:
    """Raises what `jit` or `grad` would on tensors of these types."""
    params = {variable.key: _stand_in(variable) for variable in runner.closure.variables}
    numbers = {key: x for key, x in params.items() if x.dtype != STRING}
    traced = {i: x for i, x in enumerate(tensors) if not runner.inputs[i].is_static}

    def total(numbers: Any, traced: Any) -> Any:
        given = [traced.get(position, x) for position, x in enumerate(tensors)]
        ctx = Context(Interpreter(), rng=jax.random.key(0))
        results, written = runner.evaluate(ctx, params | numbers, given)
        outputs = [as_output(y, "A result", lambda y: y) for y in results]
        arrays = jax.tree.leaves([outputs, list(map(to_device, written.values()))])
        floats = (y.sum().astype(float) for y in arrays if kind_of(y.dtype) == "f")
        return sum(floats, jnp.zeros(()))

    def at_the_edge(numbers: Any, traced: Any) -> Any:
        return boundary.call(total, numbers, traced, needs_x64=True)

    # Elsewhere, what has a value has a gradient.
    may_lack_gradient = runner.has_loops or runner.closure.function.stored_gradients()
    with jax.enable_x64(True), stack_guard():
        tried = jax.grad(at_the_edge, allow_int=True) if may_lack_gradient else total
        jax.eval_shape(tried, numbers, traced)
