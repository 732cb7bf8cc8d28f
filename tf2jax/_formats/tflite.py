"""Reading a `.tflite` file into plain records, whose fields are those of TFLite's schema."""

from __future__ import annotations

import functools
import json
import struct
import types
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from tf2jax._formats import files, protos
from tf2jax._formats.budgets import Budget
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_VERSION = 3


@functools.cache
def _schema() -> dict[str, Any]:
    return json.loads(protos.packaged_data("tflite.json.zlib"))


def enum_name(enum: str, number: int) -> str:
    return _schema()["enums"][enum].get(str(number), f"{enum} {number}")


class _Reader:
    """Any number of fields can point at one object, so what is read is counted."""

    def __init__(self, data: bytes) -> None:
        self.data, self._tables_left = data, len(data) // 4
        self.expansion = Budget("max_expanded_bytes")
        self.expansion.spend(-len(data), "")

    def record(self, kind: str, position: int) -> Any:
        self._tables_left -= 1
        if self._tables_left < 0:
            raise ValueError("it lists more objects than it has room for")
        table, fields = Table(self.data, position), dict[str, Any]()
        for name, (slot, form, held, default) in _schema()["tables"][kind].items():
            if form == "union":  # The field before it says what it holds.
                held, form = enum_name(held, fields[f"{name}_type"]), "table"
            offset = table.Offset(4 + 2 * slot)
            if offset and (form != "table" or held in _schema()["tables"]):
                fields[name] = self._field(table, offset, form, held)
            else:
                fields[name] = {"tables": (), "numbers": (), "string": ""}.get(form, default)
        return types.SimpleNamespace(**fields)

    def _field(self, table: Any, offset: int, form: str, held: str) -> Any:
        if form == "scalar":
            return table.Get(getattr(number_types, f"{held}Flags"), table.Pos + offset)
        if form == "table":
            return self.record(held, table.Indirect(table.Pos + offset))
        if form == "tables":
            start, count = table.Vector(offset), table.VectorLen(offset)
            return [self.record(held, table.Indirect(start + 4 * i)) for i in range(count)]
        numbers = table.GetVectorAsNumpy(getattr(number_types, f"{held or 'Uint8'}Flags"), offset)
        self.expansion.spend(numbers.nbytes, "The model repeats {} bytes of its own.")
        return numbers.tobytes().decode(errors="replace") if form == "string" else numbers

    def outside(self, offset: int, size: int) -> np.ndarray:
        """A model of over 2 GiB keeps its data after the flatbuffer."""
        self.expansion.spend(size, "The model repeats {} bytes of its own.")
        return np.frombuffer(self.data, np.uint8, size, offset)


def read_flatbuffer(path: Path) -> Any:
    """The record of the `Model`. Metadata that was appended to the file is left alone."""
    reader = _Reader(files.read_file(path))
    try:
        model = reader.record("Model", int.from_bytes(reader.data[:4], "little"))
        for buffer in model.buffers:
            if buffer.offset > 1:
                buffer.data = reader.outside(buffer.offset, min(buffer.size, len(reader.data)))
        for operator in (x for subgraph in model.subgraphs for x in subgraph.operators):
            if (offset := operator.large_custom_options_offset) > 1:
                operator.custom_options = reader.outside(offset, operator.large_custom_options_size)
        if not model.subgraphs:
            raise ValueError("it has no graph")
    except Tf2JaxError:
        raise
    except (struct.error, ValueError, TypeError, OverflowError) as error:
        raise ModelFormatError(
            f"{path} is a truncated or damaged TensorFlow Lite model ({error}). Copy or download"
            " it again."
        ) from None
    if model.version != _VERSION:
        raise UnsupportedError(f"{path} has version {model.version} of TFLite's schema, not 3.")
    return model
