"""All that `convert` and the cross-check need of TensorFlow's private API."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorflow.python.eager import context, execute
from tensorflow.python.framework import errors, op_def_library, op_def_registry, ops


def op_definition(op: str) -> bytes | None:
    """The serialized OpDef of an op that is loaded in this process."""
    definition = op_def_registry.get(op)
    return None if definition is None else definition.SerializeToString()


def registered_gradient(name: str) -> Callable[..., Any] | None:
    try:
        return ops.gradient_registry.lookup(name)
    except LookupError:
        return None


def function_graphs(graph: Any) -> dict[str, Any]:
    """The live graph of each function that `graph` can call, by its name in the library."""
    functions = graph._functions.values()
    graphs = {function.name: getattr(function, "graph", None) for function in functions}
    return {_text(name): value for name, value in graphs.items() if value is not None}


def registered_functions() -> Iterator[tuple[str, bytes]]:
    """The name and the serialized FunctionDef of each function that this process can run."""
    runtime = context.context()
    for name in sorted(runtime.list_function_names()):
        # Another thread, or the garbage collector, may have removed it since.
        with contextlib.suppress(errors.NotFoundError):
            yield name, runtime.get_function_def(name).SerializeToString()


def must_compile(concrete: Any) -> bool:
    """Whether the function has `jit_compile=True`."""
    value = concrete._attrs.get("_XlaMustCompile")
    return bool(getattr(value, "b", value))


def argument_names(graph: Any, function: str) -> list[str] | None:
    """The names of a function's arguments in its FunctionDef, if `graph` has that function."""
    found = graph._get_function(function)
    return None if found is None else [a.name for a in found.cached_definition.signature.input_arg]


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def is_eager(tensor: Any) -> bool:
    return isinstance(tensor, ops.EagerTensor)


def python_signature(concrete: Any) -> inspect.Signature | None:
    """The parameters of the Python function behind a concrete one, if it kept them."""
    function_type = getattr(concrete, "function_type", None)
    if function_type is None or concrete.structured_input_signature is None:
        return None
    return _plain(function_type)


def declared_signature(function: Any) -> inspect.Signature | None:
    """The parameters of a `tf.function`, restored or not, with their defaults."""
    function_type = getattr(function, "_function_type", None)
    if function_type is None:
        return None
    return _plain(function_type, getattr(function, "_default_values", {}))


def _plain(function_type: Any, defaults: dict[str, Any] | None = None) -> inspect.Signature:
    empty = inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(name, parameter.kind, default=(defaults or {}).get(name, empty))
            for name, parameter in function_type.parameters.items()
        ]
    )


def keyword_names(concrete: Any) -> list[str] | None:
    """The names by which a concrete function takes its flat inputs."""
    names = getattr(concrete, "_arg_keywords", None)
    return None if names is None else [_text(name) for name in names]


def variable_components(variable: Any) -> list[Any]:
    """A distributed variable's local copies; any other variable on its own."""
    return list(getattr(variable, "_values", None) or [variable])


def handle_dtype(handle: Any) -> Any | None:
    """The dtype of the variable behind a resource handle, or None for another resource."""
    data = getattr(handle, "_handle_data", None)
    entries = data.shape_and_type if data is not None and data.is_set else []
    return entries[0].dtype if len(entries) == 1 else None


def call_flat(concrete: Any, tensors: Sequence[Any]) -> Any:
    """Call a concrete function on the tensors of its graph's inputs."""
    return concrete._call_flat(list(tensors), concrete.captured_inputs)


def run_op(op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], count: int) -> list[Any]:
    """Run any op eagerly, in view of the gradient tape."""
    flat = tuple(part for pair in attrs.items() for part in pair)
    outputs = execute.execute(op.encode(), count, list(inputs), flat, context.context()) or []
    if execute.must_record_gradient():
        execute.record_gradient(op, list(inputs), flat, outputs)
    return list(outputs)


def build_op(op: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
    """Add any op to the default graph. There is one item of `inputs` for each in its definition."""
    args = op_def_registry.get(op).input_arg
    implied = {name for a in args for name in (a.type_attr, a.type_list_attr, a.number_attr)}
    keywords = {name: value for name, value in attrs.items() if name not in implied}
    keywords.update((arg.name, value) for arg, value in zip(args, inputs, strict=True))
    return list(op_def_library._apply_op_helper(op, **keywords)[3])


def keras_sublayers(layer: Any) -> list[Any] | None:
    """The layers directly inside a layer of Keras 2 or 3. None for any other object."""
    flatten = getattr(layer, "_flatten_layers", None)
    return flatten and list(flatten(include_self=False, recursive=False))


def keras_layer_name(tensor: Any) -> str:
    """The name of the layer that gives a symbolic tensor of Keras 2 or 3."""
    return str(tensor._keras_history[0].name)
