"""The sorted key-value table (LevelDB's format) in V2 indexes and V1 checkpoints.

A table is a run of checksummed blocks. Its footer points to an index block, which maps an
upper bound on the keys of each data block to that block's offset and size.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from tf2jax._formats.budgets import Budget
from tf2jax._formats.checkpoint import snappy
from tf2jax._formats.checkpoint.checksums import masked_crc
from tf2jax._formats.files import MappedFile, OpenFiles
from tf2jax._formats.varints import read_varints
from tf2jax.errors import ModelFormatError

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
FOOTER_SIZE = 48
_TRAILER_SIZE = 5  # The compression, and a checksum.
_RAW, _SNAPPY = 0, 1


def is_table(path: Path) -> bool:
    with contextlib.closing(MappedFile(path)) as file:
        return _footer(file) is not None


class Table:
    """Reads blocks on demand."""

    def __init__(self, path: Path, open_files: OpenFiles) -> None:
        self.path = path
        self._open_files = open_files
        self._shared_bytes = Budget("max_expanded_bytes")
        self._last_block: tuple[int, dict[bytes, bytes]] = (-1, {})
        file = open_files.get(path)
        footer = _footer(file)
        if footer is None:
            raise file.damaged("is truncated, or is not a checkpoint file: it has no footer.")
        with self._parsing():
            (_, _, offset, size), _ = read_varints(footer, 0, 4)
        index = self._block(offset, size)
        self._bounds = list(index)
        with self._parsing():
            self._handles = [read_varints(handle, 0, 2)[0] for handle in index.values()]
            # Blocks that overlap would let a small file be read without end.
            if any(sum(a) > b[0] for a, b in itertools.pairwise(self._handles)):
                raise ModelFormatError("Its blocks overlap.")

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for offset, size in self._handles:
            yield from self._block(offset, size).items()

    def get(self, key: bytes) -> bytes | None:
        number = bisect.bisect_left(self._bounds, key)
        if number == len(self._bounds):
            return None
        if self._last_block[0] != number:
            self._last_block = number, self._block(*self._handles[number])
        return self._last_block[1].get(key)

    def _block(self, offset: int, size: int) -> dict[bytes, bytes]:
        file = self._open_files.get(self.path)
        trailer = file.read(offset + size, _TRAILER_SIZE)
        content = file.read(offset, size)
        with self._parsing():
            if masked_crc(content, trailer[:1]) != int.from_bytes(trailer[1:], "little"):
                raise ModelFormatError(f"The block at offset {offset} fails its checksum.")
            if trailer[0] not in (_RAW, _SNAPPY):
                raise ModelFormatError(f"A block has the unknown compression {trailer[0]}.")
            block = snappy.decompress(content) if trailer[0] == _SNAPPY else content
            return _entries(block, self._shared_bytes)

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except ModelFormatError as error:
            raise type(error)(f"{self.path} is damaged. {error}") from None


def _footer(file: MappedFile) -> bytes | None:
    size = file.size()
    footer = file.read(size - FOOTER_SIZE, FOOTER_SIZE) if size >= FOOTER_SIZE else b""
    return footer if footer.endswith(MAGIC) else None


def _entries(block: bytes, shared_bytes: Budget) -> dict[bytes, bytes]:
    # The block ends with offsets for binary search, which we skip, and their count.
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    entries = {}
    key, position = b"", 0
    while position < end:
        (shared, unshared, value_size), position = read_varints(block, position, 3)
        if shared > len(key):
            raise ModelFormatError("A key shares more bytes than the previous key has.")
        shared_bytes.spend(shared, "Its keys expand to {} bytes.")
        value_start = position + unshared
        key = key[:shared] + block[position:value_start]
        position = value_start + value_size
        entries[key] = block[value_start:position]
    if position != end:
        raise ModelFormatError("The entries of a block overrun it.")
    return entries
