"""The models of the `Fast` tokenizers, which a graph holds as flatbuffers with tries in them."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import encode, number_types, packer, table

from tf2jax.errors import InvalidArgumentError

ROOT = 0


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """Any number in a model may point outside of it."""
    try:
        yield
    except (IndexError, TypeError, ValueError, struct.error) as error:
        if isinstance(error, InvalidArgumentError):
            raise
        raise InvalidArgumentError(f"The tokenizer's model is damaged: {error}") from error


class Record:
    """A flatbuffer's table. Fields are numbered in the order of its schema."""

    def __init__(self, data: bytes, start: int = 0) -> None:
        self._table = table.Table(data, start + encode.Get(packer.uoffset, data, start))

    def _offset(self, field: int) -> int:
        return self._table.Offset(4 + 2 * field)

    def number(self, field: int, kind: str = "Int32", default: int = 0) -> Any:
        return self._table.GetSlot(4 + 2 * field, default, getattr(number_types, f"{kind}Flags"))

    def array(self, field: int, dtype: Any = "<u4") -> np.ndarray:
        if not (offset := self._offset(field)):
            return np.zeros(0, dtype)
        table = self._table
        return np.frombuffer(table.Bytes, dtype, table.VectorLen(offset), table.Vector(offset))

    def string(self, field: int) -> bytes:
        return self.array(field, np.uint8).tobytes()

    def strings(self, field: int) -> list[bytes]:
        count = len(self.array(field))
        first = count and self._table.Vector(self._offset(field))
        return [self._table.String(first + 4 * index) for index in range(count)]

    def trie(self, field: int) -> Trie:
        """One that is a table of its own."""
        offset = self._offset(field)
        inner = offset and Record(self._table.Bytes, self._table.Pos + offset)
        return Trie(inner.array(0) if inner else np.zeros(0, np.uint32))


class Trie:
    """A double-array trie in the layout of Darts-clone. A node is a number, and an edge a byte."""

    def __init__(self, units: np.ndarray) -> None:
        units = units.astype(np.int64) if len(units) else np.array([1 << 31])
        bases = np.arange(len(units)) ^ ((units >> 10) << ((units & 0x200) >> 6))
        has_value = (units & 0x80000100) == 0x100
        values = np.where(has_value, units.take(bases, mode="clip") & 0x7FFFFFFF, -1)
        self._bases, self._labels = bases.tolist(), (units & 0x800000FF).tolist()
        # For each node, the value of the key that ends there, or -1.
        self.values: list[int] = values.tolist()

    def walk(self, node: int, edges: bytes) -> int | None:
        for byte in edges:
            node = self._bases[node] ^ byte
            if node >= len(self._labels) or self._labels[node] != byte:
                return None
        return node

    def prefixes(self, text: bytes, start: int) -> Iterator[tuple[int, int]]:
        """The end and the value of each key that `text` has at `start`, the shortest first."""
        node: int | None = ROOT
        while start < len(text) and node is not None:
            node, start = self.walk(node, text[start : start + 1]), start + 1
            if node is not None and self.values[node] >= 0:
                yield start, self.values[node]

    def has_edge(self, byte: int) -> bool:
        """Whether any key holds this byte."""
        labels, bases = np.array(self._labels), np.array(self._bases)
        # A node that is not in use has a label too, and is its own base.
        in_use = (labels < 1 << 31) & (bases != np.arange(len(bases)))
        return bool((labels.take(bases[in_use] ^ byte, mode="clip") == byte).any())
