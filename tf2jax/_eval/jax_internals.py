"""All that we need of JAX beyond its stable API: jaxprs, its caches, and primitives."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.array import ArrayImpl as ArrayImpl
from jax.extend import core, source_info_util
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from tf2jax._values.precision import is_x64_on

# From residuals and tangents to tangents, or from residuals and cotangents to cotangents.
LinearMap = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_CALLS["tf2jax_sealed"] = "call_jaxpr"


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


def without_equations(closed: Any, dropped: Sequence[Any]) -> Any:
    """The parts of a jaxpr, but for some equations whose results nothing reads."""
    parts = {
        x: getattr(closed, x) for x in ("consts", "constvars", "invars", "outvars", "debug_info")
    }
    unwanted = set(map(id, dropped))
    return types.SimpleNamespace(**parts, eqns=[x for x in closed.eqns if id(x) not in unwanted])


def called_jaxpr(eqn: Any) -> Any:
    """The jaxpr of an equation that only calls it, or None."""
    return eqn.params.get(_CALLS.get(eqn.primitive.name))


def source_of(eqn: Any) -> contextlib.AbstractContextManager[None]:
    """Gives what is bound inside the equation's name and traceback."""
    names = source_info_util.current_name_stack() + eqn.source_info.name_stack
    return source_info_util.user_context(eqn.source_info.traceback, name_stack=names)


def scopes_of(eqn: Any) -> list[str]:
    """What `jax.named_scope` was given around an equation, outermost first."""
    return [entry.name for entry in eqn.source_info.name_stack.stack]


def bind(eqn: Any, args: Sequence[Any], **changed_params: Any) -> list[Any]:
    """Apply an equation's primitive to other arguments."""
    with eqn.ctx.manager:
        params = eqn.primitive.get_bind_params(eqn.params | changed_params)
        result = eqn.primitive.bind(*args, **params)
    return list(result) if eqn.primitive.multiple_results else [result]


def devices_may_diverge() -> bool:
    """Whether a branch or a `while` loop lies between this code and its `shard_map`."""
    with core.take_current_trace() as trace:
        while trace is not None:
            frame = getattr(trace, "frame", None)
            traced_for = getattr(getattr(frame, "debug_info", None), "traced_for", None)
            if traced_for in ("shard_map", "cond", "switch", "while_body", "while_cond"):
                return traced_for != "shard_map"
            trace = getattr(trace, "parent_trace", None)
    return False


def is_for_export(lowering_context: Any) -> bool:
    return lowering_context.module_context.lowering_parameters.for_export


def is_for_one_cpu(lowering_context: Any) -> bool:
    module = lowering_context.module_context
    devices = getattr(module.axis_context, "num_devices", None)
    return devices == 1 and tuple(module.platforms) == ("cpu",)


def with_int64_dimensions(lowering_context: Any) -> Any:
    """Under x64, lowering takes the values of symbolic dimensions to be int64."""
    if not lowering_context.dim_var_values:
        return lowering_context
    int64 = mlir.ir.RankedTensorType.get((), mlir.ir.IntegerType.get_signless(64))
    dialect: Any = stablehlo
    values = [dialect.convert(int64, value) for value in lowering_context.dim_var_values]
    # A cached function has the dimensions among its arguments.
    module = lowering_context.module_context.replace(
        lowering_cache={}, cached_primitive_lowerings={}
    )
    return lowering_context.replace(dim_var_values=values, module_context=module)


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
    maps = {"forward": forward, "backward": backward, "needs_x64": is_x64_on()}
    return _linear_p.bind(*residuals, *tangents, **maps, split=len(residuals), avals=avals)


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
    params |= {name: mapped(params[name]) for name in ("forward", "backward")} | {"avals": avals}
    return _linear_p.bind(*args[:split], *tangents, **params), [0] * len(avals)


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

    def batch_if_mapped(_: Any, args: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
        is_mapped = any(axis is not None for axis in axes)
        return batch(args, axes, **params) if is_mapped else (primitive.bind(*args, **params), None)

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
    batching.fancy_primitive_batchers[primitive] = batch_if_mapped
    return primitive.bind


def checkify_failures(error: Any) -> dict[str, Any]:
    """For each message that a `checkify.Error` may have, whether it has that one."""
    found: dict[str, Any] = {}
    for code, treedef in error._metadata.items():
        text = treedef.unflatten([None] * treedef.num_leaves).fmt_string
        text = text.replace("{{", "{").replace("}}", "}")
        flags = [jnp.any(error._pred[kind] & (error._code[kind] == code)) for kind in error._pred]
        found[text] = jnp.any(jnp.array([found.get(text, False), *flags]))
    return found
