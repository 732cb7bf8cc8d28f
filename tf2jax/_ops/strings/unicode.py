"""Between encoded text and code points."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, flattened, splits_of, vector
from tf2jax.errors import InvalidArgumentError, UnsupportedError

_CODECS = {
    "UTF8": "utf-8",
    "UTF16BE": "utf-16-be",
    "UTF16LE": "utf-16-le",
    "UTF32BE": "utf-32-be",
    "UTF32LE": "utf-32-le",
    "USASCII": "ascii",
    "ISO88591": "latin-1",
}
_ENCODINGS = "The encoding is UTF-8, UTF-16 or UTF-32 with a byte order, US-ASCII or ISO-8859-1."
_LAST_CONTROL = 0x1F


def _codec(encoding: str) -> str:
    name = encoding.upper().replace("-", "").replace("_", "")
    if name not in _CODECS:
        raise UnsupportedError(f"The encoding {encoding!r} is not supported. {_ENCODINGS}")
    return _CODECS[name]


def _characters(data: bytes, codec: str) -> Iterator[tuple[int, int | None]]:
    """Where each character starts, and its code point; None for bytes that are none."""
    position = 0
    while position < len(data):
        try:
            text, next_start = data[position:].decode(codec), None
        except UnicodeDecodeError as error:
            text = data[position : position + error.start].decode(codec)
            next_start = position + error.end
        for character in text:
            yield position, ord(character)
            position += len(character.encode(codec))
        if next_start is not None:
            yield position, None
            position = next_start


def _decoded(
    data: bytes, encoding: str, errors: str, replacement: int, replaces_controls: bool
) -> list[tuple[int, int]]:
    found = []
    for start, point in _characters(data, _codec(encoding)):
        if point is None and errors == "strict":
            raise InvalidArgumentError(f"Byte {start} of {data[:40]!r} is not valid {encoding}.")
        if point is not None and not (replaces_controls and point <= _LAST_CONTROL):
            found.append((start, point))
        elif errors != "ignore":
            found.append((start, replacement))
    return found


@host_op("UnicodeDecodeWithOffsets", limits=_ENCODINGS)
def decode_with_offsets(
    x: Static, *,
    input_encoding: str, errors: str, replacement_char: int, replace_control_characters: bool,
) -> list[np.ndarray]:  # fmt: skip
    options = (input_encoding, errors, replacement_char, replace_control_characters)
    rows = [_decoded(data, *options) for data in x.flat]
    starts, points = (
        flattened(([pair[i] for pair in row] for row in rows), np.int64) for i in (0, 1)
    )
    return [splits_of(map(len, rows)), points, starts]


@host_op("UnicodeDecode", limits=_ENCODINGS)
def decode(
    x: Static, *,
    input_encoding: str, errors: str, replacement_char: int, replace_control_characters: bool,
) -> list[np.ndarray]:  # fmt: skip
    return decode_with_offsets(
        x, input_encoding=input_encoding, errors=errors, replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )[:2]  # fmt: skip


@host_op("UnicodeTranscode", elementwise=True, fixed_shapes=True, limits=_ENCODINGS)
def transcode(
    x: Static, *, input_encoding: str, output_encoding: str,
    errors: str, replacement_char: int, replace_control_characters: bool,
) -> np.ndarray:  # fmt: skip
    def transcoded(data: bytes) -> bytes:
        found = _decoded(data, input_encoding, errors, replacement_char, replace_control_characters)
        return "".join(chr(point) for _, point in found).encode(_codec(output_encoding))

    return each(transcoded, x)


@host_op("UnicodeEncode")
def encode(
    points: Static, splits: Static, *, errors: str, output_encoding: str, replacement_char: int
) -> np.ndarray:
    ends, listed = splits.tolist(), points.tolist()
    is_sound = ends == sorted(ends) and ends[:1] == [0] and ends[-1] == len(listed)
    expect(is_sound, "input_splits do not divide the values into rows.")

    def character(point: int) -> str:
        if 0 <= point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF:
            return chr(point)
        expect(errors != "strict", f"{point} is not the code point of a character.")
        return chr(replacement_char) if errors == "replace" else ""

    rows = ("".join(map(character, listed[a:b])) for a, b in itertools.pairwise(ends))
    return vector(row.encode(_codec(output_encoding)) for row in rows)
