"""One interface to both checkpoint formats."""

from __future__ import annotations

import contextlib
import difflib
import os
from collections.abc import Iterator, KeysView
from pathlib import Path

import numpy as np

from tf2jax._formats import dtypes, files, protos, tensors
from tf2jax._formats.checkpoint import layout, slices
from tf2jax._formats.checkpoint.bundle import Bundle
from tf2jax._formats.checkpoint.v1 import SliceTables
from tf2jax.errors import ModelFormatError, ModelNotFoundError, Tf2JaxError

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def open_checkpoint(prefix: Path) -> Checkpoint:
    """Opens the V2 or V1 checkpoint whose files' names start with `prefix`."""
    return Checkpoint(Path(prefix))


class Checkpoint:
    """Named tensors, read on demand and verified against their checksums. Not thread-safe."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._open_files = files.OpenFiles()
        try:
            self._store = _open_store(prefix, self._open_files)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._open_files.close()

    def keys(self) -> KeysView[str]:
        return self._store.keys()

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def spec(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        """The shape and dtype of a whole tensor."""
        with self._reading(name):
            return self._store.spec(name)

    def read(self, name: str, shape_and_slice: str = "") -> np.ndarray:
        """A tensor, or the part that RestoreV2's `shape_and_slice` names.

        The array shares no memory with the files or with other results, and unless it holds
        strings it is aligned to 64 bytes.
        """
        return self.read_box(name, self.box(name, shape_and_slice))

    def box(self, name: str, shape_and_slice: str = "") -> slices.Box:
        """The start and stop, on each axis, of what `read` would return."""
        with self._reading(name):
            return slices.parse_spec(shape_and_slice, self._store.spec(name)[0])

    def stored_boxes(self, name: str) -> list[slices.Box]:
        with self._reading(name):
            return [piece.box for piece in self._store.pieces(name)]

    def read_box(self, name: str, box: slices.Box, verify: bool = True) -> np.ndarray:
        """A part of a tensor, without holding the rest of it in memory."""
        with self._reading(name):
            _, dtype = self._store.spec(name)
            tensors.require_data_dtype(dtype)
            return slices.assemble(box, dtype, self._store.pieces(name), verify)

    def verify(self, name: str, box: slices.Box) -> None:
        """Checks, in little memory, the checksums that `read_box` may be told to skip."""
        with self._reading(name):
            for piece in self._store.pieces(name):
                if piece.view and slices.meet(piece.box, box):
                    piece.view(True)

    def description(self, name: str) -> protos.Message:
        """A tensor's BundleEntryProto."""
        with self._reading(name):
            return self._store.description(name)

    def raw(self, name: str) -> bytes:
        """The stored bytes of a tensor of variants."""
        with self._reading(name):
            return self._store.raw(name)

    def object_graph(self) -> protos.Message | None:
        """The TrackableObjectGraph of a TF2 checkpoint."""
        if _OBJECT_GRAPH_KEY not in self:
            return None
        source = f"The object graph of the checkpoint {self.prefix}"
        if self.spec(_OBJECT_GRAPH_KEY) != ((), dtypes.STRING):
            raise ModelFormatError(f"{source} is not a single string.")
        data = self.read(_OBJECT_GRAPH_KEY).item()
        return protos.parse(protos.TrackableObjectGraph, data, source)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """Checks that a tensor is there, and names it in any error."""
        try:
            if name not in self:
                similar = difflib.get_close_matches(name, self.keys())
                hint = f" Similar names: {', '.join(map(repr, similar))}." if similar else ""
                raise ModelFormatError(f"It has no such tensor.{hint}")
            yield
        except Tf2JaxError as error:
            message = f"Cannot read {name!r} from the checkpoint {self.prefix}. {error}"
            if missing := self._store.missing_files:
                more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
                raise ModelNotFoundError(f"{message} Missing shard: {missing[0]}{more}.") from None
            raise type(error)(message) from None


def _open_store(prefix: Path, open_files: files.OpenFiles) -> Bundle | SliceTables:
    index = layout.index_path(prefix)
    if os.path.lexists(index):
        return Bundle(prefix, open_files)
    if os.path.isfile(prefix):
        return SliceTables([prefix], open_files)
    counts = layout.v1_shard_counts(prefix)
    if not counts:
        raise ModelNotFoundError(f"The checkpoint {prefix} is missing: there is no {index}.")
    if len(counts) > 1:
        raise ModelFormatError(
            f"{prefix} has the shards of several checkpoints, with shard counts {counts}. "
            "Move the stale ones away."
        )
    shards = [layout.v1_shard_path(prefix, shard, counts[0]) for shard in range(counts[0])]
    return SliceTables(shards, open_files)
