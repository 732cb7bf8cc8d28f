"""Riegeli record files, as far as TensorFlow's chunked messages use them.

A file is a run of chunks, each with a header and some records. A block header, which serves only
for seeking, interrupts them every 64 KiB. The hashes in the headers are not verified: there is no
maintained HighwayHash for Python, and these files have gigabytes.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from pathlib import Path

from tf2jax._formats.budgets import Budget
from tf2jax._formats.files import MappedFile
from tf2jax._formats.varints import read_varint, read_varints
from tf2jax._optional import require
from tf2jax.errors import MissingDependencyError, ModelFormatError, Tf2JaxError, UnsupportedError

MAGIC = bytes.fromhex("83af70d10d884a3f")
_BLOCK_SIZE, _BLOCK_HEADER_SIZE = 1 << 16, 24
# Two hashes lie around the size of the data; the type shares a word with the count of records.
_CHUNK_HEADER = struct.Struct("<8xQ8xQQ")
_WITHOUT_RECORDS, _PLAIN_RECORDS = b"smp", ord("r")
_UNCOMPRESSED, _BROTLI = b"\0", b"b"


def read_records(path: Path) -> dict[int, bytes]:
    """The records in order, by position: that of the chunk, plus the record's number in it."""
    records: dict[int, bytes] = {}
    budget, start = Budget("max_archive_bytes"), 0
    with contextlib.closing(MappedFile(path)) as file:
        while start < file.size():
            header, position = _read(file, start, _CHUNK_HEADER.size)
            size, word, decoded_size = _CHUNK_HEADER.unpack(header)
            count, kind = divmod(word, 256)
            data, end = _read(file, position, size)
            if kind not in _WITHOUT_RECORDS:
                file.require(start, count)
                budget.spend(decoded_size, "{} expands to at least {} bytes.", path)
                try:
                    records.update(enumerate(_decode(kind, data, count, decoded_size), start))
                except Tf2JaxError as error:
                    raise type(error)(f"Cannot read {path}. {error}") from None
            start = _next_chunk(start + count, end)
    return records


def _read(file: MappedFile, position: int, size: int) -> tuple[bytes, int]:
    """The next `size` bytes that are not of a block header, and the position after them."""
    file.require(position, size)
    parts = []
    while size:
        position += _BLOCK_HEADER_SIZE * (position % _BLOCK_SIZE == 0)
        parts.append(file.read(position, min(size, _BLOCK_SIZE - position % _BLOCK_SIZE)))
        position, size = position + len(parts[-1]), size - len(parts[-1])
    return b"".join(parts), position


def _next_chunk(last_record: int, end_of_data: int) -> int:
    """A chunk is padded until its records have positions, and never starts in a block header."""
    if 0 < (offset := last_record % _BLOCK_SIZE) <= _BLOCK_HEADER_SIZE:
        last_record += _BLOCK_HEADER_SIZE + 1 - offset
    return max(last_record, end_of_data)


def _decode(kind: int, data: bytes, count: int, decoded_size: int) -> list[bytes]:
    compression = data[:1]
    if kind != _PLAIN_RECORDS or compression not in (_UNCOMPRESSED, _BROTLI):
        raise UnsupportedError(
            f"It is damaged, or has chunks of type {chr(kind)!r} with compression {compression!r},"
            " which TensorFlow does not write by default."
        )
    length, start = read_varint(data, 1)
    sizes, values = data[start : start + length], data[start + length :]
    if compression == _BROTLI:
        sizes, values = _decompress(sizes, 10 * count), _decompress(values, decoded_size)
    lengths, _ = read_varints(sizes, 0, count)
    if not sum(lengths) == len(values) == decoded_size:
        raise ModelFormatError("It is damaged: the sizes of its records do not add up.")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [values[begin:end] for begin, end in bounds]


def _decompress(data: bytes, most: int) -> bytes:
    brotli = require("brotli", "It is compressed, so reading it")
    if not hasattr(brotli.Decompressor, "can_accept_more_data"):
        raise MissingDependencyError("It needs a newer Brotli: pip install 'brotli>=1.2'.")
    size, start = read_varint(data, 0)
    if size <= most:
        stream = brotli.Decompressor()
        with contextlib.suppress(brotli.error, OverflowError):
            content: bytes = stream.process(data[start:], output_buffer_limit=size + 1)
            if stream.is_finished() and len(content) == size:
                return content
    raise ModelFormatError("It is damaged: a chunk does not decompress.")
