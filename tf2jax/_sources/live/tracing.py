"""From whatever the user has, and example arguments, to a converted function."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import tensorflow as tf
import tree

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding, PythonBinding
from tf2jax._api.composites import ragged_spec, sparse_spec
from tf2jax._api.function import AnnotatedFunction
from tf2jax._api.params import initial_value, loses_digits
from tf2jax._api.program import Program
from tf2jax._api.structure import TensorSpec
from tf2jax._api.traces import Trace
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure
from tf2jax._passes.handles import generator_states
from tf2jax._sources.fallback import with_fallback
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.captures import Captures, numpy_dtype, plain_shape
from tf2jax._sources.live.graphs import to_closure
from tf2jax._sources.live.keras_layers import keras_configs
from tf2jax._sources.live.live_function import ConvertedFunction
from tf2jax._sources.live.named_array import NamedArray, NamedStrings
from tf2jax._values.tables import frozen
from tf2jax.errors import InputError, InputTypeError, UnsupportedError

_ConcreteFunction = tf.types.experimental.ConcreteFunction


def _example_to_spec(example: Any) -> Any:
    if isinstance(example, jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic):
        shape = [dim if isinstance(dim, int) else None for dim in example.shape]
        is_text = np.dtype(example.dtype).kind in "SUO"
        return tf.TensorSpec(shape, tf.string if is_text else tf.as_dtype(example.dtype))
    if isinstance(example, tf.Variable):
        return tf.TensorSpec(example.shape, example.dtype)
    return example


def only_trace(function: Any) -> Any:
    """The one concrete function of a restored function."""
    if isinstance(function, _ConcreteFunction):
        return function
    traces = getattr(function, "concrete_functions", None)
    if traces is None and getattr(function, "input_signature", None) is not None:
        return function.get_concrete_function()
    if traces is None or len(traces) != 1:
        found = "is not one" if traces is None else f"has {len(traces)}"
        raise InputError(
            f"A restored function with exactly one trace is needed, and this {found}."
            " Use convert(function, *examples) to choose a trace."
        )
    if "api_implements" in traces[0].function_def.attr:
        # It is the call around a restored trace for which TensorFlow chooses an implementation.
        args, kwargs = (
            ((), {}) if function.input_signature else traces[0].structured_input_signature
        )
        return function.get_concrete_function(*args, **kwargs)
    return traces[0]


def trace(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """The concrete function for the examples, and the `tf.function` that declares it, if any."""
    if isinstance(function, _ConcreteFunction):
        return function, None
    if not callable(function):
        raise InputTypeError(
            f"convert takes a function, a model or a module, not {type(function).__name__}."
            " For a model's files, use tf2jax.load."
        )
    if not hasattr(function, "get_concrete_function"):
        function = _as_tf_function(function)
    args, kwargs = tree.map_structure(_example_to_spec, (args, dict(kwargs)))
    return function.get_concrete_function(*args, **kwargs), function


def _as_tf_function(function: Any) -> Any:
    call = function.__call__
    if hasattr(call, "get_concrete_function"):
        return call
    if inspect.isroutine(function):
        return tf.function(function)

    def call_object(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call_object.__name__ = type(function).__name__
    return tf.function(call_object)


def _our_leaf(leaf: Any) -> Any:
    if isinstance(leaf, tf.TensorSpec | tf.Tensor):
        name = leaf.name if isinstance(leaf, tf.TensorSpec) else None
        return TensorSpec(plain_shape(leaf.shape), numpy_dtype(leaf.dtype), name)
    spec = (
        tf.type_spec_from_value(leaf)
        if isinstance(leaf, tf.RaggedTensor | tf.SparseTensor)
        else leaf
    )
    if isinstance(spec, tf.SparseTensorSpec):
        return sparse_spec(TensorSpec, plain_shape(spec.shape), numpy_dtype(spec.dtype))
    if isinstance(spec, tf.RaggedTensorSpec):
        shape, dtype = plain_shape(spec.shape), numpy_dtype(spec.dtype)
        splits = numpy_dtype(spec.row_splits_dtype)
        return ragged_spec(TensorSpec, shape, dtype, spec.ragged_rank, splits)
    if isinstance(leaf, tf.TypeSpec | tf.__internal__.CompositeTensor):
        raise UnsupportedError(
            f"A {type(leaf).__name__} as an argument or a result is not supported."
            " Pass or return the dense tensors that it is made of."
        )
    return None if isinstance(leaf, tf.Operation) else leaf


def _tf_spec(leaf: Any) -> Any:
    if isinstance(leaf, tf.Tensor):
        return tf.TensorSpec(leaf.shape, leaf.dtype, leaf.op.name)
    if isinstance(leaf, tf.RaggedTensor | tf.SparseTensor):
        return tf.type_spec_from_value(leaf)
    return None if isinstance(leaf, tf.Operation) else leaf


def _flat_trace(concrete: Any, closure: Closure, outputs: Any) -> tuple[Binding, Trace]:
    """For a function that has no Python parameters: a signature, or a pruned graph."""
    tensors = concrete.inputs[: len(concrete.inputs) - len(concrete.captured_inputs)]
    names = tf_internals.keyword_names(concrete) or [tensor.op.name for tensor in tensors]
    if len(names) != len(tensors) or len(set(names)) < len(names):
        names = [tensor.op.name for tensor in tensors]
    inputs = dict(zip(names, map(_our_leaf, tensors), strict=True))
    return NamedBinding(tuple(names)), Trace(closure, inputs, outputs)


def _trace(concrete: Any, declared: Any, closure: Closure) -> tuple[Binding, Trace]:
    outputs = structure.map_leaves(_our_leaf, concrete.structured_outputs)
    signature = tf_internals.declared_signature(declared) or tf_internals.python_signature(concrete)
    if signature is None or concrete.structured_input_signature is None:
        return _flat_trace(concrete, closure, outputs)
    args, kwargs = structure.map_leaves(_our_leaf, concrete.structured_input_signature)
    if declared is None and not args and all(isinstance(v, TensorSpec) for v in kwargs.values()):
        return _flat_trace(concrete, closure, outputs)
    if declared is None:
        signature = _with_literal_defaults(signature, args, kwargs)
    binding = PythonBinding(signature, frozenset(kwargs))
    return binding, Trace.of_call(closure, binding, args, kwargs, outputs)


def _with_literal_defaults(
    signature: inspect.Signature, args: Any, kwargs: Any
) -> inspect.Signature:
    """A concrete function lets its caller leave out the literals that end its arguments."""
    bound, parameters = signature.bind(*args, **kwargs).arguments, []
    may_default = True
    for name, parameter in reversed(list(signature.parameters.items())):
        is_literal = (
            name in bound
            and structure.children(bound[name]) is None
            and not structure.specs(bound[name])
        )
        is_keyword = parameter.kind is parameter.KEYWORD_ONLY
        has_default = is_literal and (may_default or is_keyword)
        may_default &= has_default or is_keyword
        parameters.append(parameter.replace(default=bound[name]) if has_default else parameter)
    return inspect.Signature(parameters[::-1])


def convert_concrete(
    concrete: Any, declared: Any, owner: Any = None, *, needs_rules: bool = True
) -> tuple[AnnotatedFunction, dict[str, Any]]:
    options, captures = _config.options_to_keep({}), Captures(owner)
    closure = to_closure(concrete, captures, options["convert_custom_gradient"])
    binding, only = _trace(concrete, declared, closure)
    values = ((variable.key, captures.values[variable]) for variable in closure.variables)
    originals = {key: frozen(value) for key, value in values if loses_digits(value)}
    traces = with_fallback([only], options)
    program = Program(
        concrete.graph.name, binding, traces, options, originals, keras_configs(owner)
    )
    if needs_rules:
        program.check_supported()
    states = generator_states(closure)
    params = {
        variable.key: (NamedStrings if variable.dtype == STRING else NamedArray)(
            _param(variable, captures.values[variable], variable in states),
            captures.names[variable],
            variable.trainable,
        )
        for variable in closure.variables
    }
    function = ConvertedFunction(
        program,
        concrete.structured_input_signature,
        structure.map_leaves(_tf_spec, concrete.structured_outputs),
        binding.signature,
        captures.sources,
    )
    return function, params


def _param(variable: Any, value: np.ndarray, is_generator_state: bool) -> np.ndarray:
    """TensorFlow's own dtype is kept, once it is known that `jit` can narrow it safely."""
    narrowed = initial_value(variable, value, is_generator_state)
    return narrowed if is_generator_state else value
