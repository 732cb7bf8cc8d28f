"""Records that people can read: lines of CSV, and `tf.Example`s as JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from google.protobuf import json_format

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats import protos
from tf2jax._formats.dtypes import STRING
from tf2jax._formats.message_specs import message_classes
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, vector
from tf2jax._ops.strings.numbers import parse_number
from tf2jax.errors import InvalidArgumentError

_BASE64 = re.compile(r"[-\w+/]*={0,2}", re.ASCII)
# An Example as TensorFlow writes it from JSON: its features in order, and their numbers unpacked.
_ListedExample = message_classes(
    "tf2jax.json",
    {
        "Example": "1 Features features",
        "Features": "1 *Entry feature",
        "Entry": "1 bytes key, 2 Feature value",
        "Feature": "1 Texts texts, 2 Floats floats, 3 Integers integers",
        "Texts": "1 *bytes value",
        "Floats": "1 *float value",
        "Integers": "1 *int64 value",
    },
)["Example"]


def _field_pattern(delimiter: bytes, has_quotes: bool) -> re.Pattern[bytes]:
    """Its first group is a field in quotes, and its second one without."""
    comma, quote = re.escape(delimiter), b'"' * has_quotes
    quoted = rb'"((?:[^"]|"")*+)"' if has_quotes else rb"((?!))"
    return re.compile(rb"(?:%s|([^%s%s\r\n]*))(?:%s|\Z)" % (quoted, comma, quote, comma))


def _fields(line: bytes, pattern: re.Pattern[bytes], delimiter: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(line):
        if line[position] in b"\r\n":  # TensorFlow allows these only where a field would start.
            position += 1
            continue
        if (match := pattern.match(line, position)) is None:
            raise InvalidArgumentError(
                f"In the record {line[:60]!r}, the field at byte {position} has a line break"
                " outside of quotes, or a quote that neither encloses it nor is doubled."
            )
        yield match[2] if match[1] is None else match[1].replace(b'""', b'"')
        position = match.end()
    if line.endswith(delimiter):
        yield b""


@host_op("DecodeCSV")
def decode_csv(
    records: Static, defaults: list[Static], *,
    field_delim: bytes, use_quote_delim: bool, na_value: bytes, select_cols: tuple[int, ...],
) -> list[np.ndarray]:  # fmt: skip
    expect(len(field_delim) == 1, "field_delim must be one byte.")
    expect(all(x.size < 2 and x.ndim < 2 for x in defaults), "A field has several defaults.")
    chosen = select_cols or range(len(defaults))
    is_sound = len(chosen) == len(defaults) and list(chosen) == sorted(set(chosen))
    expect(is_sound and min(chosen) >= 0, "select_cols must increase, with one for each default.")
    pattern, last = _field_pattern(field_delim, use_quote_delim), chosen[-1] + 1
    rows = [
        list(islice(_fields(line, pattern, field_delim), last if select_cols else None))
        for line in records.flat
    ]
    for number, row in enumerate(rows):
        expect(len(row) == last, f"Record {number} has {len(row)} fields, and needs {last}.")

    def column(place: int, default: np.ndarray) -> Iterator[object]:
        for number, row in enumerate(rows):
            if (field := row[place]) in (b"", na_value):
                expect(default.size, f"Record {number} lacks field {place}, which has no default.")
                yield default.item()
            else:
                yield field if default.dtype == STRING else parse_number(field, default.dtype)

    pairs = zip(chosen, defaults, strict=True)
    return [vector(column(i, x), x.dtype).reshape(records.shape) for i, x in pairs]


def _from_json(text: bytes) -> bytes:
    try:
        given = json.loads(text)
        if not isinstance(given, dict):
            raise ValueError("it is no object")
        example = json_format.Parse(text, protos.Example())
    except (json_format.ParseError, RecursionError, ValueError) as error:
        raise InvalidArgumentError(f"{text[:60]!r} is not an Example in JSON: {error}") from None
    listed = _ListedExample(features={} if example.HasField("features") else None)
    for key, kinds in ((given.get("features") or {}).get("feature") or {}).items():
        # Python's parser would skip what is not base64.
        texts = (kinds.get("bytesList") or kinds.get("bytes_list") or {}).get("value") or ()
        expect(all(map(_BASE64.fullmatch, texts)), f"The bytes of {key!r} are not in base64.")
        entry = listed.features.feature.add(key=key.encode(), value={})
        entry.value.MergeFromString(example.features.feature[key].SerializeToString())
    return bytes(listed.SerializeToString())


@host_op("DecodeJSONExample", limits="The JSON is strict: it has no single quotes, for example.")
def decode_json_example(texts: Static) -> np.ndarray:
    return each(_from_json, texts)
