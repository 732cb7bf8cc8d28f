"""Raising from compiled code.

The checks of a traced call add up to one integer, its status: zero, or the number of the first one
that failed. At the function's edge that becomes an error. A status passes through branches and
loops like any other value, so under `vmap` one that was not taken does not raise.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tf2jax._config import get_config
from tf2jax._runtime import jax_internals, varying
from tf2jax._runtime.precision import is_x64_on, kind_of
from tf2jax._runtime.resources import Resource
from tf2jax._runtime.values import is_staging, known
from tf2jax.errors import InvalidArgumentError, Tf2JaxError, UnsupportedError

PASSED = np.zeros((), np.int32)


@dataclasses.dataclass(eq=False)
class Failure:
    """What a check raises. A callback may replace the message with the one that it met."""

    message: str
    kind: type[Tf2JaxError] = InvalidArgumentError
    places: tuple[str, ...] = ()

    @staticmethod
    def of(error: Tf2JaxError) -> Failure:
        return Failure(error.args[0], type(error), error._trail)

    def error(self) -> Tf2JaxError:
        error = self.kind(self.message)
        error._trail = self.places
        return error


@dataclasses.dataclass(eq=False, repr=False)
class Status(Resource):
    """Holds the status. The failure with the number n is `failures[n - 1]`."""

    name: str = "status"
    initial: Any = dataclasses.field(default_factory=lambda: PASSED)
    failures: list[Failure] = dataclasses.field(default_factory=list)
    uses_checkify: bool = dataclasses.field(
        default_factory=lambda: get_config("enable_checkify_for_asserts")
    )

    def of_check(self, condition: Any, failure: Failure) -> Any:
        """The status of one check, which passes if every element of `condition` is true."""
        self.failures.append(failure)
        number = np.asarray(len(self.failures), np.int32)
        if not isinstance(condition, jax.Array):
            return PASSED if np.all(condition) else number
        return lax.select(jnp.all(condition), PASSED, number)

    def apart(self, depth: int = 0) -> Status:
        """A status that starts afresh, and whose numbers mean the same."""
        return dataclasses.replace(self, depth=depth)

    def guarded(self, results: Any, status: Any) -> Any:
        """The same pytree, but computing any of its arrays raises unless the status is zero."""
        if (number := known(status)) is not None and not (number and is_staging()):
            _raise_now(number, failures=self.failures)
            return results
        if not self.uses_checkify:
            return _raising(results, jnp.asarray(status), tuple(self.failures))
        for position, failure in enumerate(self.failures, 1):
            text = str(failure.error()).replace("{", "{{").replace("}", "}}")
            checkify.debug_check(jnp.not_equal(status, position), text)
        return results


def new_status() -> Status | None:
    """None if compiled code is to check nothing."""
    wanted = get_config("runtime_checks") or get_config("enable_checkify_for_asserts")
    return Status() if wanted else None


def first_failure(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, np.ndarray):
        return earlier if earlier else later
    is_passed = isinstance(later, np.ndarray) and not later
    return earlier if is_passed else lax.select(earlier != PASSED, earlier, later)


def _raising(results: Any, status: jax.Array, failures: tuple[Failure, ...]) -> Any:
    manual_axes = jax.sharding.get_abstract_mesh().manual_axes
    if manual_axes and not jax_internals.devices_may_diverge():
        # If one device stopped alone, the others would wait for it in their next collective.
        status = lax.pmax(varying.vary(status, frozenset(manual_axes)), manual_axes)
    arrays = [leaf for leaf in jax.tree.leaves(results) if isinstance(leaf, jax.Array)]
    status = _raise_p.bind(status, *lax.stop_gradient(arrays), failures=failures)
    if not arrays:
        jax.debug.callback(lambda _: None, status)  # An effect keeps the check alive.
    return jax.tree.map(
        lambda leaf: _mark_p.bind(status, leaf) if isinstance(leaf, jax.Array) else leaf, results
    )


def _raise_now(status: Any, *_: Any, failures: Sequence[Failure]) -> Any:
    if number := int(status):
        raise failures[number - 1].error()
    return status


# Calls Python, to raise. Its further operands only make it wait.
_callback_p = core.Primitive("tf2jax_failure")
_callback_p.def_abstract_eval(lambda status, *_, **__: status)


def _lower_callback(ctx: Any, *operands: Any, failures: Sequence[Failure]) -> Any:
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


def _by_pure_callback(status: Any, *_: Any, failures: Sequence[Failure]) -> Any:
    spec = jax.ShapeDtypeStruct((), np.int32)
    return jax.pure_callback(functools.partial(_raise_now, failures=failures), spec, status)


mlir.register_lowering(_callback_p, _lower_callback, cacheable=False)
mlir.register_lowering(
    _callback_p, mlir.lower_fun(_by_pure_callback, False), platform="tpu", cacheable=False
)

# From a status and the function's results to that status, unless it raises.
_raise_p = core.Primitive("tf2jax_raise")


def _lower_raise(ctx: Any, *operands: Any, failures: Sequence[Failure]) -> Any:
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
