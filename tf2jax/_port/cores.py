"""The numeric function that becomes `model.py`, and inputs to try it on."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api import running
from tf2jax._api.binding import NamedBinding
from tf2jax._api.running import Runner
from tf2jax._api.structure import TensorSpec, map_leaves
from tf2jax._check import examples
from tf2jax._check.calls import Call, input_specs, output_specs
from tf2jax._formats.dtypes import STRING
from tf2jax._passes.layers.keras_configs import KerasConfig
from tf2jax._port.syntax import argument_name, unique
from tf2jax._values.tensors import host_tensor
from tf2jax.errors import InputError, Tf2JaxError

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Core:
    runner: Runner
    params: Mapping[str, Any]
    configs: Sequence[KerasConfig]
    # The names of the runner's inputs, in its order; and those that `Model` takes, in its own.
    names: Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    # The inputs that decide shapes. One that varies is given as the shape of an empty array.
    fixed: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    sizes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # Shorter names for some inputs.
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def arguments(self) -> list[str]:
        """Python's names for the inputs. Those that need no change get theirs first."""
        wanted = {name: argument_name(self.labels.get(name, name)) for name in self.inputs}
        names: dict[str, str] = {}
        for name in sorted(self.inputs, key=lambda name: wanted[name] != name):
            names[name] = unique(wanted[name], names.values())
        return [names[name] for name in self.inputs]

    @functools.cached_property
    def trainable(self) -> frozenset[str]:
        return frozenset(x.key for x in self.runner.closure.variables if x.trainable)

    def tensors(self, inputs: Sequence[Any]) -> list[Any]:
        """The runner's inputs, from the model's."""
        given = dict(zip(self.inputs, inputs, strict=True)) | dict(self.fixed)
        for name, like in self.sizes.items():
            elements = np.array(given[name].shape[:-1], object).reshape(like.shape)
            given[name] = host_tensor(elements, like.dtype)
        return [given[name] for name in self.names]

    def run(self, params: Any, inputs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The outputs and the written params, as `fn` computes them."""

        def finish(values: list[Any], is_x64: bool) -> list[Any]:
            return [running.in_jax_dtype(x, "A result", is_x64) for x in values]

        return self.runner.run(params, self.tensors(inputs), jax.random.key(0), finish)


def whole(call: Call, params: Mapping[str, Any]) -> Core:
    """Of a model without strings."""
    names, binding = list(input_specs(call.trace)), call.program.binding
    is_named = isinstance(binding, NamedBinding) and sorted(binding.names) == sorted(names)
    inputs = list(binding.names) if is_named else names  # type: ignore[union-attr]
    runner, outputs = call.program.runner(call.trace), list(output_specs(call.trace))
    return Core(runner, params, call.program.keras_configs, names, inputs, outputs)


def made_up(
    call: Call, params: Mapping[str, Any], seed: int, shapes: Mapping[str, Any] | None = None
) -> Iterator[Arrays]:
    """Inputs to try in turn."""
    if shapes is not None:
        rest = (shapes[name] for name in input_specs(call.trace))

        def sized(leaf: Any) -> Any:
            return TensorSpec(next(rest), leaf.dtype) if isinstance(leaf, TensorSpec) else leaf

        inputs = {name: map_leaves(sized, nest) for name, nest in call.trace.inputs.items()}
        call = Call(call.program, dataclasses.replace(call.trace, inputs=inputs))
    return (example.inputs for example in examples.candidates(call, params, seed))


def first_made_up(call: Call, params: Mapping[str, Any]) -> Arrays:
    """Where the signature is silent, a switch is a scalar and an image has the fewest channels.

    Many models take other inputs too, but then do what nobody meant: a convolution takes further
    channels as further groups.
    """
    specs = input_specs(call.trace)
    switches = {k: () for k, x in specs.items() if x.dtype == bool and "mask" not in k.lower()}
    likely = (x.inputs for x in examples.candidates(call, params, 0, switches))
    first = first_suited(
        call, params, itertools.chain(itertools.islice(likely, 20), made_up(call, params, 0))
    )
    images = [k for k, x in first.items() if x.ndim > 3 and (specs[k].shape or [None])[-1] is None]
    fewer = (first | {k: first[k][..., :count] for k in images} for count in (1, 3))
    return first_suited(call, params, itertools.chain(fewer, [first])) if images else first


def first_suited(call: Call, params: Mapping[str, Any], trials: Iterator[Arrays]) -> Arrays:
    """The first inputs that the model takes, with finite outputs if that can be had."""
    errors, found = [], []
    for inputs in itertools.islice(trials, 60):
        try:
            with warnings.catch_warnings(action="ignore"):
                outputs, _ = call(params, inputs, jax.random.key(0))
        except Tf2JaxError as error:
            errors.append(error)
            continue
        arrays = [x for x in map(np.asarray, outputs.values()) if x.dtype != STRING]
        found.append(inputs)
        if all(np.isfinite(x).all() for x in arrays):
            return inputs
        if len(found) > 1:
            break
    if found:
        return found[0]
    raise InputError(
        "No made-up input suits the model. Pass example=, or --inputs on the command line. The"
        f" first that was tried gave: {errors[0]}"
    ) from errors[0]
