"""Running a closure on a caller's params, and handing back its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._api import params as params_
from tf2jax._api import structure
from tf2jax._api.meshes import run_on_any_mesh
from tf2jax._api.padded_outputs import Padded
from tf2jax._api.structure import TensorSpec
from tf2jax._graph.ir import Closure
from tf2jax._runtime.captures import bind_capture
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.padded import PaddedTensor
from tf2jax._runtime.padded_calls import IS_REPEATED_ON_FAILURE
from tf2jax._runtime.resources import Resource, State
from tf2jax._runtime.values import Restricted, Wide, is_tensor, known
from tf2jax.errors import UnsupportedError


def _output(value: Any, spec: TensorSpec, ctx: Context | None) -> Any:
    what = f"The output {spec.name or spec!r}"
    if isinstance(value, PaddedTensor):
        return Padded(value.filled(0), value.length, value.axis - len(value.shape))
    if isinstance(value, Restricted):
        raise value.refusal()
    if not is_tensor(value):
        raise UnsupportedError(f"{what} is {value!r}, and only tensors can be returned.")
    if isinstance(value, Wide):
        if (elements := known(value)) is not None:
            return params_.as_output(elements, what)
        if ctx is not None:
            ctx.warn_of_overflow(what)
    return params_.as_output(value, what)


def as_outputs(specs: Any, values: Sequence[Any], ctx: Context | None = None) -> Any:
    """The nest of specs, with a value in place of each."""
    rest = iter(values)
    return structure.map_leaves(
        lambda leaf: _output(next(rest), leaf, ctx) if isinstance(leaf, TensorSpec) else leaf, specs
    )


def _call(ctx: Context, closure: Closure, tensors: Sequence[Any]) -> list[Any]:
    captures = [bind_capture(ctx, capture) for capture in closure.captures]
    return list(map(ctx.dereference, ctx.call(closure.function, [*tensors, *captures])))


def without_params(closure: Closure, tensors: Sequence[Any], warned: set[str]) -> list[Any]:
    """For a function that uses none of the variables among its captures."""
    return _call(Context(State(), warned=warned), closure, tensors)


def run(
    closure: Closure,
    specs: Any,
    params: Mapping[str, Any],
    tensors: Sequence[Any],
    rng: Any,
    warned: set[str],
    verify: bool = False,
) -> tuple[Any, ...]:
    """The outputs and the params that were written; with `verify`, also whether checks passed.

    `params` is what `used_params` returns.
    """

    def with_placed(params: Mapping[str, Any], tensors: Sequence[Any]) -> tuple[Any, Any]:
        handles = params_.open_variables(closure.variables, params)
        passed = Resource("checks", initial=np.asarray(True)) if verify else None
        scope: dict[Any, Any] = {**handles, IS_REPEATED_ON_FAILURE: verify}
        ctx = Context(State(), rng, warned, scope, checks_passed=passed)
        outputs = as_outputs(specs, _call(ctx, closure, tensors), ctx)
        written = {h: ctx.read(h) for h in handles.values() if h in ctx.state.written}
        verdict = [] if passed is None else [ctx.read_array(passed)]
        return (outputs, verdict), params_.as_written(params, handles, written)

    (outputs, verdict), written = run_on_any_mesh(with_placed, params, tensors)
    return outputs, written, *verdict
