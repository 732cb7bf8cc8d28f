"""Decoding the nested arguments, results and Python signatures that a SavedModel stores."""

from __future__ import annotations

import inspect
from typing import Any

from tf2jax._api.binding import is_parameter_name, python_name
from tf2jax._api.composites import ragged_spec, sparse_spec
from tf2jax._api.structure import TensorSpec, named_tuple
from tf2jax._formats import dtypes
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape, decode_tensor
from tf2jax.errors import ModelFormatError, UnsupportedError

Parameter = inspect.Parameter


def decode_structure(value: Message) -> Any:
    """A StructuredValue as Python data, with a TensorSpec for each tensor."""
    kind = value.WhichOneof("kind")
    item = getattr(value, kind or "none_value")
    match kind:
        case "none_value" | None:
            return None
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return TensorSpec(
                decode_shape(item.shape), dtypes.from_enum(item.dtype), item.name or None
            )
        case "list_value" | "tuple_value":
            return (list if kind == "list_value" else tuple)(map(decode_structure, item.values))
        case "dict_value":
            return {key: decode_structure(item.fields[key]) for key in sorted(item.fields)}
        case "named_tuple_value":
            values = tuple(decode_structure(pair.value) for pair in item.values)
            return named_tuple(item.name, tuple(pair.key for pair in item.values), values)
        case "tensor_shape_value":
            return decode_shape(item)
        case "tensor_dtype_value":
            return dtypes.from_enum(item)
        case "tensor_value" | "numpy_value":
            return decode_tensor(item)
        case "type_spec_value":
            return composite_spec(item)
    return item


def composite_spec(saved: Message) -> Any:
    """The specs of the parts of a ragged or sparse tensor, from its TypeSpecProto."""
    makers: dict[int, Any] = {
        saved.RAGGED_TENSOR_SPEC: ragged_spec,
        saved.SPARSE_TENSOR_SPEC: sparse_spec,
    }
    if saved.type_spec_class not in makers:
        raise UnsupportedError(
            f"A {saved.type_spec_class_name or 'composite tensor'} as an argument or a result"
            " is not supported. Use a signature, which takes the dense tensors it is made of."
        )
    try:
        return makers[saved.type_spec_class](TensorSpec, *decode_structure(saved.type_state))
    except TypeError:
        raise ModelFormatError(f"A saved {saved.type_spec_class_name} is damaged.") from None


def gradient_layout(results: Message) -> tuple[int, ...]:
    """How many tensors make up each of the gradients that a gradient function returns."""
    kind = results.WhichOneof("kind")
    if kind in ("list_value", "tuple_value"):
        return tuple(n for item in getattr(results, kind).values for n in gradient_layout(item))
    if kind == "type_spec_value":
        state = decode_structure(results.type_spec_value.type_state)
        if not (isinstance(state, tuple) and len(state) > 3):
            raise ModelFormatError("The saved spec of an IndexedSlices is damaged.")
        dense_shape_dtype = state[3]
        return (2 + (dense_shape_dtype is not None),)
    return (int(kind == "tensor_spec_value"),)


def python_signature(function_spec: Message) -> inspect.Signature:
    """The parameters of the Python function that a FunctionSpec describes."""
    spec = decode_structure(function_spec.fullargspec)
    try:
        names, defaults = list(spec.args or ()), list(spec.defaults or ())
        padded = [Parameter.empty] * (len(names) - len(defaults)) + defaults
        entries: list[tuple[str, Any, Any]] = [
            (n, Parameter.POSITIONAL_OR_KEYWORD, d) for n, d in zip(names, padded, strict=True)
        ]
        entries = entries[function_spec.is_method :]
        if spec.varargs:
            entries.append((spec.varargs, Parameter.VAR_POSITIONAL, Parameter.empty))
        for name in spec.kwonlyargs or ():
            default = (spec.kwonlydefaults or {}).get(name, Parameter.empty)
            entries.append((name, Parameter.KEYWORD_ONLY, default))
        if spec.varkw:
            entries.append((spec.varkw, Parameter.VAR_KEYWORD, Parameter.empty))
        if not all(is_parameter_name(python_name(name)) for name, _, _ in entries):
            raise ValueError(f"{[name for name, _, _ in entries]} are not all Python names")
        return inspect.Signature([Parameter(python_name(n), k, default=d) for n, k, d in entries])
    except (AttributeError, TypeError, ValueError) as error:
        raise ModelFormatError(f"The saved parameters of a function are damaged: {error}") from None
