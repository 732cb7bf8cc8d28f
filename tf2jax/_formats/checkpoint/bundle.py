"""V2 checkpoints: an index that says where in the data shards each tensor lies."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import KeysView
from pathlib import Path
from typing import Literal

import numpy as np

from tf2jax._formats import dtypes, protos, tensors
from tf2jax._formats.checkpoint import layout, slices
from tf2jax._formats.checkpoint.checksums import masked_crc, masked_crc_of_stream
from tf2jax._formats.checkpoint.table import Table
from tf2jax._formats.files import MappedFile, OpenFiles
from tf2jax._formats.protos import Message
from tf2jax._formats.varints import read_varint, read_varints
from tf2jax.errors import ModelFormatError, UnsupportedError

_VERSION = 1
_SLICE_KEY_START = b"\x00"
_BAD_CHECKSUM = "is damaged, or belongs to another checkpoint: the tensor fails its checksum."


class Bundle:
    """Holds the index in memory, and opens a shard when a tensor in it is read."""

    missing_files: tuple[Path, ...] = ()  # None can hide a tensor: the index lists them all.

    def __init__(self, prefix: Path, open_files: OpenFiles) -> None:
        self._prefix = prefix
        self._open_files = open_files
        self._index = layout.index_path(prefix)
        self._records = dict(Table(self._index, open_files).items())
        if b"" not in self._records:
            raise ModelFormatError(f"{self._index} is damaged: it has no header.")
        header = protos.parse(
            protos.BundleHeaderProto, self._records.pop(b""), f"The header of {self._index}"
        )
        if header.version.min_consumer > _VERSION or _VERSION in header.version.bad_consumers:
            raise UnsupportedError(f"{self._index} has a newer format than tf2jax reads.")
        if header.endianness not in (header.LITTLE, header.BIG):
            raise ModelFormatError(f"{self._index} is damaged: its byte order is unknown.")
        self._shard_count = header.num_shards
        self._verified: set[bytes] = set()
        self._read_keys: set[bytes] = set()
        self._bytes_read: collections.Counter[int] = collections.Counter()
        self._order: Literal["little", "big"] = (
            "big" if header.endianness == header.BIG else "little"
        )
        self._keys = {
            key.decode(errors="surrogateescape"): key
            for key in self._records
            if not key.startswith(_SLICE_KEY_START)
        }

    def keys(self) -> KeysView[str]:
        return self._keys.keys()

    def spec(self, name: str) -> tuple[slices.Shape, np.dtype]:
        return _spec(self._entry(self._keys[name]))

    def pieces(self, name: str) -> list[slices.Piece]:
        key = self._keys[name]
        entry = self._entry(key)
        shape, dtype = _spec(entry)
        read = functools.partial(self._read, dtype)
        if entry.slices:
            return [
                self._viewable(
                    slices.stored_piece(name, stored, shape, read),
                    slices.slice_key(name, slices.extents(stored)),
                    dtype,
                )
                for stored in entry.slices
            ]
        # An empty tensor of strings holds a checksum.
        if 0 in shape and entry.size > (4 if dtype == dtypes.STRING else 0):
            raise ModelFormatError(f"{self._index} gives data to a tensor of shape {shape}.")
        piece = slices.Piece(slices.whole(shape), functools.partial(read, key, shape))
        return [self._viewable(piece, key, dtype)]

    def description(self, name: str) -> Message:
        return self._entry(self._keys[name])

    def raw(self, name: str) -> bytes:
        """The stored bytes of a tensor of variants."""
        entry = self.description(name)
        file = self._shard_to_read(self._keys[name], entry)
        data, position = file.read(entry.offset, entry.size), 0
        # Each element is a varint length, the bytes, and a checksum. The whole tensor's checksum
        # takes the lengths as fixed-width integers.
        parts = []
        while position < len(data):
            length, start = read_varint(data, position)
            position = start + length + 4
            parts += [min(length, len(data)).to_bytes(8, self._order), data[start:position]]
        if masked_crc(*parts) != entry.crc32c:
            raise file.damaged(_BAD_CHECKSUM)
        return data

    def _viewable(self, piece: slices.Piece, key: bytes, dtype: np.dtype) -> slices.Piece:
        if dtype == dtypes.STRING or self._order == "big":
            return piece
        view = functools.partial(self._view, dtype, key, slices.box_shape(piece.box))
        return dataclasses.replace(piece, view=view)

    def _view(self, dtype: np.dtype, key: bytes, shape: slices.Shape, verify: bool) -> np.ndarray:
        entry = self._checked_entry(dtype, key, shape)
        file = self._shard(entry)
        if verify and key not in self._verified:
            if masked_crc_of_stream(file.chunks(entry.offset, entry.size)) != entry.crc32c:
                raise file.damaged(_BAD_CHECKSUM)
            self._verified.add(key)
        return file.array(entry.offset, shape, dtype)

    def _entry(self, key: bytes) -> Message:
        if key not in self._records:
            raise ModelFormatError(f"{self._index} lacks one of its slices.")
        source = f"Its entry in {self._index}"
        return protos.parse(protos.BundleEntryProto, self._records[key], source)

    def _checked_entry(self, dtype: np.dtype, key: bytes, shape: slices.Shape) -> Message:
        entry = self._entry(key)
        has_size = dtype == dtypes.STRING or entry.size == math.prod(shape) * dtype.itemsize
        if _spec(entry) != (shape, dtype) or not has_size:
            raise ModelFormatError(f"Its entry in {self._index} is inconsistent.")
        return entry

    def _shard(self, entry: Message) -> MappedFile:
        if not 0 <= entry.shard_id < self._shard_count:
            raise ModelFormatError(f"Its entry in {self._index} is inconsistent.")
        shard = layout.data_path(self._prefix, entry.shard_id, self._shard_count)
        file = self._open_files.get(shard)
        file.require(entry.offset, entry.size)
        return file

    def _shard_to_read(self, key: bytes, entry: Message) -> MappedFile:
        file = self._shard(entry)
        if key not in self._read_keys:
            self._read_keys.add(key)
            self._bytes_read[entry.shard_id] += entry.size
        # Entries that share their data would let a small file fill any memory.
        if self._bytes_read[entry.shard_id] > file.size():
            raise ModelFormatError(f"The entries of {self._index} overlap.")
        return file

    def _read(self, dtype: np.dtype, key: bytes, shape: slices.Shape) -> np.ndarray:
        entry = self._checked_entry(dtype, key, shape)
        file = self._shard_to_read(key, entry)
        if dtype == dtypes.STRING:
            return self._read_strings(file, entry, math.prod(shape)).reshape(shape)

        array = slices.aligned_empty(shape, dtype)
        content = array.reshape(-1).view(np.uint8)
        file.copy(entry.offset, content)
        if masked_crc(content) != entry.crc32c:
            raise file.damaged(_BAD_CHECKSUM)
        if self._order == "big":
            word_size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
            content.view(f"u{word_size}").byteswap(inplace=True)
        return array

    def _read_strings(self, file: MappedFile, entry: Message, count: int) -> np.ndarray:
        """The layout is: varint lengths, four bytes of checksum on those, then the strings."""
        data = file.read(entry.offset, entry.size)
        try:
            lengths, end = read_varints(data, 0, count)
            strings = tensors.split_strings(data, end + 4, lengths)
        except ModelFormatError as error:
            raise file.damaged(f"is damaged. {error}") from None
        # The checksum takes the lengths as fixed-width integers.
        words = b"".join(n.to_bytes(4 if n < 2**32 else 8, self._order) for n in lengths)
        if masked_crc(words, np.frombuffer(data, np.uint8)[end:]) != entry.crc32c:
            raise file.damaged(_BAD_CHECKSUM)
        return strings


def _spec(entry: Message) -> tuple[slices.Shape, np.dtype]:
    return tensors.decode_static_shape(entry.shape), dtypes.from_enum(entry.dtype)
