"""The `convert` family, which imports TensorFlow only when it is called."""

from __future__ import annotations

import dataclasses
import importlib
from types import ModuleType
from typing import Any

from tf2jax._api.function import AnnotatedFunction, WithoutParams
from tf2jax._api.program import Program
from tf2jax._optional import require
from tf2jax.errors import InputError

Converted = tuple[AnnotatedFunction, dict[str, Any]]


def _tracing() -> ModuleType:
    require("tensorflow", "Converting a live function", "tf2jax.load reads a model without it.")
    return importlib.import_module("tf2jax._sources.live.tracing")


def convert(tf_func: Any, /, *args: Any, **kwargs: Any) -> Converted:
    """Convert a TensorFlow function to `fn(params, *args, rng=None) -> (outputs, params)`.

    Args:
        tf_func: A `tf.function`, concrete function, loaded signature, Keras model,
            `tf.Module` or plain Python function.
        *args: Example arguments: arrays, `tf.TensorSpec`s, tracers, nests of those, or
            Python literals. A literal is built into the graph and must be repeated at the call.
        **kwargs: Example keyword arguments.

    Returns:
        The function, and its variables as NumPy arrays with `.name` and `.trainable`.
    """
    tracing = _tracing()
    return tracing.convert_concrete(*tracing.trace(tf_func, args, kwargs), owner=tf_func)


def convert_from_restored(tf_func: Any) -> Converted:
    """Like `convert`, for a function from `tf.saved_model.load` that has one trace."""
    tracing = _tracing()
    concrete = tracing.only_trace(tf_func)
    return tracing.convert_concrete(concrete, None if concrete is tf_func else tf_func)


def convert_functional(tf_func: Any, /, *args: Any, **kwargs: Any) -> AnnotatedFunction:
    """Like `convert`, for a function without variables; returns `fn(*args) -> outputs`."""
    return _without_params(*convert(tf_func, *args, **kwargs))


def convert_functional_from_restored(tf_func: Any) -> AnnotatedFunction:
    """Like `convert_from_restored`, for a function without variables."""
    return _without_params(*convert_from_restored(tf_func))


def _without_params(function: AnnotatedFunction, params: dict[str, Any]) -> AnnotatedFunction:
    if params:
        raise InputError(
            f"Expected a function without variables, but it captures {list(params)}."
            " Use convert or convert_from_restored, which return them as params."
        )
    assert isinstance(function.fn, Program)
    return dataclasses.replace(function, fn=WithoutParams(function.fn))
