"""Raising from compiled code, if a function's status is not zero."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tf2jax._eval import jax_internals, manual_axes
from tf2jax._values.checks import Failures, raise_numbered
from tf2jax._values.precision import is_x64_on, kind_of
from tf2jax.errors import UnsupportedError

PASSED = np.zeros((), np.int32)


def raising(results: Any, status: jax.Array, failures: Failures) -> Any:
    """The same pytree, but computing any of its arrays raises unless the status is zero."""
    axes = jax.sharding.get_abstract_mesh().manual_axes
    if axes and not jax_internals.devices_may_diverge():
        # If one device stopped alone, the others would wait for it in their next collective.
        status = lax.pmax(manual_axes.vary(status, frozenset(axes)), axes)
    arrays = [leaf for leaf in jax.tree.leaves(results) if isinstance(leaf, jax.Array)]
    status = _raise_p.bind(status, *lax.stop_gradient(arrays), failures=failures)
    if not arrays:
        jax.debug.callback(lambda _: None, status)  # An effect keeps the check alive.
    return jax.tree.map(
        lambda leaf: _mark_p.bind(status, leaf) if isinstance(leaf, jax.Array) else leaf, results
    )


def _raise_now(status: Any, *_: Any, failures: Failures) -> Any:
    raise_numbered(status, failures)
    return status


# Calls Python, to raise. Its further operands only make it wait.
_callback_p = core.Primitive("tf2jax_failure")
_callback_p.def_abstract_eval(lambda status, *_, **__: status)


def _lower_callback(ctx: Any, *operands: Any, failures: Failures) -> Any:
    # Unlike `pure_callback`, this runs on every device, so that all of them stop.
    return mlir.emit_python_callback(
        ctx,
        lambda status, *_: [_raise_now(status, failures=failures)],
        None,
        operands,
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=jax_internals.is_for_one_cpu(ctx),
        returns_token=False,
    )[0]


def _by_pure_callback(status: Any, *_: Any, failures: Failures) -> Any:
    spec = jax.ShapeDtypeStruct((), np.int32)
    return jax.pure_callback(functools.partial(_raise_now, failures=failures), spec, status)


mlir.register_lowering(_callback_p, _lower_callback, cacheable=False)
mlir.register_lowering(
    _callback_p, mlir.lower_fun(_by_pure_callback, False), platform="tpu", cacheable=False
)

# From a status and the function's results to that status, unless it raises.
_raise_p = core.Primitive("tf2jax_raise")


def _lower_raise(ctx: Any, *operands: Any, failures: Failures) -> Any:
    if jax_internals.is_for_export(ctx):
        return operands[:1]
    # A device that stops must not leave others waiting in a collective of this function.
    waits = not jax_internals.is_for_one_cpu(ctx)

    def checked(status: jax.Array, *results: jax.Array) -> jax.Array:
        def fail() -> jax.Array:
            firsts = [(x.ravel()[:1] != 0).any() for x in results if waits]
            return _callback_p.bind(status, *firsts, failures=failures)

        return lax.cond(status != PASSED, fail, lambda: status)

    return mlir.lower_fun(checked, multiple_results=False)(ctx, *operands)


def _batch_raise(_: Any, args: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
    return _raise_p.bind(args[0].max(initial=PASSED), *args[1:], **params), None


_raise_p.def_impl(_raise_now)
_raise_p.def_abstract_eval(lambda status, *_, **__: status)
batching.fancy_primitive_batchers[_raise_p] = _batch_raise
mlir.register_lowering(_raise_p, _lower_raise, cacheable=False)

# Ties an array to the status. It is linear in the array, so a gradient is tied to it as well.
_mark_p = core.Primitive("tf2jax_checked")


def _lower_mark(ctx: Any, status: Any, array: Any) -> Any:
    dtype, is_exported = ctx.avals_out[0].dtype, jax_internals.is_for_export(ctx)
    if not is_exported and jax_internals.is_for_one_cpu(ctx):
        return [array]  # There the callback has a side effect, so XLA keeps it anyway.
    marker: Any = np.nan if kind_of(dtype) in "fc" else False
    if jnp.issubdtype(dtype, jnp.signedinteger):
        marker = jnp.iinfo(dtype).min
    if is_exported and (marker is False or np.array(marker).astype(dtype) == 0):
        raise UnsupportedError(
            "An exported function cannot raise, so a failed check turns its outputs to NaN or the"
            f" smallest signed integer. An output of {dtype} has no such value. To export it"
            " without checks, load or convert it with the option runtime_checks=False."
        )

    def marked(status: jax.Array, array: jax.Array) -> jax.Array:
        with jax.enable_x64(dtype.itemsize > 4 or is_x64_on()):
            return jnp.where(status != PASSED, np.array(marker).astype(dtype), array)

    return mlir.lower_fun(marked, multiple_results=False)(ctx, status, array)


def _transpose_mark(cotangent: Any, status: Any, array: Any) -> list[Any]:
    is_zero = isinstance(cotangent, ad.Zero)
    return [None, None if is_zero else _mark_p.bind(status, cotangent)]


_mark_p.def_impl(lambda status, array: array)
_mark_p.def_abstract_eval(lambda status, array: array)
ad.defjvp(_mark_p, None, lambda tangent, status, array: _mark_p.bind(status, tangent))
ad.primitive_transposes[_mark_p] = _transpose_mark
batching.fancy_primitive_batchers[_mark_p] = lambda _, args, axes: (
    _mark_p.bind(args[0] if axes[0] is None else args[0].max(initial=PASSED), args[1]),
    axes[1],
)
mlir.register_lowering(_mark_p, _lower_mark)
