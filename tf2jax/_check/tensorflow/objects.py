"""A live TensorFlow object as the subject of a comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.program import Program
from tf2jax._check import subjects
from tf2jax._check.tensorflow import functions
from tf2jax._check.tensorflow.setup import to_numpy
from tf2jax._sources.live import tracing
from tf2jax.errors import InputError, MissingInputError

_ConcreteFunction = tf.types.experimental.ConcreteFunction


def _chosen(model: Any, signature: str | None, has_inputs: bool) -> Any:
    """The signature of what `tf.saved_model.load` returned, unless it is to be called itself."""
    signatures = getattr(model, "signatures", None) or {}
    if signature is None and (not signatures or (callable(model) and has_inputs)):
        return model
    name = signature or (next(iter(signatures)) if len(signatures) == 1 else "serving_default")
    if name not in signatures:
        raise InputError(f"The model has no signature {name!r}. It has {list(signatures)}.")
    return signatures[name]


def _keras_specs(model: Any) -> Any:
    if not hasattr(model, "layers") or not getattr(model, "inputs", None):
        return None
    laid_out = getattr(model, "input", model.inputs[0] if len(model.inputs) == 1 else model.inputs)
    return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), laid_out)


def _declared_trace(model: Any) -> tuple[Any, Any]:
    """The trace for the inputs that a model declares."""
    if isinstance(model, _ConcreteFunction):
        return model, None
    if (specs := _keras_specs(model)) is not None:
        return tracing.trace(model, (specs,), {})
    function = model if hasattr(model, "get_concrete_function") else getattr(model, "__call__", 0)  # noqa: B004
    if getattr(function, "input_signature", None) or getattr(function, "concrete_functions", None):
        return tracing.only_trace(function), function
    try:
        return tracing.trace(model, (), {})
    except TypeError as error:
        if isinstance(error, InputError):
            raise
        raise MissingInputError(
            "The model declares no input signature to make inputs from. Pass example inputs, or a"
            " tf.TensorSpec for each."
        ) from error


def as_example(nest: Any) -> Any:
    def plain(leaf: Any) -> Any:
        return to_numpy(leaf) if isinstance(leaf, tf.Tensor | tf.Variable) else leaf

    return structure.map_leaves(plain, nest)


def has_specs(nest: Any) -> bool:
    found = [leaf for leaf in structure.leaves(nest) if hasattr(leaf, "shape")]
    specs = [leaf for leaf in found if isinstance(leaf, tf.TypeSpec)]
    if 0 < len(specs) < len(found):
        raise InputError("Pass either values for all inputs or a tf.TensorSpec for all.")
    return bool(specs)


def open_live(
    model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], options: Mapping[str, Any]
) -> subjects.Subject:
    options = dict(options)
    model = _chosen(model, options.pop("signature", None), bool(args or kwargs))
    if stored_only := [name for name in subjects.SELECTORS if name in options]:
        raise InputError(f"{stored_only[0]}= is for a model that is given by its path.")
    if any(hasattr(leaf, "shape") for leaf in structure.leaves((args, kwargs))) or args:
        concrete, declared = tracing.trace(model, args, kwargs)
    elif kwargs:
        specs = _keras_specs(model)
        concrete, declared = tracing.trace(model, () if specs is None else (specs,), kwargs)
    else:
        concrete, declared = _declared_trace(model)
    with _config.overridden(options):
        function, params = tracing.convert_concrete(concrete, declared, needs_rules=False)
        assert isinstance(function.fn, Program)
        program = dataclasses.replace(function.fn, options={**function.fn.options, **options})
    return subjects.Subject(
        program.name,
        program,
        params,
        {},
        lambda call, _: functions.live(concrete, call),
        lambda: subjects.fingerprint_of_graph(program, params),
    )
