"""Protobuf messages from short listings of their fields, for formats whose files we do not ship."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(package: str, messages: Mapping[str, str]) -> dict[str, Any]:
    """Each field is "number type name", with * before a repeated type and = before a default."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, kind, label in map(str.split, filter(None, fields.split(","))):
            label, _, default = label.partition("=")
            field = message.field.add(name=label, number=int(number), default_value=default or None)
            field.label = _Field.LABEL_REPEATED if kind[0] == "*" else _Field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }
