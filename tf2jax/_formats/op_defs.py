"""The inputs, outputs and attributes of every op of TensorFlow and TensorFlow Text."""

from __future__ import annotations

import functools
import re
from collections.abc import KeysView

from tf2jax._formats import protos


@functools.cache
def _by_name() -> dict[str, protos.Message]:
    data = b"".join(map(protos.packaged_data, ("ops.pb.zlib", "text_ops.pb.zlib")))
    return {op.name: op for op in protos.OpList.FromString(data).op}


def op_def(name: str) -> protos.Message | None:
    """The OpDef of an op, or None if TensorFlow has none of that name. Do not modify it."""
    return _by_name().get(name)


def op_names() -> KeysView[str]:
    """The names of all ops that have a definition."""
    return _by_name().keys()


# These reach beyond the graph, to files, the network or Python, in ways that it chooses.
_UNSAFE = re.compile(
    r".*(File|PyFunc|Reader|Dataset|Summary|Rpc|Remap|Checkpoint).*|Abort|Debug.*|ImmutableConst"
    r"|Restore.*|Save.*|DecodeProtoV2|EncodeProto"
)


def is_unsafe(op: str) -> bool:
    return _UNSAFE.fullmatch(op) is not None
