"""Refusing the constants of a graph that was saved on a big-endian machine.

A checkpoint states its byte order, and a graph does not. By version 2.6, `tf.saved_model.save`
turns the `Const` nodes inside of functions little-endian. The order of any other tensor depends on
what wrote the file.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.checkpoint import layout
from tf2jax._formats.checkpoint.table import Table
from tf2jax._formats.files import OpenFiles
from tf2jax._formats.protos import Message
from tf2jax.errors import Tf2JaxError, UnsupportedError

_FIRST_VERSION_THAT_TURNS = (2, 6)


def is_big_endian(checkpoint: Path) -> bool:
    # What is wrong with a checkpoint is reported when, and if, it is needed.
    with contextlib.suppress(Tf2JaxError), contextlib.closing(OpenFiles()) as open_files:
        record = Table(layout.index_path(checkpoint), open_files).get(b"")
        header = protos.parse(protos.BundleHeaderProto, record or b"", "A header")
        return bool(header.endianness == header.BIG)
    return False


def check_constants(meta: Message, path: Path) -> None:
    """For a MetaGraphDef whose checkpoint is big-endian."""
    names = [
        node.name
        for node in _nodes_in_doubt(meta)
        if any(_depends_on_order(value.tensor) for value in node.attr.values())
    ]
    if names:
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        raise UnsupportedError(
            f"{path} was saved on a big-endian machine, and does not state the byte order of the"
            f" constants {names[:10]}{more}. Restore its checkpoint on a little-endian machine, and"
            " export the model there."
        )


def _nodes_in_doubt(meta: Message) -> Iterator[Message]:
    version = tuple(map(int, re.findall(r"\d{1,9}", meta.meta_info_def.tensorflow_version)[:2]))
    are_turned = meta.object_graph_def.nodes and version >= _FIRST_VERSION_THAT_TURNS
    yield from meta.graph_def.node
    for function in meta.graph_def.library.function:
        yield from (node for node in function.node_def if not (are_turned and node.op == "Const"))


def _depends_on_order(tensor: Message) -> bool:
    if not (content := tensor.tensor_content):
        return False
    dtype = dtypes.from_enum(tensor.dtype)
    if dtype in (dtypes.STRING, dtypes.RESOURCE, dtypes.VARIANT):
        return False
    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    words = np.frombuffer(content, f"u{size}", len(content) // size)
    return not np.array_equal(words, words.byteswap())
