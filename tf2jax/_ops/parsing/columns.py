"""The features of a batch of `tf.Example`s as arrays, without a Python object for each record.

Messages that are joined parse as one, whose repeated fields have the items of them all. So the
records are joined, with a mark between them, and protobuf reads the whole batch in one call. The
same is then done with the values of each feature.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tf2jax._formats import protos
from tf2jax._formats.dtypes import STRING
from tf2jax._formats.message_specs import message_classes
from tf2jax._formats.protos import Message
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import flattened, vector
from tf2jax.errors import InvalidArgumentError, ModelFormatError

_MERGED = message_classes(
    "tf2jax.merged",
    {
        "Example": "1 Features features",
        "Features": "1 Entries entries",
        "Entries": "1 *bytes keys, 2 *bytes values",
        "Feature": "1 Strings bytes_list, 2 Floats float_list, 3 Integers int64_list",
        "Strings": "1 *bytes value",
        # As bits, since a Python float does not keep those of a NaN.
        "Floats": "1 *fixed32 value",
        "Integers": "1 *int64 value",
    },
)
# So many fit in the CPU's cache.
_RECORDS_AT_ONCE = 1024
_KINDS = {"O": "bytes_list", "f": "float_list", "i": "int64_list"}
# Any values will do. A batch that happens to hold one is read record by record.
_MARKS: dict[str, Any] = {"O": b"\xfe\x9d\xc1\xff", "f": 0x7FE1D2C3, "i": -0x5A4B3C2D1E0F6978}
_BETWEEN_VALUES = {
    kind: _MERGED["Feature"](**{field: {"value": [_MARKS[kind]]}}).SerializeToString()
    for kind, field in _KINDS.items()
}
_BETWEEN_RECORDS = _MERGED["Example"](
    features={"entries": {"keys": [_MARKS["O"]], "values": [b""]}}
).SerializeToString()


class Column(NamedTuple):
    values: np.ndarray
    # For each record: how many of the values are its own, and whether it has the feature.
    lengths: np.ndarray
    is_present: np.ndarray


def parsed(kind: Any, serialized: np.ndarray) -> list[Message]:
    expect(serialized.ndim <= 1, f"The records must be a vector, not of shape {serialized.shape}.")
    try:
        return [protos.parse(kind, data, f"Record {i}") for i, data in enumerate(serialized.flat)]
    except ModelFormatError as error:
        raise InvalidArgumentError(str(error)) from None


def values_of(feature: Message, key: str, dtype: np.dtype) -> Sequence[Any] | None:
    kind, wanted = feature.WhichOneof("kind"), _KINDS[dtype.kind]
    expect(kind in (None, wanted), f"The feature {key!r} is a {kind}, and should be a {wanted}.")
    return None if kind is None else list(getattr(feature, kind).value)


def column_of(records: Sequence[Message], key: str, dtype: np.dtype) -> Column:
    """From Features messages, one by one."""
    found = [values_of(r.feature[key], key, dtype) if key in r.feature else None for r in records]
    rows = [row or () for row in found]
    is_present = vector((row is not None for row in found), bool)
    return Column(flattened(rows, dtype), vector(map(len, rows), np.int64), is_present)


def _merged(kind: str, between: bytes, messages: list[bytes]) -> Message | None:
    """With a mark after each message. One that is cut short swallows its mark."""
    try:
        return _MERGED[kind].FromString(between.join([*messages, b""]))
    except DecodeError:
        return None


def _serialized_features(records: list[bytes], keys: Sequence[str]) -> list[list[bytes]] | None:
    """For each key, the Feature message of each record, which is empty if there is none."""
    if (example := _merged("Example", _BETWEEN_RECORDS, records)) is None:
        return None
    names, values = example.features.entries.keys[:], example.features.entries.values[:]
    if len(names) != len(values):
        return None
    first = names[: len(names) // max(len(records), 1)]
    if first.count(_MARKS["O"]) == 1 and first * len(records) == names:
        # As usual, each record has the same keys in the same order.
        places = {name: place for place, name in enumerate(first)}
        found = (places.get(key.encode()) for key in keys)
        return [[b""] * len(records) if i is None else values[i :: len(first)] for i in found]
    numbers = {key.encode(): row for row, key in enumerate(keys)} | {_MARKS["O"]: -1}
    rows = np.fromiter(map(numbers.get, names, itertools.repeat(-2)), np.intp, len(names))
    if np.count_nonzero(is_mark := rows == -1) != len(records):
        return None
    # Of two entries with one key, the last stays. Marks and other keys go to two spare rows.
    table = np.full((len(keys) + 2, len(records) + 1), b"", object)
    table[rows, is_mark.cumsum()] = np.fromiter(values, object, len(values))
    return [table[numbers[key.encode()], :-1].tolist() for key in keys]


def _column(features: list[bytes], dtype: np.dtype) -> Column | None:
    merged = _merged("Feature", _BETWEEN_VALUES[dtype.kind], features)
    if merged is None or len(fields := merged.ListFields()) != 1:
        return None
    items = fields[0][1].value
    if dtype == STRING:
        values = np.fromiter(items[:], object, len(items))
    else:
        values = np.array(items, np.uint32 if dtype.kind == "f" else np.int64)
    is_mark = values == np.array(_MARKS[dtype.kind], values.dtype)
    (ends,) = is_mark.nonzero()
    if len(ends) != len(features):
        return None
    lengths = ends.copy()
    lengths[1:] -= ends[:-1] + 1
    is_present = lengths > 0
    if not is_present.all():
        is_present = np.fromiter(map(bool, features), bool, len(features))
    values = values[~is_mark]
    return Column(values.view(dtype) if dtype.kind == "f" else values, lengths, is_present)


def _in_bulk(records: list[bytes], keys: Sequence[str], dtypes: Sequence[np.dtype]) -> Any:
    features = _serialized_features(records, keys)
    found = list(map(_column, features or (), dtypes))
    return None if features is None or None in found else found


def columns(
    serialized: np.ndarray, keys: Sequence[str], dtypes: Sequence[np.dtype]
) -> list[Column]:
    """Of serialized Examples."""
    records = serialized.ravel().tolist()
    starts = range(0, max(len(records), 1), _RECORDS_AT_ONCE)
    parts = [_in_bulk(records[i : i + _RECORDS_AT_ONCE], keys, dtypes) for i in starts]
    if serialized.ndim > 1 or None in parts:
        # This way names the record or the feature that is at fault.
        messages = [example.features for example in parsed(protos.Example, serialized)]
        return [column_of(messages, key, dtype) for key, dtype in zip(keys, dtypes, strict=True)]
    if len(parts) == 1:
        return list(parts[0])
    by_key = zip(*parts, strict=True)
    return [Column(*map(np.concatenate, zip(*pieces, strict=True))) for pieces in by_key]
