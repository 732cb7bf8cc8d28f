"""`fn.preprocess`, `fn.core` and `fn.postprocess`, for a function that may have several traces."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from tf2jax import _config
from tf2jax._api.inputs import as_key
from tf2jax._api.padded_outputs import trim
from tf2jax._api.params import used_params
from tf2jax._api.program import Program
from tf2jax._api.traces import Trace
from tf2jax._api.training import check_is_params
from tf2jax._pickles import stored

_TRACE = "(trace)"


@stored
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Chosen:
    """Tells the next stage which trace the inputs chose."""

    index: int


def _marked(program: Program, trace: Trace, items: dict[str, Any]) -> dict[str, Any]:
    index = program.traces.index(trace)
    return {**items, _TRACE: _Chosen(index)} if len(program.traces) > 1 else items


def _unmarked(program: Program, items: Any) -> tuple[Trace | None, Any]:
    if isinstance(items, Mapping) and isinstance(chosen := items.get(_TRACE), _Chosen):
        return program.traces[chosen.index], {k: v for k, v in items.items() if k != _TRACE}
    return program.traces[0] if len(program.traces) == 1 else None, items


def preprocess(
    program: Program, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    with _config.overridden(program.options):
        trace, tensors = program.choose(args, kwargs)
        return _marked(program, trace, program.stages(trace).preprocess(tensors))


def core(program: Program, params: Mapping[str, Any], features: Any, rng: Any) -> tuple[Any, Any]:
    check_is_params(params)
    with _config.overridden(program.options):
        chosen, features = _unmarked(program, features)
        stages = program.stages(trace := chosen or program.traces[0])
        used = used_params(trace.closure.variables, params)
        results, written = stages.core(used, features, as_key(rng))
    is_final = stages.parts.after is None
    return results if is_final else _marked(program, trace, results), {**params, **written}


def postprocess(
    program: Program, results: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    with _config.overridden(program.options):
        trace, results = _unmarked(program, results)
        tensors = program.choose(args, kwargs)[1] if args or kwargs else None
        return program.stages(trace).postprocess(results, tensors) if trace else trim(results)
