"""TensorFlow's protobuf messages, in a private pool that coexists with TensorFlow's own."""

from __future__ import annotations

import zlib
from importlib import resources
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from tf2jax.errors import ModelFormatError

Message: TypeAlias = Any


def packaged_data(name: str) -> bytes:
    """The content of a file that a generator in tools/ wrote."""
    return zlib.decompress((resources.files("tf2jax._formats") / "data" / name).read_bytes())


def _build_pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(packaged_data("protos.pb.zlib")).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _build_pool()


def message_class(name: str) -> Any:
    """The class of the message `tensorflow.<name>`."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}"))


AssetFileDef = message_class("AssetFileDef")
AttrValue = message_class("AttrValue")
BundleEntryProto = message_class("BundleEntryProto")
BundleHeaderProto = message_class("BundleHeaderProto")
CheckpointState = message_class("CheckpointState")
Example = message_class("Example")
FunctionDef = message_class("FunctionDef")
FunctionDefLibrary = message_class("FunctionDefLibrary")
GraphDef = message_class("GraphDef")
MetaGraphDef = message_class("MetaGraphDef")
NodeDef = message_class("NodeDef")
OpDef = message_class("OpDef")
OpList = message_class("OpList")
SavedModel = message_class("SavedModel")
SavedObjectGraph = message_class("SavedObjectGraph")
SavedTensorSlices = message_class("SavedTensorSlices")
SaverDef = message_class("SaverDef")
SequenceExample = message_class("SequenceExample")
SignatureDef = message_class("SignatureDef")
StructuredValue = message_class("StructuredValue")
TensorInfo = message_class("TensorInfo")
TensorProto = message_class("TensorProto")
TensorShapeProto = message_class("TensorShapeProto")
TrackableObjectGraph = message_class("TrackableObjectGraph")
VariableDef = message_class("VariableDef")


def parse(cls: Any, data: bytes, source: str) -> Message:
    """Parses a binary message. `source` says where it came from, for the error."""
    return parse_into(cls(), data, source)


def parse_into(target: Message, data: bytes, source: str) -> Message:
    """Like `parse`, but fills an empty message, which can be a field of another."""
    try:
        target.MergeFromString(data)
        return target
    except (message.DecodeError, UnicodeDecodeError):
        raise ModelFormatError(
            f"{source} is not a valid {target.DESCRIPTOR.name}: it is truncated, damaged or "
            "of another format."
        ) from None


def parse_text(cls: Any, text: str, source: str) -> Message:
    """Parses a message in protobuf's text format. An unknown field is an error."""
    from google.protobuf import text_format  # Slow to import, and seldom needed.

    try:
        return text_format.Parse(text, cls(), descriptor_pool=_POOL)
    except (text_format.Error, message.Error, ValueError, TypeError, RecursionError) as error:
        # The parser quotes the whole line, which can hold megabytes of weights.
        reason = str(error)
        if len(reason) > 300:
            reason = f"{reason[:100]} ... {reason[-200:]}"
        raise ModelFormatError(
            f"{source} is not a valid {cls.DESCRIPTOR.name} in text format: {reason}"
        ) from None
