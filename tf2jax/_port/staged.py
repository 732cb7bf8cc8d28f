"""Models with strings: their numeric core, and `stages.py` for the rest."""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import string
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.function import AnnotatedFunction
from tf2jax._api.padded_outputs import trim
from tf2jax._api.static_arrays import Constant
from tf2jax._check.calls import Call, input_specs, output_specs
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._port.cores import Arrays, Core, first_suited, made_up
from tf2jax._port.module import template
from tf2jax._port.syntax import snake_case, text, unique, words
from tf2jax.errors import InputError, UnsupportedError


def more_examples(call: Call, params: Mapping[str, Any], first: Arrays) -> list[Arrays]:
    """With other strings and batch sizes, to show which sizes of the features vary."""
    found, specs = [first], input_specs(call.trace)
    for seed, more in enumerate((2, 4, 7), 1):
        for extra in (more, 0):
            shapes = {
                name: tuple(
                    size + extra * (declared is None or declared[axis] is None) * (axis == 0)
                    for axis, size in enumerate(first[name].shape)
                )
                for name, declared in ((name, spec.shape) for name, spec in specs.items())
            }
            with contextlib.suppress(InputError):
                found.append(first_suited(call, params, made_up(call, params, seed, shapes)))
                break
    return found


def core_of(
    call: Call, params: Mapping[str, Any], examples: Sequence[Arrays]
) -> tuple[Call, Core, list[Arrays]]:
    """The call whose stages these are, its core, and the core's inputs for each example."""
    try:
        return call, *_core_of(call, params, examples)
    except UnsupportedError:
        # Sparse indices decide shapes, unless the cut for padding leaves them to the host.
        options = {**call.program.options, "pad_features": True, "optimize": True}
        call = Call(dataclasses.replace(call.program, options=options), call.trace)
        with _config.overridden(options):
            return call, *_core_of(call, params, examples)


def _core_of(
    call: Call, params: Mapping[str, Any], examples: Sequence[Arrays]
) -> tuple[Core, list[Arrays]]:
    tensors = [[x[name] for name in input_specs(call.trace)] for x in examples]
    stages = call.program.stages_for(call.trace, tensors[0])
    batches = [trim(stages.preprocess(x)) for x in tensors]
    names, fixed, sizes = stages.feature_names, dict[str, Any](), dict[str, Any]()
    for name, value in batches[0].items():
        if isinstance(value, Constant):
            if value.dtype == STRING:
                raise UnsupportedError(f"The model computes with the strings {name!r} in its core.")
            is_fixed = all(batch[name] == value for batch in batches)
            if not (is_fixed or all(_holds_sizes(batch[name], value) for batch in batches)):
                raise UnsupportedError(f"The values of {name!r} decide the shapes in the model.")
            (fixed if is_fixed else sizes)[name] = value.array()
    outputs = stages.result_names if stages.parts.after else list(output_specs(call.trace))
    inputs = [name for name in names if name not in fixed]
    runner = stages.unpadded_core
    labels = {x: _label(x, x in sizes) for x in inputs if x not in input_specs(call.trace)}
    configs = call.program.keras_configs
    core = Core(runner, params, configs, names, inputs, outputs, fixed, sizes, labels)
    return core, [
        {
            name: np.empty((*batch[name].items, 0), bool)
            if name in sizes
            else np.asarray(batch[name])
            for name in inputs
        }
        for batch in batches
    ]


def _label(tensor: str, is_sizes: bool) -> str:
    """A feature is named after its node, whose scopes can fill a line."""
    *scopes, node = tensor.rpartition(":")[0].replace(INTERNAL_PREFIX, "").split("/")
    own = words(node)[-3:]
    return snake_case([*words("/".join(scopes))[-1:], *own, *["shape"] * is_sizes], "feature")


def _holds_sizes(value: Constant, like: Constant) -> bool:
    is_small = value.shape == like.shape and len(value.items) <= 8
    return is_small and value.dtype.kind == "i" and min(value.items) >= 0


def _recorded(call: Call, core: Core, inputs: Arrays) -> Any:
    """The arguments of `predict`, and the leaves of what it must return."""
    args, kwargs = call.arguments(inputs)
    if call.program.stages(call.trace).parts.after:
        outputs, _ = call.program.run(core.params, args, kwargs, jax.random.key(0), None)
    else:
        outputs, _ = call(core.params, inputs, jax.random.key(0))
    return args, kwargs, [np.asarray(x) for x in jax.tree.leaves(trim(outputs))]


def files(
    call: Call, core: Core, examples: Sequence[Arrays], takes_rng: bool
) -> dict[str, str | bytes]:
    program, trace = (
        dataclasses.replace(call.program, traces=[call.trace], originals={}),
        call.trace,
    )
    original = AnnotatedFunction(
        program, ((), dict(trace.inputs)), trace.outputs, program.binding.signature
    )
    arguments = dict(zip(core.inputs, core.arguments, strict=True))
    source = string.Template(template("stages")).substitute(
        arrays=text({name: x for name, x in arguments.items() if name not in core.sizes}),
        sizes=text({name: arguments[name] for name in core.sizes}),
        fixed=text({name: x.ravel().tolist() for name, x in core.fixed.items()}),
        rng="rng, " * takes_rng,
        passed=f", {unique('rng', core.arguments)}=rng" * takes_rng,
    )
    test = string.Template(template("test_stages"))
    return {
        "stages.py": source,
        "stages.pickle": pickle.dumps(original),
        "test_stages.py": test.substitute(rng=", rng=jax.random.key(0)" * takes_rng),
        "test_stages.pickle": pickle.dumps([_recorded(call, core, x) for x in examples]),
    }
