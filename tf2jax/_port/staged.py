"""Models with strings: their numeric core, and `stages.py` for the rest."""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import string
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._api.function import AnnotatedFunction
from tf2jax._api.static_arrays import Constant
from tf2jax._check.calls import Call, input_specs, output_specs
from tf2jax._formats.dtypes import STRING
from tf2jax._port.cores import Arrays, Core, first_suited, made_up
from tf2jax._port.module import template
from tf2jax._port.syntax import text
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
) -> tuple[Core, list[Arrays]]:
    """The core, and its inputs for each example."""
    stages = call.program.stages(call.trace)
    batches = [stages.preprocess([x[name] for name in input_specs(call.trace)]) for x in examples]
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
    runner, _ = stages._for_plain_call([])
    core = Core(runner, params, call.program.keras_configs, names, inputs, outputs, fixed, sizes)
    return core, [
        {
            name: np.empty((*batch[name].items, 0), bool)
            if name in sizes
            else np.asarray(batch[name])
            for name in inputs
        }
        for batch in batches
    ]


def _holds_sizes(value: Constant, like: Constant) -> bool:
    is_small = value.shape == like.shape and len(value.items) <= 8
    return is_small and value.dtype.kind == "i" and min(value.items) >= 0


def files(call: Call, core: Core) -> dict[str, str | bytes]:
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
    )
    return {"stages.py": source, "stages.pickle": pickle.dumps(original)}
