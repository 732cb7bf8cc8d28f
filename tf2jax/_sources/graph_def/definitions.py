"""An op's definition as plain Python data, which is much faster to read than its OpDef."""

from __future__ import annotations

from typing import NamedTuple

from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError

_FIELD_OF_TYPE = {"string": "s", "int": "i", "float": "f", "bool": "b"}


class Argument(NamedTuple):
    """An input or an output. The attributes that it names give its length and its dtypes."""

    name: str
    type: int
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool


class Attribute(NamedTuple):
    name: str
    type: str
    # The fields of an AttrValue that may hold it.
    fields: tuple[str | None, ...]
    default: Message | None


class Definition(NamedTuple):
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attrs: tuple[Attribute, ...]
    is_stateful: bool


def _attribute(attr: Message) -> Attribute:
    is_list = attr.type.startswith("list")
    fields = ("list", None) if is_list else (_FIELD_OF_TYPE.get(attr.type, attr.type),)
    default = attr.default_value if attr.HasField("default_value") else None
    return Attribute(attr.name, attr.type, (*fields, "placeholder"), default)


def read_definition(op: Message) -> Definition:
    attrs = tuple(map(_attribute, op.attr))
    names = {attr.name for attr in attrs}

    def argument(arg: Message) -> Argument:
        named = {arg.type_attr, arg.number_attr, arg.type_list_attr} - {""}
        if not (named <= names and (arg.type or arg.type_attr or arg.type_list_attr)):
            raise ModelFormatError(f"The definition of {op.name!r} gives {arg.name!r} no type.")
        return Argument(*(getattr(arg, field) for field in Argument._fields))

    inputs, outputs = (tuple(map(argument, args)) for args in (op.input_arg, op.output_arg))
    return Definition(inputs, outputs, attrs, op.is_stateful)
