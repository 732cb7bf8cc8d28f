"""A Keras file, opened by the library that wrote it and traced for inference and for training."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf2jax._api.structure import TensorSpec
from tf2jax._api.traces import Trace
from tf2jax._formats.graph_writer import Names
from tf2jax._formats.keras_files import KerasFile, refuse_code
from tf2jax._graph.ir import Variable
from tf2jax._optional import require
from tf2jax._passes.layers.keras_configs import KerasConfig
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.captures import Captures, numpy_dtype, plain_shape
from tf2jax._sources.live.graphs import to_closure
from tf2jax._sources.live.keras_layers import keras_configs
from tf2jax.errors import ModelFormatError, UnsupportedError


class Traced(NamedTuple):
    # By the value of `training`.
    traces: dict[bool, Trace]
    concrete: dict[bool, Any]
    values: dict[Variable, np.ndarray]
    configs: tuple[KerasConfig, ...]
    # The functions hold its variables only weakly.
    model: Any


def _failure(file: KerasFile, action: str, error: Exception) -> ModelFormatError:
    text = " ".join(str(error).split())
    text = text if len(text) < 700 else f"{text[:300]} ... {text[-400:]}"
    return ModelFormatError(
        f"Keras cannot {action} {file.path}, which version {file.version} wrote. Pass any classes"
        f" and functions of your own as custom_objects=. {type(error).__name__}: {text}"
    )


def _open(file: KerasFile, custom_objects: Mapping[str, Any]) -> Any:
    is_old = file.version.startswith(("0.", "1.", "2"))
    keras = require("tf_keras" if is_old else "keras", f"A file of Keras {file.version}")
    if not is_old and keras.backend.backend() != "tensorflow":
        raise UnsupportedError(
            f"Keras runs on {keras.backend.backend()} here. To load {file.path}, start Python with"
            " KERAS_BACKEND=tensorflow."
        )
    refuse_code(file, {*custom_objects, *keras.utils.get_custom_objects()})
    with tempfile.TemporaryDirectory(prefix="tf2jax-") as folder:
        path = file.path
        if path.suffix != file.suffix:
            path = Path(shutil.copyfile(path, Path(folder, f"model{file.suffix}")))
        try:
            return keras.models.load_model(
                str(path), dict(custom_objects), compile=False, safe_mode=True
            )
        except Exception as error:
            raise _failure(file, "load", error) from error


def _keys(tensors: Any, *taken: str) -> list[str]:
    names = Names(taken)
    return [names.new(tf_internals.keras_layer_name(x)) for x in tf.nest.flatten(tensors)]


def _ends(model: Any, side: str) -> Any:
    """The inputs or outputs in the model's own layout, which a Sequential may not have."""
    listed = getattr(model, f"{side}s", None)
    if not listed:
        raise UnsupportedError(
            f"The Keras model {model.name!r} declares no inputs. Open it with Keras, and pass it"
            " to tf2jax.convert with an example."
        )
    laid_out = getattr(model, side, None)
    return laid_out if laid_out is not None else listed[0] if len(listed) == 1 else listed


def _spec(tensor: Any) -> TensorSpec:
    return TensorSpec(plain_shape(tensor.shape), numpy_dtype(tensor.dtype))


def trace_file(file: KerasFile, custom_objects: Mapping[str, Any], with_gradients: bool) -> Traced:
    model = _open(file, custom_objects)
    layout, results = _ends(model, "input"), _keys(_ends(model, "output"))
    given = dict(zip(_keys(layout, "training"), tf.nest.flatten(layout), strict=True))
    if any(getattr(x, "sparse", 0) or getattr(x, "ragged", 0) for x in given.values()) or any(
        not isinstance(getattr(x, "type_spec", tf.TensorSpec(())), tf.TensorSpec)
        for x in given.values()
    ):
        raise UnsupportedError(
            f"{file.path} has sparse or ragged inputs. Open it with Keras, and pass the model to"
            " tf2jax.convert with an example."
        )
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in given.values()]

    @tf.function
    def call(tensors: list[Any], training: bool) -> dict[str, Any]:
        outputs = model(tf.nest.pack_sequence_as(layout, tensors), training=training)
        return dict(zip(results, tf.nest.flatten(outputs), strict=True))

    stored = file.names

    def stable(name: str) -> str:
        """Keras numbers what the file does not name, by how many the process has made."""
        return "/".join(x if x in stored else re.sub(r"_\d+$", "", x) for x in name.split("/"))

    captures, traces, concrete = Captures(model, stable), {}, {}
    for training in (False, True):
        try:
            function = concrete[training] = call.get_concrete_function(specs, training)
        except Exception as error:
            raise _failure(file, "call", error) from error
        inputs = dict(zip(given, map(_spec, specs), strict=True))
        outputs = {key: _spec(y) for key, y in function.structured_outputs.items()}
        traces[training] = Trace(to_closure(function, captures, with_gradients), inputs, outputs)
    return Traced(traces, concrete, captures.values, keras_configs(model), model)
