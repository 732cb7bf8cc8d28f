"""The model under comparison, from files or from a live TensorFlow object."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._api.program import Program
from tf2jax._check.calls import Arrays, Call, Runner, input_specs, output_specs
from tf2jax._formats.model_files import ModelFiles
from tf2jax._graph.ir import Function, Tensor
from tf2jax._optional import require
from tf2jax._sources.formats import keras_path, read_graphs
from tf2jax._sources.load import Selection, open_keras_program, open_program
from tf2jax._sources.saved_model.model import Model
from tf2jax.errors import InputError

# The arguments of `load` that choose what runs. A recording keeps them.
SELECTORS = ("signature", "tags", "function", "inputs", "outputs")
_ONLY_WHOLE = "{} runs only the whole model. Check it without inputs= and outputs=."


@dataclasses.dataclass(frozen=True)
class Subject:
    name: str
    program: Program
    params: Arrays
    selection: Mapping[str, Any]
    # From a call, and the outputs to differentiate, to TensorFlow's side of it.
    in_tensorflow: Callable[[Call, list[str]], contextlib.AbstractContextManager[Runner]]
    fingerprint: Callable[[], str]
    # The name of the signature or saved function that runs, where a model has a choice of them.
    entry: Callable[[], str | None] = lambda: None


def require_tensorflow(purpose: str) -> None:
    require("tensorflow", purpose, "Without it, a stored model can be checked against a recording.")


def _fingerprint_of_files(files: ModelFiles) -> str:
    """Recordings hold this, so what it returns for a model must never change."""
    paths = [files.path, *files.shards]
    if (prefix := files.checkpoint) is not None and prefix.parent.is_dir():
        starts = tuple(prefix.name + ending for ending in (".index", ".data-", "-0"))
        near = sorted(path for path in prefix.parent.iterdir() if path.is_file())
        paths += [p for p in near if p == prefix or p.name.startswith(starts)]
    if files.assets is not None and files.assets.is_dir():
        assets = filter(files.links.allows, files.assets.rglob("*"))
        paths += sorted(path for path in assets if path.is_file())
    return _fingerprint_of(paths)


def _fingerprint_of(paths: list[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _content(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
    is_plain = isinstance(value, bytes | int | float) or (
        isinstance(value, tuple) and not any(isinstance(item, Function) for item in value)
    )
    return repr(value).encode() if is_plain else b""


def fingerprint_of_graph(program: Program, params: Arrays) -> str:
    """Names are left out, because TensorFlow numbers them anew in each process."""
    total, closure = hashlib.sha256(), program.traces[0].closure
    for _, node in closure.function.walk():
        total.update(node.op.encode())
        for name in sorted(node.attrs.keys() - {"config_proto"}):
            total.update(_content(node.attrs[name]))
    for value in (*closure.captures, *map(np.asarray, params.values())):
        total.update(_content(value))
    return total.hexdigest()


def _open_keras(
    name: str, file: Path, chosen: Selection, options: dict[str, Any], selection: Mapping[str, Any]
) -> Subject:
    sharding = options.pop("sharding", None)
    program, params, traced = open_keras_program(file, chosen, options, sharding)

    def in_tensorflow(call: Call, targets: list[str]) -> contextlib.AbstractContextManager[Runner]:
        from tf2jax._check.tensorflow import functions

        if selection:
            raise InputError(_ONLY_WHOLE.format("Keras"))
        return functions.live(traced.concrete[call.trace.inputs["training"]], call)

    return Subject(name, program, params, selection, in_tensorflow, lambda: _fingerprint_of([file]))


def open_stored(path: str | os.PathLike[str], options: Mapping[str, Any]) -> Subject:
    """Ops without a rule are refused only when the model runs.

    Only a path from `local_copy` can be compared, because that reads the files again.
    """
    rest = dict(options)
    chosen = Selection(**{name: rest.pop(name) for name in Selection._fields if name in rest})
    selection = {name: options[name] for name in SELECTORS if options.get(name) is not None}
    if file := keras_path(path):
        return _open_keras(os.fspath(path), file, chosen, rest, selection)
    program, params = open_program(
        path, chosen, rest, rest.pop("sharding", None), needs_rules=False
    )

    @functools.cache
    def model() -> Model:
        return Model(read_graphs(path), selection.get("tags"), with_gradients=False)

    def in_tensorflow(call: Call, targets: list[str]) -> contextlib.AbstractContextManager[Runner]:
        from tf2jax._check.tensorflow import functions, lite, sessions

        is_cut = "inputs" in selection or "outputs" in selection
        if model().files.kind == "tflite":
            if chosen.dequantize:
                raise InputError("TFLite cannot run a dequantised model. Check the stored one.")
            if is_cut:
                raise InputError(_ONLY_WHOLE.format("TFLite"))
            return lite.opened(model().files.path, program.name)
        specs = [*input_specs(call.trace).values(), *output_specs(call.trace).values()]
        names = (spec.name or "" for spec in specs)
        in_graph = all(":" in x and Tensor.parse(x).node in model().graph.protos for x in names)
        if is_cut and not in_graph:
            raise InputError(
                "TensorFlow cannot feed or fetch a tensor inside of a function. Check the whole"
                " model, and compare its nodes to cover the inner tensors."
            )
        if model().objects is None or is_cut:
            return sessions.opened(model(), call, targets)
        return functions.restored(model(), call, "function" in selection)

    return Subject(
        os.fspath(path),
        program,
        params,
        selection,
        in_tensorflow,
        lambda: _fingerprint_of_files(model().files),
        lambda: program.name if model().signatures or model().objects else None,
    )
