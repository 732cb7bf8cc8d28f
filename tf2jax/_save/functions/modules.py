"""Tracing a user's function, and exporting it and its gradient as StableHLO."""

from __future__ import annotations

import dataclasses
import itertools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import checkify
from jax.extend import core

from tf2jax._api.options import override_config
from tf2jax._api.padded_outputs import Padded
from tf2jax._api.static_arrays import Constant
from tf2jax._eval import jax_internals
from tf2jax._eval.gradients.derivatives import is_inexact, replaced
from tf2jax._save.functions.inputs import Inputs
from tf2jax._save.functions.leaves import Weights, check_distinct, check_dtype, path_name
from tf2jax._stablehlo.writing import for_tensorflow
from tf2jax.errors import InputError, InputTypeError, UnsupportedError

_CALLBACK = re.compile("callback|debug_print")
# From the params and the inputs by name to the outputs.
Call = Callable[[Any, dict[str, Any]], Any]


class Output(NamedTuple):
    position: int
    # If it is padded: that axis. Its length is then the next result.
    axis: int | None = None


class Module(NamedTuple):
    data: bytes
    platforms: Sequence[str]
    # The positions of the arguments that it takes.
    kept: Sequence[int]
    results: Sequence[Any]


@dataclasses.dataclass(frozen=True)
class Traced:
    """A function of the variables' values, and then of the inputs' parts."""

    jaxpr: Any
    outputs: Mapping[str, Output]


@dataclasses.dataclass(frozen=True)
class Exported:
    args: Sequence[Any]
    outputs: Mapping[str, Output]
    # If there are any, the last result says for each of them whether its check has passed.
    messages: Sequence[str]
    forward: Module
    # From the arguments and the cotangents of the float results to those of the float arguments.
    backward: Module | None


def _flattened(outputs: Any) -> tuple[list[Any], dict[str, Output]]:
    pairs = jax.tree.leaves_with_path(outputs, lambda x: isinstance(x, Padded | Constant))
    is_named = isinstance(outputs, Mapping) or hasattr(outputs, "_fields")
    names = [path_name(path) if is_named else f"output_{i}" for i, (path, _) in enumerate(pairs)]
    check_distinct(names, "outputs")
    if not pairs:
        raise InputError("The function returns no array. It should return a dict of them.")
    arrays: list[Any] = []
    found = {}
    for name, (_, value) in zip(names, pairs, strict=True):
        parts = [value.data, value.length] if isinstance(value, Padded) else [value]
        if not (isinstance(value, int | float | complex) or jax.export.is_symbolic_dim(value)):
            check_dtype(getattr(parts[0], "dtype", type(value).__name__), f"The output {name!r}")
        found[name] = Output(len(arrays), value.axis if isinstance(value, Padded) else None)
        arrays += map(jnp.asarray, parts)
    return arrays, dict(sorted(found.items()))


def trace(call: Call, weights: Weights, inputs: Inputs) -> Traced:
    named: dict[str, Output] = {}

    def flat(*arrays: Any) -> list[Any]:
        rest = iter(arrays)
        params = weights.rebuilt(list(itertools.islice(rest, len(weights.variables))))
        given = {k: x.joined(list(itertools.islice(rest, len(x.parts)))) for k, x in inputs.items()}
        outputs = call(params, given)
        if isinstance(outputs, tuple) and len(outputs) == 2 and _are_params(outputs[1], params):
            raise InputTypeError("The function returns its params too. Use `fn.apply` in it.")
        results, found = _flattened(outputs)
        named.update(found)
        return results

    specs = [jax.ShapeDtypeStruct(v.shape, v.dtype) for v in weights.variables]
    specs += (part for x in inputs.values() for part in x.parts)
    # An imported model's checks then leave the function as a user's own do.
    with override_config("enable_checkify_for_asserts", True):
        return Traced(jax.make_jaxpr(flat)(*specs), named)


def _are_params(value: Any, params: Any) -> bool:
    is_dict = isinstance(value, Mapping) and isinstance(params, Mapping)
    return is_dict and bool(params) and value.keys() == params.keys()


def _primitives(jaxpr: Any) -> set[str]:
    return {eqn.primitive.name for eqn in jax_internals.leaf_equations(jaxpr)}


def _module(function: Callable[..., Any], avals: Sequence[Any], platforms: Sequence[str]) -> Module:
    specs, jitted = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals], jax.jit(function)
    if any(map(_CALLBACK.search, _primitives(jitted.trace(*specs).jaxpr))):
        raise UnsupportedError(
            "The function has a callback into Python, which cannot be stored. `pure_callback`,"
            " `io_callback` and `jax.debug.print` are such, and so is an imported op that runs on"
            " the host; preprocess= can put those in front of the function."
        )
    exported = jax.export.export(jitted, platforms=platforms)(*specs)
    if exported.nr_devices > 1:
        raise UnsupportedError(
            f"The function runs on {exported.nr_devices} devices, and a SavedModel on one. Save it"
            " outside of the mesh, and without sharding constraints."
        )
    data = for_tensorflow(exported.mlir_module_serialized)
    return Module(data, exported.platforms, exported.module_kept_var_idx, exported.out_avals)


def export(traced: Traced, platforms: Sequence[str]) -> Exported:
    closed, messages = traced.jaxpr, list[str]()
    args, run = closed.in_avals, core.jaxpr_as_fun(closed)
    has_checks = "check" in _primitives(closed)
    moving = [position for position, aval in enumerate(args) if is_inexact(aval)]

    def forward(*arrays: Any) -> list[Any]:
        if not has_checks:
            return run(*arrays)
        error, results = checkify.checkify(run)(*arrays)
        failed = jax_internals.checkify_failures(error)
        messages[:] = failed
        return [*results, ~jnp.array(list(failed.values()))]

    def backward(*arrays: Any) -> Any:
        def floats(*xs: Any) -> list[Any]:
            return list(filter(is_inexact, forward(*replaced(arrays[: len(args)], moving, xs))))

        return jax.vjp(floats, *(arrays[i] for i in moving))[1](list(arrays[len(args) :]))

    module, gradient = _module(forward, args, platforms), None
    if moving and (cotangents := list(filter(is_inexact, module.results))):
        try:
            gradient = _module(backward, [*args, *cotangents], platforms)
        except (NotImplementedError, ValueError, TypeError) as error:
            warnings.warn(f"The model is saved without a gradient. {error}", stacklevel=3)
    return Exported(args, traced.outputs, messages, module, gradient)
