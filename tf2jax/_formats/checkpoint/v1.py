"""V1 checkpoints: tables that each list their own slices, and hold them as TensorProtos."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import KeysView, Sequence
from pathlib import Path

import numpy as np

from tf2jax._formats import dtypes, protos, tensors
from tf2jax._formats.checkpoint import slices
from tf2jax._formats.checkpoint.table import Table
from tf2jax._formats.files import OpenFiles
from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError, UnsupportedError

_VERSION = 1


class SliceTables:
    """The shards of a V1 checkpoint. What a missing shard held is unknown."""

    def __init__(self, paths: Sequence[Path], open_files: OpenFiles) -> None:
        self.missing_files = tuple(path for path in paths if not os.path.exists(path))
        self._listings: dict[str, list[tuple[Table, Message]]] = {}
        for path in sorted(set(paths) - set(self.missing_files)):
            table = Table(path, open_files)
            record = _record(table, b"")
            if not record.HasField("meta"):
                raise ModelFormatError(f"{path} is not a V1 checkpoint: it lists no tensors.")
            if record.meta.versions.min_consumer > _VERSION:
                raise UnsupportedError(f"{path} has a newer format than tf2jax reads.")
            for listing in record.meta.tensor:
                self._listings.setdefault(listing.name, []).append((table, listing))

    def keys(self) -> KeysView[str]:
        return self._listings.keys()

    def spec(self, name: str) -> tuple[slices.Shape, np.dtype]:
        specs = {
            (tensors.decode_static_shape(listing.shape), dtypes.from_enum(listing.type))
            for _, listing in self._listings[name]
        }
        if len(specs) > 1:
            raise ModelFormatError("The shards disagree on its shape or dtype.")
        return specs.pop()

    def description(self, name: str) -> Message:
        """The entry that the whole tensor would have in a V2 checkpoint."""
        _, listing = self._listings[name][0]
        return protos.BundleEntryProto(dtype=listing.type, shape=listing.shape)

    def raw(self, name: str) -> bytes:
        raise ModelFormatError("A V1 checkpoint cannot hold a tensor of this dtype.")

    def pieces(self, name: str) -> list[slices.Piece]:
        shape, dtype = self.spec(name)
        return [
            slices.stored_piece(name, stored, shape, functools.partial(_read, table, dtype))
            for table, listing in self._listings[name]
            for stored in listing.slice
        ]


def _record(table: Table, key: bytes) -> Message:
    record = table.get(key)
    if record is None:
        raise ModelFormatError(f"{table.path} is damaged: a record is missing.")
    return protos.parse(protos.SavedTensorSlices, record, f"A record of {table.path}")


def _read(table: Table, dtype: np.dtype, key: bytes, shape: slices.Shape) -> np.ndarray:
    values = tensors.listed_values(_record(table, key).data.data, dtype)
    if len(values) != math.prod(shape):
        raise ModelFormatError(
            f"{table.path} is damaged: a slice of shape {shape} has {len(values)} values."
        )
    array = slices.aligned_empty(shape, dtype)
    array.reshape(-1)[:] = values
    return array
