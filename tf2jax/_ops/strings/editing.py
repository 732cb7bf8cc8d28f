"""Splitting, joining and cutting strings."""

from __future__ import annotations

import itertools
import math
import re

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import as_sparse, each, flattened, scalar, splits_of, vector
from tf2jax.errors import InvalidArgumentError

# One byte and the continuation bytes after it, whether or not they are valid UTF-8.
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def _texts(x: np.ndarray) -> list[bytes]:
    expect(x.ndim == 1, f"The input must be a vector, not of shape {x.shape}.")
    return list(x.tolist())


@host_op("StringSplit")
def split_at_any(x: Static, delimiters: Static, *, skip_empty: bool) -> list[np.ndarray]:
    chosen = scalar(delimiters, "delimiter")
    pattern = re.compile(b"[%s]" % re.escape(chosen)) if chosen else None

    def split(text: bytes) -> list[bytes]:
        if pattern is None or not text:
            return [text[i : i + 1] for i in range(len(text))]
        return [token for token in pattern.split(text) if token or not skip_empty]

    return as_sparse(list(map(split, _texts(x))))


@host_op("StringSplitV2")
def split_at(x: Static, separator: Static, *, maxsplit: int) -> list[np.ndarray]:
    chosen = scalar(separator, "sep")

    def split(text: bytes) -> list[bytes]:
        if maxsplit == 0:
            return [text]
        tokens = text.split(chosen or None, maxsplit)
        # After its last split, TensorFlow keeps the rest even if that is empty.
        return [*tokens, b""] if not chosen and len(tokens) == maxsplit else tokens

    return as_sparse(list(map(split, _texts(x))))


@host_op("StringJoin", fixed_shapes=True)
def join(parts: list[Static], *, separator: bytes) -> np.ndarray:
    shapes = {part.shape for part in parts} - {()}
    expect(len(shapes) <= 1, f"The shapes {sorted(shapes)} differ.")
    return each(lambda *texts: separator.join(texts), *parts) if parts else np.array(b"", object)


@host_op("ReduceJoin")
def reduce_join(x: Static, axes: Static, *, keep_dims: bool, separator: bytes) -> np.ndarray:
    listed = axes.ravel().tolist()
    expect(all(-x.ndim <= axis < x.ndim for axis in listed), f"{listed} are not axes of {x.shape}.")
    reduced = [axis % x.ndim for axis in listed]
    expect(len(set(reduced)) == len(reduced), f"{listed} has an axis twice.")
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    # The first axis that is listed is joined first.
    rows = x.transpose([*kept, *reversed(reduced)]).reshape(
        [math.prod(x.shape[axis] for axis in group) for group in (kept, reduced)]
    )
    shape = [1 if a in reduced else n for a, n in enumerate(x.shape) if keep_dims or a in kept]
    return vector(map(separator.join, rows.tolist())).reshape(shape)


@host_op("UnsortedSegmentJoin")
def segment_join(x: Static, ids: Static, count: Static, *, separator: bytes) -> np.ndarray:
    segments, rest = scalar(count, "num_segments"), x.shape[ids.ndim :]
    expect(x.shape[: ids.ndim] == ids.shape, f"The ids {ids.shape} do not fit {x.shape}.")
    expect(bool(((ids >= 0) & (ids < segments)).all()), "A segment id is out of range.")
    groups: list[list[bytes]] = [[] for _ in range(segments * math.prod(rest))]
    for segment, row in zip(ids.flat, x.reshape(ids.size, math.prod(rest)), strict=True):
        for column, text in enumerate(row):
            groups[segment * len(row) + column].append(text)
    return vector(map(separator.join, groups)).reshape(segments, *rest)


# The small letter of each capital that Unicode gained between Python 3.11 and TensorFlow 2.22.
_NEWER_CASES = {0x1C89: 0x1C8A, 0xA7CB: 0x264, 0xA7CC: 0xA7CD, 0xA7DA: 0xA7DB, 0xA7DC: 0x19B}
_NEWER_CASES |= {capital: capital + 0x20 for capital in range(0x10D50, 0x10D66)}


def _with_case(x: np.ndarray, method: str, encoding: str) -> np.ndarray:
    expect(encoding in ("", "utf-8"), f"The encoding must be '' or 'utf-8', not {encoding!r}.")
    if not encoding:
        return each(getattr(bytes, method), x)
    # TensorFlow reads the text as a C string here, so it ends at a NUL.
    newer = _NEWER_CASES if method == "lower" else {b: a for a, b in _NEWER_CASES.items()}

    def change(text: str) -> str:
        return getattr(text, method)().translate(newer)

    return each(lambda text: change(text.partition(b"\0")[0].decode(errors="replace")).encode(), x)


_CASES = "UTF-8 text follows Unicode 16, as in TensorFlow 2.22, or Python's version if it is newer."


@host_op("StringLower", fixed_shapes=True, limits=_CASES)
def lower(x: Static, *, encoding: str) -> np.ndarray:
    return _with_case(x, "lower", encoding)


@host_op("StringUpper", fixed_shapes=True, limits=_CASES)
def upper(x: Static, *, encoding: str) -> np.ndarray:
    return _with_case(x, "upper", encoding)


@host_op("StringStrip", fixed_shapes=True)
def strip(x: Static) -> np.ndarray:
    return each(bytes.strip, x)


@host_op("StringLength", fixed_shapes=True)
def length(x: Static, *, unit: str) -> np.ndarray:
    def characters(text: bytes) -> int:
        return sum(byte & 0xC0 != 0x80 for byte in text)

    return each(len if unit == "BYTE" else characters, x, dtype=np.int32)


@host_op("Substr", elementwise=True, fixed_shapes=True)
def substring(x: Static, starts: Static, counts: Static, *, unit: str) -> np.ndarray:
    expect(starts.shape == counts.shape, "pos and len must have one shape.")
    is_bytes = unit == "BYTE"

    def cut(text: bytes, start: int, count: int) -> bytes:
        units = text if is_bytes else _CHARACTER.findall(text)
        if abs(start) > len(units):
            raise InvalidArgumentError(f"The position {start} is outside of {text!r}.")
        start += len(units) if start < 0 else 0
        if isinstance(units, bytes):
            return units[start:] if count < 0 else units[start : start + count]
        return b"".join(units[start : start + max(count, 0)])

    return each(cut, x, starts, counts)


@host_op("StringNGrams")
def ngrams(
    data: Static, splits: Static, *,
    separator: bytes, ngram_widths: tuple[int, ...], left_pad: bytes, right_pad: bytes,
    pad_width: int, preserve_short_sequences: bool,
) -> list[np.ndarray]:  # fmt: skip
    tokens, ends = _texts(data), splits.tolist()
    expect(all(width > 0 for width in ngram_widths), "ngram_widths must be positive.")
    is_sound = ends == sorted(ends) and ends[:1] == [0] and ends[-1] == len(tokens)
    expect(is_sound or not tokens, "data_splits do not divide the data into rows.")
    if not tokens:
        return [vector(()), np.zeros(splits.shape, np.int64)]

    def windows(row: list[bytes], width: int) -> list[bytes]:
        pad = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        padded = [*[left_pad] * pad, *row, *[right_pad] * pad]
        return [separator.join(padded[i : i + width]) for i in range(len(padded) - width + 1)]

    def of_row(row: list[bytes]) -> list[bytes]:
        found = [ngram for width in ngram_widths for ngram in windows(row, width)]
        if found or not (preserve_short_sequences and row):
            return found
        expect(pad_width >= 0, "pad_width must not be negative to preserve short sequences.")
        return windows(row, len(row) + 2 * pad_width)

    rows = [of_row(tokens[start:end]) for start, end in itertools.pairwise(ends)]
    return [flattened(rows), splits_of(map(len, rows))]
