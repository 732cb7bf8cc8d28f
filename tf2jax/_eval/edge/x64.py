"""True 64-bit arithmetic inside a function, while JAX's x64 mode is off around it.

`with jax.enable_x64(True)` is not enough: JAX differentiates, batches and lowers a traced function
after that block has ended. So the function is traced in the block, and its equations are then
applied again outside. One that needs 64 bits becomes a primitive whose every rule enters the block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tf2jax._eval import jax_internals
from tf2jax._eval.edge import intervals
from tf2jax._eval.edge.intervals import Interval
from tf2jax._eval.gradients.derivatives import ArrayFunction, is_inexact, replaced
from tf2jax._eval.jax_internals import is_variable
from tf2jax._values.checks import CHECKING, check_p
from tf2jax._values.precision import NARROWER, is_64_bit, is_x64_on
from tf2jax._values.tensors import is_traced

# From an equation of `check_p` and its operands to its result.
OnCheck = Callable[..., Any]

# On integers that fit in 32 bits, these give the same numbers in either width.
_SAME_IN_32_BITS = frozenset(
    """add argmax argmin broadcast_in_dim clamp concatenate convert_element_type copy dim_as_value
    dynamic_slice dynamic_update_slice eq gather ge gt iota le lt max min mul ne neg pad pvary
    reduce_max reduce_min rem reshape rev scatter scatter-add select_n slice split squeeze stack
    stop_gradient sub tile transpose unstack""".split()  # noqa: SIM905
)


def _is_wide(atom: Any) -> bool:
    return is_64_bit(getattr(atom.aval, "dtype", None))


def _has_64_bits(eqn: Any) -> bool:
    if eqn.params.get("needs_x64"):  # It holds Python functions, which JAX has yet to trace.
        return True
    return any(map(_is_wide, [*eqn.invars, *eqn.outvars])) or any(
        _has_64_bits(inner) for jaxpr in core.jaxprs_in_params(eqn.params) for inner in jaxpr.eqns
    )


def _in_region(function: ArrayFunction, args: Sequence[Any]) -> list[Any]:
    """Constants stay inside, where nothing narrows them."""
    traced = [position for position, arg in enumerate(args) if is_traced(arg)]
    operands = [args[position] for position in traced]
    with jax.enable_x64(True):
        closed = jax.make_jaxpr(lambda *xs: function(*replaced(args, traced, xs)))(*operands)
    return _region_p.bind(*operands, jaxpr=closed)


def _converted(value: Any, dtype: np.dtype) -> Any:
    if value.dtype == dtype:
        return value
    if not is_traced(value):
        return np.asarray(value).astype(dtype)
    return _in_region(lambda x: [x.astype(dtype)], [value])[0]


def _fits_in_32_bits(eqn: Any, bounds: Sequence[Interval]) -> bool:
    pairs = zip([*eqn.invars, *eqn.outvars], bounds, strict=True)
    return eqn.primitive.name in _SAME_IN_32_BITS and all(
        intervals.contains(intervals.of_dtype(NARROWER[atom.aval.dtype]), interval)
        for atom, interval in pairs
        if _is_wide(atom)
    )


def _apply_wide(eqn: Any, args: Sequence[Any], bounds: Sequence[Interval]) -> list[Any]:
    """An argument may be held in 32 bits if it fits in them, and so may a result."""
    pairs = list(zip(args, eqn.invars, strict=True))
    if _fits_in_32_bits(eqn, bounds):
        args = [_converted(x, NARROWER[a.aval.dtype]) if _is_wide(a) else x for x, a in pairs]
        dtypes = {name: NARROWER[x] for name, x in eqn.params.items() if is_64_bit(x)}
        return jax_internals.bind(eqn, args, **dtypes)
    is_scalar = eqn.primitive.name == "convert_element_type" and not eqn.outvars[0].aval.shape
    if is_scalar and not is_traced(args[0]) and eqn.outvars[0].aval.dtype == np.float32:
        # Under x64, each Python number in a float32 rule starts as a float64.
        with np.errstate(over="ignore"):
            return [_converted(np.asarray(args[0]), np.dtype(np.float32))]

    def apply(*operands: Any) -> list[Any]:
        widened = [
            lax.convert_element_type(x, a.aval.dtype) if _is_wide(a) else x
            for x, a in zip(operands, eqn.invars, strict=True)
        ]
        return jax_internals.bind(eqn, widened)

    return _in_region(apply, args)


def _replay(
    closed: Any, args: Sequence[tuple[Any, Interval]], on_check: OnCheck
) -> list[tuple[Any, Interval]]:
    narrows = not is_x64_on()
    found = {
        var: (const, intervals.of_value(const, var.aval))
        for var, const in zip(closed.constvars, closed.consts, strict=True)
    }
    found.update(zip(closed.invars, args, strict=True))

    def read(atom: Any) -> tuple[Any, Interval]:
        if is_variable(atom):
            return found[atom]
        value = np.asarray(atom.val, atom.aval.dtype) if narrows and _is_wide(atom) else atom.val
        return value, intervals.of_value(atom.val, atom.aval)

    for eqn in jax_internals.needed_equations(closed.eqns, closed.outvars):
        given = list(map(read, eqn.invars))
        is_wide = narrows and _has_64_bits(eqn)
        with jax_internals.source_of(eqn):
            if eqn.primitive.name == "jit" and (is_wide or CHECKING in eqn.effects):
                inner = _replay(eqn.params["jaxpr"], given, on_check)
                found.update(zip(eqn.outvars, inner, strict=True))
                continue
            values, bounds = [value for value, _ in given], [bound for _, bound in given]
            if eqn.primitive is check_p:
                cannot_fail = bounds[0] == (1, 1) and eqn.params["failures"]
                found[eqn.outvars[0]] = np.True_ if cannot_fail else on_check(eqn, *values), (0, 1)
                continue
            after = intervals.of_equation(eqn, bounds)
            results = (
                _apply_wide(eqn, values, [*bounds, *after])
                if is_wide
                else jax_internals.bind(eqn, values)
            )
        found.update(zip(eqn.outvars, zip(results, after, strict=True), strict=True))
    return list(map(read, closed.outvars))


def _apart(function: Callable[..., Any], is_inside: Callable[[Any], bool]) -> tuple[Any, Any]:
    """A function that returns only some leaves of a pytree, and one that puts them back in it."""
    latest: list[Any] = []

    def flat(*args: Any) -> list[Any]:
        leaves, tree = jax.tree.flatten(function(*args))
        positions = [position for position, leaf in enumerate(leaves) if is_inside(leaf)]
        latest[:] = replaced(leaves, positions, [None] * len(positions)), positions, tree
        return [leaves[position] for position in positions]

    def restore(arrays: Sequence[Any]) -> Any:
        leaves, positions, tree = latest
        return jax.tree.unflatten(tree, replaced(leaves, positions, arrays))

    return flat, restore


def _as_result(value: Any, atom: Any) -> jax.Array:
    if not _is_wide(atom):
        return jnp.asarray(value)
    if isinstance(value, jax.Array) and value.dtype == atom.aval.dtype:
        return value
    return _in_region(lambda x: [jnp.asarray(x, atom.aval.dtype)], [value])[0]


def _keep_check(eqn: Any, *args: Any) -> Any:
    return jax_internals.bind(eqn, args)[0]


def replay(closed: Any, args: Sequence[Any], on_check: OnCheck = _keep_check) -> list[jax.Array]:
    """Apply a jaxpr's equations again. Each check that can fail goes to `on_check` instead."""
    given = [
        (x, intervals.of_value(x, aval)) for x, aval in zip(args, closed.in_avals, strict=True)
    ]
    pairs = zip(_replay(closed, given, on_check), closed.outvars, strict=True)
    return [_as_result(x, atom) for (x, _), atom in pairs]


def staged(
    function: Callable[[], Any], needs_x64: bool = True, on_check: OnCheck = _keep_check
) -> Any:
    """The pytree that a function returns, by tracing it and replaying that."""
    flat, restore = _apart(function, is_traced)
    with jax.enable_x64(needs_x64 or is_x64_on()):
        closed = jax.make_jaxpr(flat)()
    return restore(replay(closed, [], on_check))


def eagerly(function: Callable[..., Any], *args: Any) -> Any:
    """Run op by op under x64. All tracers that it uses must be among `args`, and have values."""
    leaves, tree = jax.tree.flatten(args)
    traced = [position for position, leaf in enumerate(leaves) if is_traced(leaf)]
    if is_x64_on() or not traced:
        with jax.enable_x64(True):
            return function(*args)

    def of_tracers(*arrays: Any) -> Any:
        with jax.enable_x64(True):
            return function(*jax.tree.unflatten(tree, replaced(leaves, traced, arrays)))

    # Only transposition happens after the block, so only the tangents need regions.
    flat, restore = _apart(of_tracers, lambda leaf: isinstance(leaf, jax.Array))
    wrapped = jax.custom_jvp(flat)

    def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        given = [None if isinstance(t, SymbolicZero) else t for t in tangents]
        results, found = _jvp(flat, primals, given, eagerly)
        zeros = zero_from_primal(results, symbolic_zeros=True)
        return results, [zero if t is None else t for t, zero in zip(found, zeros, strict=True)]

    wrapped.defjvp(jvp, symbolic_zeros=True)
    return restore(wrapped(*(leaves[position] for position in traced)))


def _now(function: Callable[..., Any], *args: Any) -> Any:
    return staged(lambda: function(*args))


def _depending_results(closed: Any) -> list[bool]:
    """Whether each result of a jaxpr depends on its arguments."""
    reached = set(closed.invars)
    for eqn in closed.eqns:
        if not reached.isdisjoint(filter(is_variable, eqn.invars)):
            reached.update(eqn.outvars)
    return [is_variable(atom) and atom in reached for atom in closed.outvars]


def _jvp(
    function: ArrayFunction, primals: Sequence[Any], tangents: Sequence[Any], run: Any
) -> tuple[list[Any], list[Any]]:
    """A tangent that is known to be zero is None. `run` computes the primal part under x64."""
    moving = [i for i, t in enumerate(tangents) if t is not None and is_inexact(primals[i])]
    dtypes: list[np.dtype] = []

    def linearized(*args: Any) -> tuple[list[Any], Any]:
        def inexact_results(*xs: Any) -> tuple[list[Any], list[Any]]:
            results = function(*replaced(args, moving, xs))
            return list(filter(is_inexact, results)), results

        dtypes[:] = (jax.typeof(args[position]).dtype for position in moving)
        _, linear, results = jax.linearize(
            inexact_results, *(args[position] for position in moving), has_aux=True
        )
        return results, linear

    results, linear = run(linearized, *primals)
    given = [tangents[position] for position in moving]
    with jax.enable_x64(True):
        # For a float64 NumPy array, `jacfwd` makes float32 tangents.
        closed = jax.make_jaxpr(lambda *ts: linear(*map(jnp.astype, ts, dtypes)))(*given)
    pushed = _now(core.jaxpr_as_fun(closed), *given)
    found = [
        t if is_it else None for t, is_it in zip(pushed, _depending_results(closed), strict=True)
    ]
    inexact = [position for position, result in enumerate(results) if is_inexact(result)]
    return results, replaced([None] * len(results), inexact, found)


_region_p = core.Primitive("tf2jax_x64")
_region_p.multiple_results = True
# Its own lowering expands JAX's high-level primitives, such as `searchsorted`, under x64.
vars(_region_p)["is_high"] = lambda *_, **__: False


def _evaluate(*args: Any, jaxpr: Any) -> list[Any]:
    with jax.enable_x64(True):
        return core.jaxpr_as_fun(jaxpr)(*args)


def _region_jvp(primals: Sequence[Any], tangents: Sequence[Any], *, jaxpr: Any) -> Any:
    given = [None if isinstance(t, ad.Zero) else t for t in tangents]
    results, found = _jvp(core.jaxpr_as_fun(jaxpr), primals, given, _now)
    pairs = zip(found, jaxpr.out_avals, strict=True)
    return results, [ad.Zero(aval.to_tangent_aval()) if t is None else t for t, aval in pairs]


def _region_transpose(cotangents: Sequence[Any], *args: Any, jaxpr: Any) -> list[Any]:
    linear = [position for position, arg in enumerate(args) if ad.is_undefined_primal(arg)]
    used = [position for position, c in enumerate(cotangents) if not isinstance(c, ad.Zero)]

    def used_results(*xs: Any) -> list[Any]:
        results = core.jaxpr_as_fun(jaxpr)(*replaced(args, linear, xs))
        return [results[position] for position in used]

    def pulled() -> Any:
        transposed = jax.linear_transpose(used_results, *(args[i].aval for i in linear))
        return transposed([cotangents[position] for position in used])

    nothing = [None] * len(args)
    return replaced(nothing, linear, _now(pulled)) if used else nothing


def _region_batch(axis: Any, args: Sequence[Any], dims: Sequence[Any], *, jaxpr: Any) -> Any:
    if all(dim is None for dim in dims):
        return _region_p.bind(*args, jaxpr=jaxpr), [None] * len(jaxpr.outvars)
    with jax.enable_x64(True):  # Outside `jit`, `vmap` hands on the caller's NumPy arrays.
        args = [jnp.asarray(x, aval.dtype) for x, aval in zip(args, jaxpr.in_avals, strict=True)]
    mapped = jax.vmap(core.jaxpr_as_fun(jaxpr), tuple(dims), spmd_axis_name=axis.spmd_name)
    return _now(mapped, *args), [0] * len(jaxpr.outvars)


def _region_lowering(ctx: Any, *args: Any, jaxpr: Any) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(core.jaxpr_as_fun(jaxpr))(
            jax_internals.with_int64_dimensions(ctx), *args
        )


_region_p.def_impl(_evaluate)
_region_p.def_effectful_abstract_eval(lambda *_, jaxpr: (jaxpr.out_avals, jaxpr.effects))
ad.primitive_jvps[_region_p] = _region_jvp
ad.primitive_transposes[_region_p] = _region_transpose
batching.fancy_primitive_batchers[_region_p] = _region_batch
mlir.register_lowering(_region_p, _region_lowering, cacheable=False)
