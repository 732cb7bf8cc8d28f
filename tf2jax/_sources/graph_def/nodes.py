"""Decoding one NodeDef against its op's definition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.budgets import Budget
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape, decode_tensor
from tf2jax._graph.ir import Node, Tensor
from tf2jax._sources.graph_def.definitions import Argument, Definition
from tf2jax.errors import ModelFormatError, UnsupportedError


class Resolver(Protocol):
    """What attributes need from the model that they are in."""

    expansion: Budget

    def find(self, name: str) -> Any:
        """The function of this name."""


_LIST_FIELDS = ("s", "i", "f", "b", "type", "shape", "tensor", "func")
# No op has lists this long; the limit keeps a damaged count from exhausting memory.
_MAX_LIST_LENGTH = 1 << 20


def _decode_item(field: str, item: Any, model: Resolver) -> Any:
    match field:
        case "type":
            return dtypes.from_enum(item) if item else None
        case "shape":
            return decode_shape(item)
        case "tensor":
            return decode_tensor(item, model.expansion)
        case "func":
            return model.find(item.name)
        case "placeholder":
            raise UnsupportedError(f"Function templates (attribute ${item}) are not supported.")
    return item


def _decode_attr(value: Message, model: Resolver) -> Any:
    """An AttrValue as Python data. Lists become tuples, and strings stay bytes."""
    field = value.WhichOneof("value")
    if field not in ("list", None):
        return _decode_item(field, getattr(value, field), model)
    return tuple(
        _decode_item(field, item, model)
        for field in _LIST_FIELDS
        for item in getattr(value.list, field)
    )


def _attr_values(proto: Message, definition: Definition | None) -> dict[str, Message]:
    stored = proto.attr
    given = {name: stored[name] for name in stored}
    if definition is None:
        return {name: value for name, value in given.items() if not name.startswith("_")}
    values = {}
    for name, type_, fields, default in definition.attrs:
        if (value := given.pop(name, default)) is None:
            raise ModelFormatError(f"The required attribute {name!r} is missing.")
        if value is not default and value.WhichOneof("value") not in fields:
            raise ModelFormatError(f"The attribute {name!r} is not of type {type_}.")
        values[name] = value
    if unknown := sorted(name for name in given if not name.startswith("_")):
        raise UnsupportedError(
            f"The attribute {unknown[0]!r} is not known. The model may come from a newer"
            " TensorFlow; export it with `strip_default_attrs`, or upgrade tf2jax."
        )
    return values


def _list_length(arg: Argument, attrs: Mapping[str, Message]) -> int | None:
    """How many tensors a list-valued input or output holds; None if it is not a list."""
    if arg.number_attr:
        length = attrs[arg.number_attr].i
        if not 0 <= length <= _MAX_LIST_LENGTH:
            raise ModelFormatError(f"The attribute {arg.number_attr!r} cannot be {length}.")
        return length
    return len(attrs[arg.type_list_attr].list.type) if arg.type_list_attr else None


def output_offset(proto: Message, definition: Definition, output: str) -> int:
    """The port of the first tensor of a named output."""
    attrs, offset = _attr_values(proto, definition), 0
    for arg in definition.outputs:
        if arg.name == output:
            return offset
        length = _list_length(arg, attrs)
        offset += 1 if length is None else length
    raise ModelFormatError(f"Node {proto.name!r} ({proto.op}) has no output {output!r}.")


def declared_dtypes(
    proto: Message, definition: Definition, args: Sequence[Argument]
) -> tuple[np.dtype, ...]:
    """The dtypes of a node's inputs or outputs, without decoding the rest of it."""
    defaults = {attr.name: attr.default or protos.AttrValue() for attr in definition.attrs}
    return _dtypes(args, defaults | dict(proto.attr))


def _dtypes(args: Sequence[Argument], attrs: Mapping[str, Message]) -> tuple[np.dtype, ...]:
    enums: list[int] = []
    for arg in args:
        if arg.type_list_attr:
            enums += attrs[arg.type_list_attr].list.type
        else:
            length = _list_length(arg, attrs)
            enums += [arg.type or attrs[arg.type_attr].type] * (1 if length is None else length)
    return tuple(map(dtypes.from_enum, enums))


def decode_node(
    proto: Message,
    definition: Definition | None,
    inputs: Sequence[Tensor],
    controls: Sequence[str],
    model: Resolver,
) -> Node:
    values = _attr_values(proto, definition)
    attrs = {name: _decode_attr(value, model) for name, value in values.items()}
    fields = (proto.name, proto.op, tuple(inputs), tuple(controls), attrs)
    if definition is None:
        return Node(*fields)
    groups = tuple(_list_length(arg, values) for arg in definition.inputs)
    expected = sum(1 if length is None else length for length in groups)
    if expected != len(inputs):
        raise ModelFormatError(f"The op takes {expected} inputs, and the node has {len(inputs)}.")
    return Node(*fields, groups, _dtypes(definition.outputs, values))
