"""Running a gradient function of the model when JAX transposes the node that it belongs to."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tf2jax import _config
from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.edge.raising import PASSED
from tf2jax._eval.edge.status import Status
from tf2jax._eval.gradients import derivatives
from tf2jax._eval.gradients.jax_vjps import SavedVjp
from tf2jax._eval.registry import rule_of
from tf2jax._eval.support import check_supported
from tf2jax._graph.ir import Cotangent, Function, Operand, Place, StoredGradient
from tf2jax._graph.locate import locate
from tf2jax._values import bfloat16, carries
from tf2jax._values.padded import PaddedTensor, resized
from tf2jax._values.precision import is_x64_on, kind_of
from tf2jax._values.resources import Resource, State
from tf2jax._values.tensors import ABSENT, is_tensor, is_traced, to_device
from tf2jax.errors import GradientError, Tf2JaxError

_IGNORE_IT = "To differentiate its own ops instead, use the option convert_custom_gradient=False."
# In a context's scope while a VJP from jax2tf runs. `SavedVjp` guards its derivatives.
IN_SAVED_VJP = "in a saved VJP"


class Residuals:
    """What a gradient function needs of the forward pass, as arrays and a way to restore it."""

    def __init__(self, ctx: Context, values: Sequence[Any]) -> None:
        self._handles = list(dict.fromkeys(x for x in values if isinstance(x, Resource)))
        everything = [*values, *(ctx.state.find(handle, ABSENT) for handle in self._handles)]
        self._carries = list(map(carries.describe, everything))
        self._options, self._is_x64 = _config.current_options(), is_x64_on()
        self._context = dataclasses.replace(ctx.detached(), in_stored_gradient=True)
        self._places, self._has_key = ctx.places(), ctx.rng is not None
        keys = [ctx.key() for _ in range(self._has_key)]
        self.arrays = [
            *carries.pack_all(self._carries, everything),
            jnp.asarray(ctx.is_taken()),
            *keys,
        ]

    def call(
        self,
        arrays: Sequence[Any],
        function: Callable[[Context, list[Any]], list[Any]],
        needs_x64: bool = False,
    ) -> list[Any]:
        def run(arrays: Sequence[Any]) -> list[Any]:
            values = carries.unpack_all(self._carries, arrays)
            count, state = len(values) - len(self._handles), State()
            state.written.update(zip(self._handles, values[count:], strict=True))
            is_taken, rng = arrays[-2:] if self._has_key else (arrays[-1], None)
            ctx = dataclasses.replace(self._context, state=state, rng=rng)
            status = Status()
            results = boundary.with_status(
                lambda: function(ctx.if_chosen(is_taken, True), values[:count]), status, is_taken
            )
            failures = tuple((x, (*own, *self._places)) for x, own in status.failures)
            Status(jnp.where(is_taken, status.number, PASSED), failures).pass_on()
            return results

        with _config.overridden(self._options):
            return boundary.call(run, arrays, needs_x64=self._is_x64 or needs_x64)


def _zero_padded(value: Any) -> jax.Array:
    return value.filled(0) if isinstance(value, PaddedTensor) else to_device(value)


def _like(value: Any, array: Any) -> Any:
    return value.like(array) if isinstance(value, PaddedTensor) else array


def _dense(parts: Sequence[Any], like: Any, conjugate: Callable[[Any], Any]) -> jax.Array:
    """A gradient as JAX has it, from a tensor or from the parts of an IndexedSlices."""
    gradient = conjugate(_zero_padded(parts[0])).astype(like.dtype)
    if len(parts) > 1:
        return jnp.zeros_like(like).at[_zero_padded(parts[1])].add(gradient)
    if isinstance(parts[0], PaddedTensor) and gradient.ndim == like.ndim:
        gradient = resized(gradient, parts[0].axis, like.shape[parts[0].axis])
    if gradient.shape != like.shape:
        raise GradientError(
            f"A custom gradient has the shape {gradient.shape}, for an input of shape {like.shape}."
        )
    return gradient


def _split(results: Sequence[Any], layout: Sequence[int]) -> Iterator[list[Any]]:
    rest = iter(results)
    return ([next(rest) for _ in range(count)] for count in layout)


def _is_float(value: Any) -> bool:
    return (is_tensor(value) or isinstance(value, PaddedTensor)) and kind_of(value.dtype) in "fc"


def attach(
    ctx: Context, gradient: StoredGradient | str, passed: list[Any], captured: list[Any]
) -> list[Any]:
    """`passed` again, now with this gradient, or with the reason why it has none."""
    held = [ctx.state.find(x) if isinstance(x, Resource) else x for x in passed]
    floats = [position for position, value in enumerate(held) if _is_float(value)]
    if not any(is_traced(held[i]) or isinstance(held[i], PaddedTensor) for i in floats):
        return passed
    node, operands = ctx.node, [*passed, *captured]

    def residual(arg: Any) -> Any:
        if not isinstance(arg, Cotangent):
            return operands[arg.position] if isinstance(arg, Operand) else bind_capture(ctx, arg)
        if isinstance(value := held[arg.port], PaddedTensor):
            return value.like(jnp.zeros_like(value.array))  # For its size.
        # TensorFlow hands zeros to a gradient for each result that has none.
        has_none = is_tensor(held[arg.port]) and arg.port not in floats
        return jnp.zeros_like(to_device(held[arg.port])) if has_none else ABSENT

    needed = list(map(residual, gradient.args)) if isinstance(gradient, StoredGradient) else []
    if any(value is None for value in needed):
        gradient, needed = "its gradient needs a tensor of a function that is not running.", []
    elif isinstance(gradient, StoredGradient) and len(gradient.layout) != len(passed):
        gradient, needed = (
            f"its gradient has {len(gradient.layout)} results for {len(passed)} inputs.",
            [],
        )
    residuals = Residuals(ctx, needed)
    arrays, residuals.arrays = residuals.arrays, []
    is_jax = isinstance(gradient, StoredGradient) and gradient.jax_function is not None
    # TensorFlow's complex gradients are the conjugates of JAX's, but jax2tf saves JAX's own.
    conjugate: Any = jnp.asarray if is_jax else jnp.conj

    def backward(
        args: Sequence[Any], cotangents: Sequence[Any], function: Function | None = None
    ) -> list[Any]:
        if isinstance(gradient, str):
            raise GradientError(f"{node} has a custom gradient, but {gradient} {_IGNORE_IT}")
        by_port = dict(zip(floats, map(conjugate, cotangents), strict=True))

        def run(inner: Context, values: list[Any]) -> list[Any]:
            called = function or gradient.function
            check_supported(called)
            inner.scope[IN_SAVED_VJP] = is_jax
            pairs = zip(gradient.args, values, strict=True)
            given = [
                _like(x, by_port[arg.port])
                if isinstance(arg, Cotangent) and arg.port in by_port
                else x
                for arg, x in pairs
            ]
            # What the forward pass kept comes last, and only `gradient.function` takes it.
            given = given[: len(function.args)] if function else given
            # Specialising pays only for heavy ops, and a model may have many small gradients.
            is_heavy = any(rule_of(each).is_heavy for _, each in called.walk())
            whole = is_heavy or bfloat16.in_force()
            results = (
                inner.interpreter.run_whole(inner, called, given)
                if whole
                else inner.call(called, given)
            )
            parts = list(_split(results, gradient.layout))
            return [
                _dense(parts[i], x, conjugate) if parts[i] else None
                for i, x in zip(floats, args, strict=False)
            ]

        try:
            found = residuals.call(args[len(floats) :], run, boundary.needs_x64(gradient.function))
        except Tf2JaxError as error:
            locate(error, Place(node.places("")[0].node, "custom gradient", gradient.function.name))
            raise
        return found + [None] * (len(args) - len(floats))

    count = len(floats)
    if isinstance(gradient, StoredGradient) and is_jax:
        vjp = SavedVjp(gradient, backward, f"node {node.name!r}")
        identity = vjp.attached_to(lambda *args: list(args[:count]))
    else:
        identity = derivatives.with_gradient(lambda *args: list(args[:count]), backward)
    found = identity(*(_zero_padded(held[i]) for i in floats), *arrays)
    results = {i: _like(held[i], y) for i, y in zip(floats, found, strict=True)}
    return [x if isinstance(x, Resource) else results.get(i, x) for i, x in enumerate(passed)]
