"""A Keras file as a program. TensorFlow is imported only when one is opened."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tf2jax._api.binding import NamedBinding
from tf2jax._api.program import Program
from tf2jax._formats.keras_files import read_keras_file
from tf2jax._optional import require
from tf2jax._sources.fallback import with_fallback
from tf2jax._sources.saved_model.inner_cuts import cut_traces
from tf2jax.errors import InputError, InputTypeError


def open_keras(
    path: Path,
    custom_objects: Mapping[str, Any] | None,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
    options: Mapping[str, Any],
) -> tuple[Program, Any]:
    """The program, and the `Traced` model that it was made of."""
    if not isinstance(custom_objects, Mapping | None):
        raise InputTypeError("custom_objects= takes a dict from names to classes and functions.")
    file = read_keras_file(path)
    require("tensorflow", "Reading a Keras file", "The extra [keras] has all that it takes.")
    models = importlib.import_module("tf2jax._sources.live.keras_models")
    traced = models.trace_file(file, custom_objects or {}, options["convert_custom_gradient"])
    traces = []
    for training, trace in traced.traces.items():
        # A tensor of the inference graph may have no twin in training.
        with contextlib.suppress(*[InputError] * training):
            if inputs is not None or outputs is not None:
                whole = NamedBinding(tuple(trace.inputs))
                _, (trace,) = cut_traces(None, whole, [trace], inputs, outputs)
            traces.append(dataclasses.replace(trace, inputs={**trace.inputs, "training": training}))
    binding = NamedBinding(tuple(traces[0].inputs), {"training": False})
    program = Program(
        path.stem, binding, with_fallback(traces, options), options, {}, traced.configs
    )
    return program, traced
