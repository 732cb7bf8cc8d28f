"""Writes a V2 checkpoint with one data shard."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.checkpoint import layout, slices, table
from tf2jax._formats.checkpoint.checksums import masked_crc
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import little_endian_bytes
from tf2jax._formats.varints import varints

_BLOCK_ENTRIES = 256


class BundleWriter:
    """Takes tensors in any order. The checkpoint is whole once `finish` has returned."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._data = layout.data_path(prefix, 0, 1).open("xb")
        self._entries: dict[bytes, Message] = {}

    def close(self) -> None:
        self._data.close()

    def add(self, name: str, like: Message, value: np.ndarray) -> None:
        """Store a whole tensor. `like` is a BundleEntryProto that gives its dtype."""
        self._add(_encoded(name), like.dtype, value)

    def add_slices(self, name: str, like: Message, values: Iterable[np.ndarray]) -> None:
        """Store a partitioned tensor, with one value for each of the slices of `like`."""
        self._entries[_encoded(name)] = like
        for stored, value in zip(like.slices, values, strict=True):
            self._add(slices.slice_key(name, slices.extents(stored)), like.dtype, value)

    def add_raw(self, name: str, like: Message, data: bytes) -> None:
        """Store a tensor's bytes as they were, with the checksum that they had."""
        entry = protos.BundleEntryProto(dtype=like.dtype, shape=like.shape, crc32c=like.crc32c)
        self._write(_encoded(name), entry, [data])

    def _add(self, key: bytes, dtype: int, value: np.ndarray) -> None:
        entry = protos.BundleEntryProto(dtype=dtype)
        entry.shape.SetInParent()
        for size in value.shape:
            entry.shape.dim.add(size=size)
        chunks: list[bytes | np.ndarray]
        if value.dtype == dtypes.STRING:
            lengths = [len(item) for item in value.flat]
            words = b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths)
            rest = masked_crc(words).to_bytes(4, "little") + b"".join(value.flat)
            chunks, entry.crc32c = [varints(*lengths), rest], masked_crc(words, rest)
        else:
            chunks = [little_endian_bytes(value)]
            entry.crc32c = masked_crc(*chunks)
        self._write(key, entry, chunks)

    def _write(self, key: bytes, entry: Message, chunks: Iterable[bytes | np.ndarray]) -> None:
        entry.offset = self._data.tell()
        for chunk in chunks:
            self._data.write(chunk.data if isinstance(chunk, np.ndarray) else chunk)
        entry.size = self._data.tell() - entry.offset
        self._entries[key] = entry

    def finish(self) -> None:
        self.close()
        header = protos.BundleHeaderProto(num_shards=1, version={"producer": 1})
        messages = {b"": header, **self._entries}
        with layout.index_path(self._prefix).open("xb") as file:
            _write_table(file, {key: item.SerializeToString() for key, item in messages.items()})


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _write_block(file: BinaryIO, items: list[tuple[bytes, bytes]]) -> bytes:
    """Write a block in which each key is spelled out, and return its handle."""
    records = [varints(0, len(key), len(value)) + key + value for key, value in items]
    starts = [0, *itertools.accumulate(map(len, records[:-1]))]
    content = b"".join([*records, *(n.to_bytes(4, "little") for n in (*starts, len(starts)))])
    handle, uncompressed = varints(file.tell(), len(content)), b"\x00"
    file.write(content + uncompressed + masked_crc(content, uncompressed).to_bytes(4, "little"))
    return handle


def _batches(items: list[tuple[bytes, bytes]]) -> Iterator[list[tuple[bytes, bytes]]]:
    return (items[i : i + _BLOCK_ENTRIES] for i in range(0, len(items), _BLOCK_ENTRIES))


def _write_table(file: BinaryIO, records: Mapping[bytes, bytes]) -> None:
    index = [
        (items[-1][0], _write_block(file, items)) for items in _batches(sorted(records.items()))
    ]
    handles = _write_block(file, []) + _write_block(file, index)
    file.write(handles.ljust(table.FOOTER_SIZE - len(table.MAGIC), b"\x00") + table.MAGIC)
