"""`inputs=` and `outputs=` that name tensors inside a model's nested functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding
from tf2jax._api.structure import TensorSpec
from tf2jax._api.tensor_names import TensorNames
from tf2jax._api.traces import Trace
from tf2jax._graph.ir import Closure, Tensor
from tf2jax._passes.cuts import between
from tf2jax.errors import InputError

Ends = dict[str, tuple[Tensor, TensorSpec]]


def cut_traces(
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
            found.append(_cut(trace, inputs, outputs))
        except InputError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    if inputs is not None and isinstance(binding, NamedBinding):
        defaults = {key: value for key, value in binding.defaults.items() if key in inputs}
        binding = NamedBinding(tuple(dict.fromkeys(inputs)), defaults)
    return binding, found


def _find(names: TensorNames, own: Ends, wanted: Sequence[str]) -> Ends:
    def find(name: str) -> tuple[Tensor, TensorSpec]:
        tensor = names.find(name)
        return tensor, TensorSpec(None, names.dtypes[tensor], names.name_of(tensor))

    return {name: own.get(name) or find(name) for name in wanted}


def _cut(trace: Trace, inputs: Sequence[str] | None, outputs: Sequence[str] | None) -> Trace:
    names = TensorNames(trace.closure)
    flat = names.function
    results, output_specs = flat.results, trace.outputs
    if outputs is not None:
        own = structure.keyed(structure.children(trace.outputs), flat.results)
        fetches = _find(names, own, outputs)
        results = tuple(fetches[name][0] for name in sorted(fetches))
        output_specs = {name: spec for name, (_, spec) in fetches.items()}

    own = structure.keyed(trace.inputs, names.inputs)
    feeds, args, input_specs = {}, names.inputs, trace.inputs
    if inputs is not None:
        fed = _find(names, own, inputs)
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
