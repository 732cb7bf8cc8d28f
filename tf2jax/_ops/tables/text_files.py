"""Filling a table from one of the model's asset files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Forwarded, Static, op
from tf2jax._formats import files
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.numbers import parse_number
from tf2jax._ops.tables.rules import as_table, fill, is_filled
from tf2jax.errors import InvalidArgumentError, ModelFormatError, UnsupportedError

# In a context's scope: the paths of the model's assets, which are all that a graph may read.
READABLE = "readable files"
_WHOLE_LINE, _LINE_NUMBER = -2, -1


def _lines(path: Path, count: int) -> list[bytes]:
    if not (data := files.read_file(path)):
        raise ModelFormatError(f"{path} is empty. Copy or download it again.")
    lines = data.replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    expect(len(lines) >= count, f"{path} has {len(lines)} lines, and should have {count}.")
    lines = lines if count == -1 else lines[:count]
    if b"" in lines:
        raise InvalidArgumentError(f"Line {lines.index(b'') + 1} of {path} is empty.")
    return lines


def _column(
    path: Path, lines: list[bytes], index: int, delimiter: bytes, offset: int, dtype: Any
) -> np.ndarray:
    if index == _LINE_NUMBER:
        expect(dtype == np.int64, "Line numbers must be int64.")
        return np.arange(len(lines), dtype=np.int64) + offset
    column = np.empty(len(lines), dtype)
    for row, line in enumerate(lines):
        try:
            text = line if index == _WHOLE_LINE else line.split(delimiter)[index]
            column[row] = text if dtype == STRING else parse_number(text, dtype)
        except (IndexError, InvalidArgumentError):
            raise InvalidArgumentError(
                f"Line {row + 1} of {path} has no {dtype_name(dtype)} in column {index}: {line!r}."
            ) from None
    # Of the numbers in a column, TensorFlow adds the offset only to int32s.
    return column + np.int32(offset) if dtype == np.int32 else column


@op(
    "InitializeTableFromTextFile",
    "InitializeTableFromTextFileV2",
    limits="The file must be one of the model's assets.",
)
def fill_from_file(
    ctx: Context, handle: Forwarded, name: Static, *,
    key_index: int, value_index: int, vocab_size: int, delimiter: bytes, offset: int,
) -> None:  # fmt: skip
    table = as_table(handle)
    if table.is_static and is_filled(ctx, table):
        return  # TensorFlow keeps what the table has.
    if name.item() not in ctx.scope.get(READABLE, ()):
        raise UnsupportedError(
            f"The graph asks for the file {name.item()!r}, which is not one of the model's assets."
            " To allow that, register a rule for this op."
        )
    expect(len(delimiter) == 1, "The delimiter must be one character.")
    path = Path(os.fsdecode(name.item()))
    lines = _lines(path, vocab_size)
    columns = ((key_index, table.keys), (value_index, table.values))
    fill(ctx, table, *(_column(path, lines, i, delimiter, offset, x.dtype) for i, x in columns))
