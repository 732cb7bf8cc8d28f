"""`saved_model.cpb`: a message that TensorFlow cut into chunks, to pass protobuf's limit of 2 GiB.

The last record of the file lists the others, and says into which field each one goes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tf2jax._formats import protos, riegeli
from tf2jax._formats.message_specs import message_classes
from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_VERSION = 0
_MESSAGES = {
    "ChunkMetadata": "1 Version version, 2 *Chunk chunks, 3 Parts message",
    "Version": "2 int32 join_version",
    "Chunk": "1 int32 type, 2 uint64 size, 3 uint64 offset",
    "Parts": "1 uint64 chunk_index, 2 *Part chunked_fields",
    "Part": "1 *Step field_tag, 3 Parts message",
    "Step": "1 uint32 field, 2 Key map_key, 3 uint64 index",
    "Key": "1 string s, 2 bool boolean, 3 uint32 ui32, 4 uint64 ui64, 5 int32 i32, 6 int64 i64",
}


@functools.cache
def metadata_class() -> Any:
    return message_classes("proto_splitter", _MESSAGES)["ChunkMetadata"]


def read_chunked(cls: Any, path: Path) -> Message:
    records = riegeli.read_records(path)
    last = records.popitem()[1] if records else b""
    metadata = protos.parse(metadata_class(), last, f"The last record of {path}")
    if metadata.version.join_version > _VERSION:
        raise UnsupportedError(f"{path} has a newer format than tf2jax reads.")
    message = cls()
    try:
        chunks = {index: records.pop(chunk.offset) for index, chunk in enumerate(metadata.chunks)}
        if [len(data) for data in chunks.values()] != [chunk.size for chunk in metadata.chunks]:
            raise ValueError
        _merge(message, metadata.message, chunks, f"A chunk of {path}")
        if chunks or records or not metadata.chunks:
            raise ValueError
    except Tf2JaxError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise ModelFormatError(
            f"{path} is truncated or damaged: its chunks do not fit together."
        ) from None
    return message


def _merge(target: Message, parts: Message, chunks: dict[int, bytes], source: str) -> None:
    """Each chunk is used up, so that none can be made to multiply."""
    if parts.HasField("chunk_index"):
        protos.parse_into(target, chunks.pop(parts.chunk_index), source)
    # A message comes before its fields, and an element before the next.
    for part in sorted(parts.chunked_fields, key=lambda p: (_steps(p), p.message.chunk_index)):
        value, assign = _follow(target, _steps(part))
        if isinstance(value, bytes | str):
            data = chunks.pop(part.message.chunk_index)
            assign(data if isinstance(value, bytes) else data.decode())
        else:
            _merge(value, part.message, chunks, source)


def _follow(value: Any, steps: list[tuple[str, Any]]) -> tuple[Any, Callable[[Any], None]]:
    """What lies at the end of the steps, and a function that replaces it."""
    assign = value.CopyFrom
    for kind, step in steps:
        if kind == "field":
            name = value.DESCRIPTOR.fields_by_number[step].name
            value, assign = getattr(value, name), functools.partial(setattr, value, name)
            continue
        if kind == "index" and step == len(value):
            value.add()
        value, assign = value[step], functools.partial(operator.setitem, value, step)
    return value, assign


def _steps(part: Message) -> list[tuple[str, Any]]:
    """The way to a field: field numbers, indices and the keys of maps."""
    steps = []
    for step in part.field_tag:
        ((field, value),) = (step.map_key if step.HasField("map_key") else step).ListFields()
        steps.append((field.name, value))
    return steps
