"""Keeping custom derivatives inside a `scan`, on JAX before 0.12.1.

When that JAX takes the gradient of a `scan`, it replaces each `custom_jvp` in the forward pass by
the bare function, and a second derivative then misses the rule. It does not look inside a primitive
of ours, so each such call is sealed in one, and so are the calls that its rule makes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

_custom_jvp_p = core.primitives.custom_jvp_call_p
_sealed_p = core.Primitive("tf2jax_sealed")
_sealed_p.multiple_results = True


def _with_seals(value: Any) -> Any:
    """A parameter of an equation, with each `custom_jvp` in its jaxprs sealed."""
    if isinstance(value, core.ClosedJaxpr):
        return value.replace(jaxpr=_with_seals(value.jaxpr))
    if isinstance(value, core.Jaxpr):
        return value.replace(eqns=list(map(_sealed_equation, value.eqns)))
    return tuple(map(_with_seals, value)) if type(value) is tuple else value


def _sealed_equation(eqn: Any) -> Any:
    if eqn.primitive is _custom_jvp_p:
        return eqn.replace(primitive=_sealed_p)
    leaves = (x for inner in core.jaxprs_in_params(eqn.params) for x in _calls(inner))
    if not any(leaves):
        return eqn  # JAX's caches know a jaxpr by its identity.
    return eqn.replace(params={name: _with_seals(value) for name, value in eqn.params.items()})


def _calls(jaxpr: Any) -> Any:
    for eqn in jaxpr.eqns:
        yield eqn.primitive is _custom_jvp_p
        if eqn.primitive is not _sealed_p:
            yield from (x for inner in core.jaxprs_in_params(eqn.params) for x in _calls(inner))


def sealed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function of nests of arrays, for use as the step of a `scan`."""
    if jax.__version_info__ >= (0, 12, 1):
        return function

    def run(*args: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        results = core.jaxpr_as_fun(_with_seals(closed))(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def _evaluate(*args: Any, call_jaxpr: Any, **_: Any) -> list[Any]:
    return core.jaxpr_as_fun(call_jaxpr)(*args)


def _unsealed(params: dict[str, Any], args: Sequence[Any], chosen: dict[int, Any]) -> list[Any]:
    given = [chosen.get(position, arg) for position, arg in enumerate(args)]
    return _custom_jvp_p.bind(*given, **_custom_jvp_p.get_bind_params(params))


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)}

    def pushed(primals: Sequence[Any], moving: dict[int, Any]) -> Any:
        call = functools.partial(_unsealed, params, primals)
        results, found = jax.jvp(call, ({i: primals[i] for i in moving},), (moving,))
        return results, {i: t for i, t in enumerate(found) if jnp.issubdtype(t.dtype, jnp.inexact)}

    results, found = sealed(pushed)(primals, moving)
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [found.get(position, zero) for position, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
    linear = {i: arg.aval for i, arg in enumerate(args) if ad.is_undefined_primal(arg)}

    def call(chosen: dict[int, Any]) -> list[Any]:
        return _evaluate(*(chosen.get(i, arg) for i, arg in enumerate(args)), **params)

    (found,) = jax.linear_transpose(call, linear)(list(map(ad.instantiate_zeros, cotangents)))
    return [found.get(position) for position in range(len(args))]


def _batch(axis: Any, args: Sequence[Any], dims: Sequence[Any], **params: Any) -> Any:
    count = len(params["call_jaxpr"].out_avals)
    if all(dim is None for dim in dims):
        return _sealed_p.bind(*args, **params), [None] * count
    mapped = jax.vmap(
        lambda *xs: _unsealed(params, xs, {}), tuple(dims), spmd_axis_name=axis.spmd_name
    )
    return sealed(mapped)(*args), [0] * count


_sealed_p.def_impl(_evaluate)
_sealed_p.def_effectful_abstract_eval(
    lambda *_, call_jaxpr, **__: (call_jaxpr.out_avals, call_jaxpr.effects)
)
ad.primitive_jvps[_sealed_p] = _jvp
ad.primitive_transposes[_sealed_p] = _transpose
batching.fancy_primitive_batchers[_sealed_p] = _batch
mlir.register_lowering(_sealed_p, mlir.lower_fun(_evaluate))
