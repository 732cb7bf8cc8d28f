"""Running a float32 function in float64, from where its params and large constants enter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import jax_internals

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def _widened(x: Any) -> Any:
    return jnp.asarray(x, _DOUBLE) if jnp.result_type(x) == _SINGLE else x


def _apply(eqn: Any, xs: Sequence[Any]) -> list[Any]:
    pairs = zip(eqn.invars, xs, strict=True)
    if not any(atom.aval.dtype == _SINGLE and jnp.result_type(x) == _DOUBLE for atom, x in pairs):
        return jax_internals.bind(eqn, xs)
    if (called := jax_internals.called_jaxpr(eqn)) is not None:
        return _evaluate(called, xs)
    xs, params = list(map(_widened, xs)), eqn.params
    if eqn.primitive is lax.scatter_add_p:
        x, indices, updates = xs
        numbers, mode = params["dimension_numbers"], params["mode"]
        return [lax.scatter_add(x, indices, updates, numbers, mode=mode)]
    if any(hasattr(value, "eqns") for value in jax.tree.leaves(params)):
        raise NotImplementedError(f"The body of {eqn.primitive} has its dtypes built in.")
    dtypes = {k: _DOUBLE for k, x in params.items() if isinstance(x, np.dtype) and x == _SINGLE}
    return jax_internals.bind(eqn, xs, **dtypes)


def _evaluate(closed: Any, args: Sequence[Any]) -> list[Any]:
    jaxpr = closed.jaxpr
    given = [*map(_widened, closed.consts), *args]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Any:
        return values[atom] if jax_internals.is_variable(atom) else atom.val

    for eqn in jaxpr.eqns:
        values.update(zip(eqn.outvars, _apply(eqn, list(map(read, eqn.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def with_float64_params(function: Callable[[Any, Any], Any], params: Any, inputs: Any) -> Any:
    """As Flax's layers would compute it if their params were cast."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(params, inputs)
    args = jax.tree.leaves((jax.tree.map(_widened, params), inputs))
    return jax.tree.unflatten(
        jax.tree.structure(shapes), jax.jit(lambda x: _evaluate(closed, x))(args)
    )
