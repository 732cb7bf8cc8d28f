"""The traces of a TF2 SavedModel's functions and signatures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding, PythonBinding
from tf2jax._api.traces import Trace
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Function
from tf2jax._sources.saved_model.objects import Objects
from tf2jax._sources.saved_model.structures import decode_structure, python_signature
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError


def _python_trace(
    objects: Objects, name: str, binding: PythonBinding, is_called: bool
) -> tuple[Trace, set[str]]:
    """The trace, and the keywords of its call."""
    concrete = objects.concrete(name)
    arguments = decode_structure(concrete.canonicalized_input_signature)
    outputs = decode_structure(concrete.output_signature)
    match arguments:
        case [list() | tuple() as args, dict() as kwargs]:
            closure = objects.closure(name, is_called)
            return Trace.of_call(closure, binding, args, kwargs, outputs), set(kwargs)
    raise ModelFormatError(f"The saved arguments of {name!r} are damaged.")


def _declared_order(wrapper: Function, keywords: list[str]) -> tuple[str, ...]:
    """A signature sorts its inputs, but passes them on in the order that its author gave."""
    calls = [node for node in wrapper.nodes if node.op.endswith("PartitionedCall")]
    passed = list(calls[0].inputs) if len(calls) == 1 else []
    by_keyword = dict(zip(keywords, wrapper.args, strict=False))
    if not all(arg in passed for arg in by_keyword.values()):
        return tuple(keywords)
    return tuple(sorted(keywords, key=lambda keyword: passed.index(by_keyword[keyword])))


def signature_trace(
    objects: Objects, saved: Message, defaults: Mapping[str, Any]
) -> tuple[Binding, list[Trace]]:
    """A concrete function that takes flat tensors by keyword."""
    name, keywords = saved.concrete_function_name, list(saved.argument_keywords)
    concrete, closure = objects.concrete(name), objects.closure(name)
    specs = structure.specs(decode_structure(concrete.canonicalized_input_signature))
    if len(specs) != len(keywords) or len(set(keywords)) < len(keywords):
        raise ModelFormatError(f"The inputs {keywords} do not fit the function {name!r}.")
    trace = Trace(
        closure,
        dict(zip(keywords, specs, strict=True)),
        decode_structure(concrete.output_signature),
    )
    return NamedBinding(_declared_order(closure.function, keywords), defaults), [trace]


def function_traces(objects: Objects, path: str) -> tuple[Binding, list[Trace]]:
    node = objects.function(path)
    if node.WhichOneof("kind") == "function":
        spec, names = node.function.function_spec, list(node.function.concrete_functions)
    elif path.startswith("signatures.") or not node.bare_concrete_function.HasField(
        "function_spec"
    ):
        return signature_trace(objects, node.bare_concrete_function, {})
    else:
        spec, names = (
            node.bare_concrete_function.function_spec,
            [node.bare_concrete_function.concrete_function_name],
        )
    if not names:
        raise InputError(
            f"The function {path!r} was saved without a trace, so it has no graph. Call it, or"
            " give it an input_signature, before saving."
        )
    binding, traces, refusals = PythonBinding(python_signature(spec)), [], []
    for name in names:
        try:
            traces.append(_python_trace(objects, name, binding, node.HasField("function")))
        except UnsupportedError as error:
            refusals.append(error)
    if not traces:
        raise refusals[0]
    keywords = frozenset().union(*(used for _, used in traces))
    return PythonBinding(binding.signature, keywords), [trace for trace, _ in traces]
