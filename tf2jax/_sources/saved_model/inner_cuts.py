"""`inputs=` and `outputs=` that name layers, or tensors inside a model's nested functions."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding
from tf2jax._api.layer_handles import Handles
from tf2jax._api.layer_search import Search, spec_of
from tf2jax._api.program import Program
from tf2jax._api.structure import TensorSpec
from tf2jax._api.tensor_names import TensorNames
from tf2jax._api.traces import Trace
from tf2jax._graph.ir import Closure, Tensor, Variable
from tf2jax._passes.cuts import between
from tf2jax._passes.layers.records import Layer
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.tables import fill_tables, table_params
from tf2jax._sources.saved_model.weights import read_variables
from tf2jax.errors import InputError, Tf2JaxError

Ends = dict[str, tuple[Tensor, TensorSpec]]


def layers_of(session: Session | None, binding: Binding, trace: Trace) -> list[Layer]:
    """The weights are not read for this. A table that cannot be filled hides what follows it."""
    closure, program = trace.closure, Program("", binding, [trace], _config.options_to_keep({}))
    params: dict[Variable, Any] = {
        v: spec for v in closure.variables if (spec := spec_of(v)) is not None
    }
    with contextlib.suppress(Tf2JaxError):
        if session:  # A live model's tables are full.
            fill_tables(session, closure.tables)
    params |= table_params(closure.tables)
    if session and (rest := [v for v in closure.variables if v not in params]):
        params |= read_variables(session, rest)
    return Search(program, trace, {v.key: x for v, x in params.items()}).run(is_lenient=True)


def cut_traces(
    session: Session | None,
    binding: Binding,
    traces: Sequence[Trace],
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
) -> tuple[Binding, list[Trace]]:
    """Cut each trace that has all of these tensors."""
    if inputs is not None and not isinstance(binding, NamedBinding):
        raise InputError("inputs= cuts a signature or a graph. It cannot be used with function=.")
    found, refusals = [], []
    for trace in traces:
        try:
            handles = Handles(functools.partial(layers_of, session, binding, trace))
            found.append(_cut(trace, handles, inputs, outputs))
        except InputError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    if inputs is not None and isinstance(binding, NamedBinding):
        defaults = {key: value for key, value in binding.defaults.items() if key in inputs}
        binding = NamedBinding(tuple(dict.fromkeys(inputs)), defaults)
    return binding, found


def _find(names: TensorNames, handles: Handles, own: Ends, wanted: Sequence[str]) -> Ends:
    def find(name: str) -> tuple[Tensor, TensorSpec]:
        tensor = handles.tensor(names, name)
        return tensor, TensorSpec(None, names.dtypes[tensor], names.name_of(tensor))

    return {name: own.get(name) or find(name) for name in wanted}


def _cut(
    trace: Trace, handles: Handles, inputs: Sequence[str] | None, outputs: Sequence[str] | None
) -> Trace:
    names = TensorNames(trace.closure)
    flat = names.function
    results, output_specs = flat.results, trace.outputs
    if outputs is not None:
        own = structure.keyed(structure.children(trace.outputs), flat.results)
        fetches = _find(names, handles, own, outputs)
        results = tuple(fetches[name][0] for name in sorted(fetches))
        output_specs = {name: spec for name, (_, spec) in fetches.items()}

    own = structure.keyed(trace.inputs, names.inputs)
    feeds, args, input_specs = {}, names.inputs, trace.inputs
    if inputs is not None:
        fed = _find(names, handles, own, inputs)
        feeds = {tensor: Tensor(f"{tensor}:fed") for tensor, _ in fed.values()}
        if len(feeds) < len(fed):
            raise InputError(f"The inputs {list(fed)} name one tensor twice.")
        args, input_specs = tuple(feeds.values()), {name: spec for name, (_, spec) in fed.items()}

    lacking = set(names.inputs) - set(args)
    function = between(flat, feeds, results, lacking)
    used = {*function.results, *(tensor for node in function.nodes for tensor in node.inputs)}
    if needed := [key for key, (tensor, _) in own.items() if tensor in used & lacking]:
        raise InputError(f"The outputs also need the inputs {needed}. Add them to inputs=.")
    function = dataclasses.replace(function, args=(*args, *flat.args[len(names.inputs) :]))
    return Trace(Closure(function, trace.closure.captures).pruned(), input_specs, output_specs)
