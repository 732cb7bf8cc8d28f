"""Parses one file that holds graphs, telling its kind and encoding from its content."""

from __future__ import annotations

import codecs
import contextlib
import re
from pathlib import Path
from typing import Literal, TypeAlias

from google.protobuf.message import EncodeError

from tf2jax._formats import chunked, files, foreign, protos, riegeli
from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError, UnsupportedError

Kind: TypeAlias = Literal["saved_model", "meta_graph", "graph_def"]
_Graphs: TypeAlias = tuple[Kind, tuple[Message, ...]]

_CLASSES: dict[Kind, Message] = {
    "graph_def": protos.GraphDef,
    "saved_model": protos.SavedModel,
    "meta_graph": protos.MetaGraphDef,
}
_LARGEST_MESSAGE = 2**31 - 1
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Binary graphs have such a byte early on: the tag that follows the first node's name.
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FIRST_FIELD = re.compile(r"(?:\s|#[^\n]*+)*+(\w{1,80})\s*[:{<]")


def read_graph_file(path: Path) -> tuple[Kind, tuple[Message, ...], str | None]:
    """A file's kind, its MetaGraphDefs, and the ending by which TensorFlow knows its encoding.

    A bare GraphDef is wrapped in a MetaGraphDef.
    """
    head = files.read_head(path)
    other_format = foreign.describe_content(path, head)
    # A binary graph starts with this byte, and its node names can look like any signature.
    if other_format and not head.startswith(b"\n"):
        raise ModelFormatError(f"{path} {other_format}")
    suffix: str | None
    if head.startswith(riegeli.MAGIC):
        found, suffix = _parse_chunked(path), ".cpb"
    elif head.startswith(_UTF16_BOMS) or not _CONTROL_BYTE.search(head):
        found = _parse_text(path, files.read_file(path))
        suffix = None if head.startswith((codecs.BOM_UTF8, *_UTF16_BOMS)) else ".pbtxt"
    else:
        found, suffix = _parse_binary(path, files.read_file(path)), ".pb"
    if found:
        return *found, suffix
    reason = other_format or foreign.describe_name(path)
    reason = reason or (
        "is not a model that tf2jax can read: it is truncated, damaged or of another format."
        " Expected a SavedModel, a frozen graph, a .meta file, or a TFLite, TF.js or Keras model."
    )
    raise ModelFormatError(f"{path} {reason}")


def saved_model_bytes(meta_graphs: tuple[Message, ...]) -> bytes:
    """The content of a saved_model.pb."""
    model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=meta_graphs)
    with contextlib.suppress(EncodeError, ValueError):
        if len(data := model.SerializeToString()) <= _LARGEST_MESSAGE:
            return bytes(data)
    raise UnsupportedError("The graph takes more than the 2 GiB that a saved_model.pb can hold.")


def decode_text(path: Path, data: bytes) -> str:
    try:
        return data.decode("utf-16" if data.startswith(_UTF16_BOMS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelFormatError(
            f"{path} is truncated or damaged: byte {error.start} is not valid {error.encoding}."
        ) from None


def _parse_chunked(path: Path) -> _Graphs | None:
    graphs = tuple(chunked.read_chunked(protos.SavedModel, path).meta_graphs)
    return ("saved_model", graphs) if _is_plausible(graphs) else None


def _parse_text(path: Path, data: bytes) -> _Graphs | None:
    text = decode_text(path, data)
    first = _FIRST_FIELD.match(text)
    if first is None:
        return None
    for kind, cls in _CLASSES.items():
        if first[1] in cls.DESCRIPTOR.fields_by_name:
            graphs = _meta_graphs(kind, protos.parse_text(cls, text, str(path)))
            return (kind, graphs) if _is_plausible(graphs) else None
    raise ModelFormatError(
        f"{path} is not a graph in text format: no SavedModel, MetaGraphDef or GraphDef has a "
        f"field named {first[1]!r}."
    )


def _parse_binary(path: Path, data: bytes) -> _Graphs | None:
    # The name only decides what is tried first.
    likely = {"saved_model.pb": "saved_model", ".meta": "meta_graph"}
    first = likely.get(path.name) or likely.get(path.suffix)
    for kind in sorted(_CLASSES, key=lambda kind: kind != first):
        with contextlib.suppress(ModelFormatError):
            graphs = _parse_binary_as(kind, data, str(path))
            if _is_plausible(graphs):
                return kind, graphs
    return None


def _parse_binary_as(kind: Kind, data: bytes, source: str) -> tuple[Message, ...]:
    if kind != "graph_def":
        return _meta_graphs(kind, protos.parse(_CLASSES[kind], data, source))
    wrapper = protos.MetaGraphDef()  # Wrapping afterwards would copy all the weights.
    protos.parse_into(wrapper.graph_def, data, source)
    return (wrapper,)


def _meta_graphs(kind: Kind, message: Message) -> tuple[Message, ...]:
    if kind == "saved_model":
        return tuple(message.meta_graphs)
    return (message if kind == "meta_graph" else protos.MetaGraphDef(graph_def=message),)


def _is_plausible(meta_graphs: tuple[Message, ...]) -> bool:
    """Bytes of one message often parse as another, but then hold no sensible node."""
    first_nodes = [node for meta_graph in meta_graphs for node in meta_graph.graph_def.node[:1]]
    return any(node.name and node.op and node.op.isprintable() for node in first_nodes)
