"""A function's typed graph, to be looked at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax

from tf2jax import _config
from tf2jax._api.params import used_params
from tf2jax._api.program import Program
from tf2jax._api.traces import Trace
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.specialize import specialize
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function
from tf2jax._passes.pipeline import normalize


def typed_graph(
    program: Program, trace: Trace, params: Mapping[str, Any], tensors: Sequence[Any]
) -> Function:
    """Inlined and specialised, before any other pass. Only the values of strings count.

    A number may be given as a `ShapeDtypeStruct`, whose sizes may be symbolic.
    """
    runner, found = program.runner(trace), []
    params = used_params(trace.closure.variables, params)
    pairs = enumerate(zip(tensors, runner.inputs, strict=True))
    specs = {
        i: jax.ShapeDtypeStruct(x.shape, its.dtype) for i, (x, its) in pairs if its.dtype != STRING
    }
    numeric = {v.key: params[v.key] for v in trace.closure.variables if v.dtype != STRING}

    def trace_it(traced_params: dict[str, Any], traced: dict[int, Any]) -> None:
        ctx = Context(Interpreter(), rng=jax.random.key(0))
        given = [traced.get(position, x) for position, x in enumerate(tensors)]
        args = runner.arguments(ctx, {**params, **traced_params}, given)
        found.append(specialize(ctx, normalize(trace.closure.function), args))

    with _config.overridden(program.options), jax.enable_x64(True):
        jax.eval_shape(trace_it, numeric, specs)
    return found[0]
