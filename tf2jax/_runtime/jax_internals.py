"""All that we need of JAX beyond its stable API: jaxprs, its caches, and primitives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tf2jax.errors import DynamicShapeError

# From residuals and tangents to tangents, or from residuals and cotangents to cotangents.
LinearMap = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


def is_variable(atom: Any) -> bool:
    return not isinstance(atom, core.Literal)


def needed_equations(equations: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """The equations that compute `results` or have effects."""
    live, kept = set(filter(is_variable, results)), []
    for eqn in reversed(equations):
        if eqn.effects or not live.isdisjoint(eqn.outvars):
            kept.append(eqn)
            live.update(filter(is_variable, eqn.invars))
    return kept[::-1]


def leaf_equations(jaxpr: Any) -> Iterator[Any]:
    """The equations at every depth, but for those that only hold others, as a loop does."""
    for eqn in jaxpr.eqns:
        if inner := list(core.jaxprs_in_params(eqn.params)):
            yield from (found for other in inner for found in leaf_equations(other))
        else:
            yield eqn


def as_function(
    like: Any, inputs: Sequence[Any], equations: Sequence[Any], results: Sequence[Any]
) -> Callable[..., list[Any]]:
    """Some equations of the jaxpr `like`, as a function of the variables `inputs`."""
    debug_info = like.debug_info._replace(arg_names=None, result_paths=None)
    kept = needed_equations(equations, results)
    effects = {effect for eqn in kept for effect in eqn.effects}
    jaxpr = core.Jaxpr([], list(inputs), list(results), kept, effects, debug_info)
    return lambda *args: jax.core.eval_jaxpr(jaxpr, [], *args)


class TraceKey:
    """A value that is part of the key of each of JAX's caches."""

    def __init__(self, default: Any) -> None:
        self._context = jax.make_user_context(default)

    @property
    def value(self) -> Any:
        return self._context.value

    def set_for_process(self, value: Any) -> None:
        self._context.set_global(value)

    def set_for_thread(self, value: Any) -> None:
        self._context(value).__enter__()


def hoisted_constants(lowered: Any) -> list[Any]:
    """The constants that a lowered program takes as its first arguments."""
    return list(lowered._lowering.const_args)


def executable(lowered: Any) -> Callable[..., Sequence[jax.Array]]:
    """The compiled program, which takes the hoisted constants and then the arguments."""
    return lowered._lowering.compile().call


_linear_p = core.Primitive("tf2jax_linear")
_linear_p.multiple_results = True


def linear_map(
    forward: LinearMap,
    backward: LinearMap,
    residuals: Sequence[Any],
    tangents: Sequence[Any],
    like: Sequence[Any],
) -> list[Any]:
    """`forward(residuals, tangents)`, shaped as `like`, whose transpose is `backward`.

    Neither is traced until it is needed, so neither may close over a tracer. `backward` is not
    called if all cotangents are known to be zero, and it may return None for a zero.
    """
    avals = tuple(jax.typeof(x).update(weak_type=False) for x in like)
    return _linear_p.bind(
        *residuals, *tangents, forward=forward, backward=backward, split=len(residuals), avals=avals
    )


def _evaluate(*args: Any, forward: LinearMap, split: int, **_: Any) -> list[Any]:
    return list(forward(args[:split], args[split:]))


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    # Only what varies is differentiated, since the map may refuse a derivative in the rest.
    moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)}

    def evaluate(chosen: dict[int, Any]) -> list[Any]:
        return _evaluate(*(chosen.get(i, x) for i, x in enumerate(primals)), **params)

    return jax.jvp(evaluate, ({i: primals[i] for i in moving},), (moving,))


def _transpose(
    cotangents: Sequence[Any], *args: Any, backward: LinearMap, split: int, **_: Any
) -> list[Any]:
    if all(isinstance(cotangent, ad.Zero) for cotangent in cotangents):
        return [None] * len(args)
    results = backward(args[:split], list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip(results, args[split:], strict=True)
    return [None] * split + [r if ad.is_undefined_primal(arg) else None for r, arg in pairs]


def _batch(axis_data: Any, args: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    split, size = params["split"], axis_data.size
    if all(axis is None for axis in axes):
        return _linear_p.bind(*args, **params), [None] * len(params["avals"])
    tangents = [
        jax.lax.broadcast(x, (size,)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(args[split:], axes[split:], strict=True)
    ]

    def mapped(function: LinearMap) -> LinearMap:
        batched = jax.vmap(function, (tuple(axes[:split]), 0), axis_size=size)
        return lambda residuals, linear: batched(tuple(residuals), linear)

    avals = tuple(core.unmapped_aval(size, 0, aval) for aval in params["avals"])
    maps = {name: mapped(params[name]) for name in ("forward", "backward")}
    return _linear_p.bind(*args[:split], *tangents, **maps, split=split, avals=avals), [0] * len(
        avals
    )


_linear_p.def_impl(_evaluate)
_linear_p.def_abstract_eval(lambda *_, avals, **__: list(avals))
mlir.register_lowering(_linear_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_linear_p] = _jvp
ad.primitive_transposes[_linear_p] = _transpose
batching.fancy_primitive_batchers[_linear_p] = _batch


def bilinear_primitive(
    name: str,
    *,
    evaluate: Callable[..., Any],
    shape: Callable[..., Sequence[Any]],
    lowerings: dict[str | None, Callable[..., Any]],
    pull_back: Callable[..., Any],
    batch: Callable[..., Any],
) -> Callable[..., Any]:
    """A function of two arrays that is linear in each, with a lowering for each platform."""
    primitive = core.Primitive(name)

    def transpose(cotangent: Any, a: Any, b: Any, **params: Any) -> list[Any]:
        if isinstance(cotangent, ad.Zero):
            return [None, None]
        if ad.is_undefined_primal(a):
            return [pull_back(cotangent, 0, b, **params), None]
        return [None, pull_back(cotangent, 1, a, **params)]

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(
        lambda a, b, **params: jax.core.ShapedArray(shape(a, b, **params), a.dtype)
    )
    for platform, lowering in lowerings.items():
        rule = mlir.lower_fun(lowering, multiple_results=False)
        mlir.register_lowering(primitive, rule, platform)
    ad.defjvp(
        primitive,
        lambda tangent, a, b, **params: primitive.bind(tangent, b, **params),
        lambda tangent, a, b, **params: primitive.bind(a, tangent, **params),
    )
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = batch
    return primitive.bind


_stop_p = core.Primitive("tf2jax_stop_if")


def stop_if(condition: jax.Array, value: jax.Array, message: str) -> jax.Array:
    """The integer `value`, unless `condition` holds at run time: then the computation fails.

    An exported function cannot call Python, so there it goes on.
    """
    return _stop_p.bind(condition, value, message=message)


def _stop(condition: Any, value: Any, *, message: str) -> Any:
    if condition.any():
        raise DynamicShapeError(message)
    return value


def _lower_stop(ctx: Any, *operands: Any, message: str) -> Any:
    if ctx.module_context.lowering_parameters.for_export:
        return [operands[1]]

    # Imported late, because its loops are compiled through this module.
    from tf2jax._runtime import varying

    def checked(condition: jax.Array, value: jax.Array) -> jax.Array:
        def fail() -> list[jax.Array]:
            spec = jax.ShapeDtypeStruct(value.shape, value.dtype)
            return [jax.pure_callback(partial(_stop, message=message), spec, condition, value)]

        return varying.switch(condition.any().astype("int32"), [lambda: [value], fail])[0]

    return mlir.lower_fun(checked, multiple_results=False)(ctx, *operands)


_stop_p.def_impl(_stop)
_stop_p.def_abstract_eval(lambda _, value, **__: value)
mlir.register_lowering(_stop_p, _lower_stop)
batching.primitive_batchers[_stop_p] = lambda args, axes, **params: (
    _stop_p.bind(*args, **params),
    axes[1],
)
