"""`load`: choosing what to run from a stored model."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding, suggestion
from tf2jax._api.function import AnnotatedFunction, LoadedFunction
from tf2jax._api.patterns import Patterns
from tf2jax._api.program import Program
from tf2jax._api.tensor_names import MissingTensorError
from tf2jax._api.traces import Trace
from tf2jax._formats.local_copy import LocalCopy, local_copy
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.tensors import decode_tensor
from tf2jax._graph.ir import Tensor, Variable
from tf2jax._sources.fallback import with_fallback
from tf2jax._sources.formats import keras_path, read_graphs
from tf2jax._sources.keras import open_keras
from tf2jax._sources.saved_model import functions, graphs
from tf2jax._sources.saved_model.endpoints import UnclearEndsError
from tf2jax._sources.saved_model.first_call import fill_on_first_call
from tf2jax._sources.saved_model.forests import forest_params
from tf2jax._sources.saved_model.inner_cuts import cut_traces
from tf2jax._sources.saved_model.keras_metadata import keras_configs
from tf2jax._sources.saved_model.lifting import lift
from tf2jax._sources.saved_model.model import Model
from tf2jax._sources.saved_model.placement import Placement, load_params
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.set_up import asset_paths
from tf2jax._sources.saved_model.tables import fill_tables, table_params
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError

Names = str | Sequence[str] | None


def load(
    path: str | os.PathLike[str],
    *,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    function: str | None = None,
    inputs: Names = None,
    outputs: Names = None,
    lift_constants: bool | Patterns = False,
    dequantize: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
    sharding: Placement = None,
    **options: Any,
) -> tuple[AnnotatedFunction, dict[str, Any]]:
    """Load a model as `fn(params, *inputs, rng=None) -> (outputs, params)`, without TensorFlow.

    Args:
        path: A SavedModel, a `.meta` file or its checkpoint, a frozen GraphDef, a `.tflite` file,
            a TF.js graph model or a Keras file; or a zip or tar archive of one; or the address of
            any of these, if fsspec is installed. Only a Keras file needs TensorFlow.
        signature: The signature to run. By default "serving_default", or the only one.
        tags: Which of a SavedModel's graphs to use. By default the only one, or "serve".
        function: In place of a signature, the attribute path of a saved `tf.function`.
        inputs: Names of the tensors to feed, in place of the signature's or the placeholders.
        outputs: Names of the tensors to return, in place of the signature's or the graph's ends.
            They may lie inside nested functions; `fn.tensors` lists them. In both, the name of one
            of `fn.layers` stands for its output.
        lift_constants: Make params of a frozen graph's weights, or of the floating-point
            constants whose names match these patterns.
        dequantize: Make a float model, which trains, of a quantised TFLite model.
        custom_objects: Your own classes and functions that a Keras file names, by name.
        sharding: Where to put each param: a `Sharding`, or a function from a param's name and
            shape to one. Only this process's slices are kept in memory.
        **options: Any that `get_config` knows; they hold for each call of this function.

    Returns:
        The function, and the variables that it uses as a flat dict of JAX arrays.
    """
    selection = Selection(
        signature, tags, function, inputs, outputs, lift_constants, dequantize, custom_objects
    )
    program, params = open_program(path, selection, options, sharding)
    return _annotated(program), params


class Selection(NamedTuple):
    """The keywords of `load` that choose a function."""

    signature: str | None = None
    tags: str | Iterable[str] | None = None
    function: str | None = None
    inputs: Names = None
    outputs: Names = None
    lift_constants: bool | Patterns = False
    dequantize: bool = False
    custom_objects: Mapping[str, Any] | None = None

    def refuse(self, path: Path, *names: str) -> None:
        for name in names:
            if getattr(self, name):
                raise InputError(f"The format of {path} has no use for {name}=.")


def open_keras_program(
    path: Path, selection: Selection, options: Mapping[str, Any], sharding: Placement = None
) -> tuple[Program, dict[str, Any], Any]:
    """The last result is the model as TensorFlow has traced it."""
    selection.refuse(path, "signature", "tags", "function", "lift_constants", "dequantize")
    kept, ends = _config.options_to_keep(options), (selection.inputs, selection.outputs)
    inputs, outputs = map(_listed, ends)
    with _config.overridden(kept):
        program, traced = open_keras(path, selection.custom_objects, inputs, outputs, kept)
    values = {variable: traced.values[variable] for variable in program.variables}
    return program, load_params(None, program, values, sharding), traced


def open_program(
    path: str | os.PathLike[str],
    selection: Selection,
    options: Mapping[str, Any],
    sharding: Placement = None,
    *,
    needs_rules: bool = True,
) -> tuple[Program, dict[str, Any]]:
    """Without `needs_rules`, a model with unsupported ops opens, and only calling it raises."""
    kept = _config.options_to_keep(options, (*Selection._fields, "sharding"))
    with local_copy(path, kept) as copy:
        if not (file := keras_path(copy.path)):
            return _open_graph(copy, selection, kept, sharding, needs_rules)
        program, params, _ = open_keras_program(file, selection, options, sharding)
    if needs_rules:
        program.check_supported()
    return program, params


def _open_graph(
    copy: LocalCopy,
    selection: Selection,
    kept: Mapping[str, Any],
    sharding: Placement,
    needs_rules: bool,
) -> tuple[Program, dict[str, Any]]:
    signature, tags, function, inputs, outputs, lift_constants, dequantize, _ = selection
    with _naming(files := read_graphs(copy.path, dequantize)):
        selection.refuse(files.path, "custom_objects", *["dequantize"] * (files.kind != "tflite"))
        lift_constants = lift_constants or files.is_translated
        session = Session(Model(files, tags, kept["convert_custom_gradient"]))
        with _config.overridden(kept):
            name, (binding, traces) = _choose(session, signature, function, inputs, outputs)
        constants: dict[Variable, np.ndarray] = {}
        if lift_constants:
            traces, constants = lift(session, binding, traces, lift_constants)
        traces = with_fallback(traces, kept)
        program = Program(name, binding, traces, kept, keras_configs=keras_configs(session.model))
        if needs_rules:
            program.check_supported()
        tables = [table for trace in traces for table in trace.closure.tables]
        with _config.overridden(kept):
            fill_tables(session, tables)
            if any(table.is_unfilled for table in tables):
                fill_on_first_call([trace.closure for trace in traces], asset_paths(session))
        captures = [capture for trace in traces for capture in trace.closure.captures]
        constants |= table_params(tables) | forest_params(captures)
        params = load_params(session, program, constants, sharding)
        if any(map(copy.is_temporary, _strings_among(captures))):
            copy.keep_for(program)  # It hands on the path of an asset, for someone else to read.
    return program, params


@contextlib.contextmanager
def _naming(files: ModelFiles) -> Iterator[None]:
    """Puts the graph's file into the errors that are about it, and name no file."""
    try:
        yield
    except (ModelFormatError, UnsupportedError) as error:
        if str(files.path.parent) not in str(error):
            error.args = (f"Cannot load {files.path}. {error.args[0]}", *error.args[1:])
        raise


def _strings_among(captures: Iterable[Any]) -> Iterator[bytes]:
    arrays = (capture for capture in captures if isinstance(capture, np.ndarray))
    return (array.item() for array in arrays if array.dtype == object and not array.ndim)


def _default_signature(model: Model) -> str | None:
    if "serving_default" in model.signatures:
        return "serving_default"
    return model.signatures[0] if len(model.signatures) == 1 else None


def _choose(
    session: Session, signature: str | None, function: str | None, inputs: Names, outputs: Names
) -> tuple[str, tuple[Binding, list[Trace]]]:
    model, is_cut = session.model, inputs is not None or outputs is not None
    if signature is not None and signature not in model.signatures:
        raise InputError(
            f"The model has no signature {signature!r}.{suggestion(signature, model.signatures)}"
            f" {model.describe_contents()}"
        )
    if function is not None and signature is not None:
        raise InputError("Pass either function= or signature=, not both.")
    signature = signature or (None if function else _default_signature(model))
    if (
        signature is None
        and function is None
        and not is_cut
        and (model.signatures or model.objects)
    ):
        if model.signatures or not (model.objects and "__call__" in model.objects.function_paths()):
            raise InputError(
                f"Say what to load with signature= or function=. {model.describe_contents()}"
            )
        function = "__call__"
    if function is not None:
        if model.objects is None:
            raise InputError(
                f"Only a TF2 SavedModel has saved functions. {model.describe_contents()}"
            )
        whole = functions.function_traces(model.objects, function)
        return function, cut_traces(
            session, *whole, _listed(inputs), _listed(outputs)
        ) if is_cut else whole
    return signature or model.files.path.stem, signature_or_graph(
        session, signature, inputs, outputs
    )


def _listed(names: Names) -> list[str] | None:
    return None if names is None else list(graphs.named_endpoints(names, {}))


def _are_in_graph(model: Model, names: Names, known: graphs.Endpoints | None) -> bool:
    """Whether these names need no look inside the model's functions."""
    ends = structure.leaves(graphs.named_endpoints(names or (), known or {}))
    return all(Tensor.parse(end.name.removeprefix("^")).node in model.graph.protos for end in ends)


def signature_or_graph(
    session: Session, signature: str | None, inputs: Names, outputs: Names
) -> tuple[Binding, list[Trace]]:
    model = session.model
    feeds: graphs.Endpoints | None = None
    fetches: graphs.Endpoints | None = None
    if signature is not None:
        definition = model.meta.signature_def[signature]
        saved = model.objects.signature(signature) if model.objects else None
        if model.objects and saved and inputs is None and outputs is None:
            defaults = {key: decode_tensor(value) for key, value in definition.defaults.items()}
            return functions.signature_trace(model.objects, saved.bare_concrete_function, defaults)
        feeds, fetches = map(graphs.signature_endpoints, (definition.inputs, definition.outputs))
    if not (_are_in_graph(model, inputs, feeds) and _are_in_graph(model, outputs, fetches)):
        # Without functions, the graph's own error below says more about a wrong name.
        unclear = () if model.library.protos else (MissingTensorError, UnsupportedError)
        with contextlib.suppress(UnclearEndsError, *unclear):
            whole = signature_or_graph(session, signature, None, None)
            return cut_traces(session, *whole, _listed(inputs), _listed(outputs))
    if inputs is not None:
        feeds = graphs.named_endpoints(inputs, feeds or {})
    if outputs is not None:
        fetches = graphs.named_endpoints(outputs, fetches or {})
    return graphs.graph_trace(session, feeds, fetches)


def _annotated(program: Program) -> AnnotatedFunction:
    trace, binding = program.traces[0], program.binding
    names = binding.names if isinstance(binding, NamedBinding) else trace.inputs
    structured_inputs = ((), {name: trace.inputs[name] for name in names})
    return LoadedFunction(program, structured_inputs, trace.outputs, binding.signature)
