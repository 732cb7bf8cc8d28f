"""The constants of a graph that was saved on a big-endian machine.

A checkpoint states its byte order, and a graph does not. TensorFlow turns the constants inside
functions little-endian when it saves, but leaves the others as they were in memory; old versions
turn none, and a converter may have turned all. So where the checkpoint is big-endian, the values
themselves decide: with its bytes reversed, an ordinary number is huge or tiny.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.checkpoint import layout
from tf2jax._formats.checkpoint.table import Table
from tf2jax._formats.files import OpenFiles
from tf2jax._formats.protos import Message
from tf2jax.errors import Tf2JaxError

_SAMPLE_SIZE = 256
_MOST_ODD = 128.0
# The right order must make the values at most this fraction as odd as the wrong one.
_CLEARLY_LESS = 0.6


def is_big_endian(checkpoint: Path) -> bool:
    # What is wrong with a checkpoint is reported when, and if, it is needed.
    with contextlib.suppress(Tf2JaxError), contextlib.closing(OpenFiles()) as open_files:
        record = Table(layout.index_path(checkpoint), open_files).get(b"")
        header = protos.parse(protos.BundleHeaderProto, record or b"", "A header")
        return bool(header.endianness == header.BIG)
    return False


def make_little_endian(graph: Message, name: str) -> bool:
    """Corrects a GraphDef from a big-endian machine; returns whether it changed."""
    in_functions = (node for function in graph.library.function for node in function.node_def)
    is_changed = False
    for nodes in (graph.node, in_functions):
        constants = list(_constants(nodes))
        if _are_reversed(constants, name):
            for tensor, dtype in constants:
                words = np.frombuffer(tensor.tensor_content, f"u{dtype.itemsize}")
                tensor.tensor_content = words.byteswap().tobytes()
            is_changed = True
    return is_changed


def _constants(nodes: Iterable[Message]) -> Iterable[tuple[Message, np.dtype]]:
    """The tensors that have a byte order, each with the dtype of its real numbers."""
    for tensor in (v.tensor for node in nodes for v in node.attr.values() if v.HasField("tensor")):
        if size := len(tensor.tensor_content):
            dtype = dtypes.from_enum(tensor.dtype)
            if dtype in (dtypes.STRING, dtypes.RESOURCE, dtypes.VARIANT):
                continue
            dtype = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
            if dtype.itemsize > 1 and size % dtype.itemsize == 0:
                yield tensor, dtype


def _are_reversed(constants: list[tuple[Message, np.dtype]], name: str) -> bool:
    as_stored = as_reversed = 0.0
    for tensor, dtype in constants:
        words = np.frombuffer(tensor.tensor_content, f"u{dtype.itemsize}")
        words = words[words != words.byteswap()][:_SAMPLE_SIZE]
        as_stored += _oddness(words.view(dtype))
        as_reversed += _oddness(words.byteswap().view(dtype))
    if min(as_stored, as_reversed) > _CLEARLY_LESS * max(as_stored, as_reversed):
        warnings.warn(
            f"{name} was saved on a big-endian machine, and the byte order of its constants cannot"
            " be told. They are read as little-endian, as TensorFlow does here, and may be wrong.",
            stacklevel=2,
        )
        return False
    return as_reversed < as_stored


def _oddness(values: np.ndarray) -> float:
    """By how many powers of two the values differ from 1, on average."""
    with np.errstate(all="ignore"):
        powers = np.abs(np.log2(np.abs(values.astype(np.float64))))
    return float(np.fmin(powers, _MOST_ODD).mean()) if len(values) else 0.0
