"""From offsets in a normalised text back to those in its source."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, Value, host_op, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import flattened, library
from tf2jax._ops.text.characters import assigned
from tf2jax._ops.text.common import rows_of
from tf2jax._ops.text.normalization import as_form, decoded, normalize_utf8, normalized
from tf2jax._values import variants
from tf2jax.errors import UnsupportedError

_CLUSTERS = (
    "An offset inside a cluster, such as a letter with several marks, is refused if normalising"
    " changes that cluster."
)


@functools.cache
def _composing() -> tuple[set[str], set[str]]:
    """The characters that can compose with the one after them, and with the one before."""
    data = library("unicodedata2")
    pairs = [
        "".join(chr(int(point, 16)) for point in points)
        for character in map(chr, range(0x20000))
        if len(points := data.decomposition(character).split()) == 2 and "<" not in points[0]
        if assigned().match(character) and data.normalize("NFC", character) == character
    ]
    # Hangul has a formula in place of data: consonants and open syllables, then vowels and finals.
    firsts = map(chr, [*range(0x1100, 0x1113), *range(0xAC00, 0xD7A4, 28)])
    seconds = map(chr, [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)])
    return {*firsts, *(pair[0] for pair in pairs)}, {*seconds, *(pair[1] for pair in pairs)}


def _clusters(text: str, form: str) -> Iterator[str]:
    """Runs of characters that are normalised apart from each other."""
    data, start, apart = library("unicodedata2"), 0, form.replace("C", "D")
    firsts, seconds = _composing() if form != apart else (set(), set())
    for end, (last, character) in enumerate(itertools.pairwise(text), 1):
        if assigned().fullmatch(last + character):
            head, tail = data.normalize(apart, character)[0], data.normalize(apart, last)
            is_closed = tail == last and last not in firsts and not data.combining(last)
            if not (is_closed and last not in seconds) and (
                data.combining(head) or head in seconds
            ):
                continue
        yield text[start:end]
        start = end
    yield text[start:]


@dataclasses.dataclass(frozen=True, eq=False)
class OffsetMap(variants.Unstackable):
    source: bytes
    form: str

    def __repr__(self) -> str:
        return "a map of offsets"

    def in_source(self, offsets: list[int]) -> Iterator[int]:
        clusters = list(_clusters(decoded(self.source), self.form))
        old = [cluster.encode(errors="surrogateescape") for cluster in clusters]
        new = [normalized(cluster, self.form) for cluster in clusters]
        sources, starts = ([0, *itertools.accumulate(map(len, parts))] for parts in (old, new))
        for offset in offsets:
            index = bisect.bisect_right(starts, max(offset, 0)) - 1
            if offset <= starts[index] or index == len(clusters):
                yield sources[index]
            elif old[index] == new[index]:
                yield sources[index] + offset - starts[index]
            elif 1 in (len(clusters[index]), len(decoded(new[index]))):
                yield sources[index + 1]  # Inside of what ICU has replaced, all leads to its end.
            else:
                raise UnsupportedError(
                    f"The offset {offset} is in {clusters[index]!a}. {_CLUSTERS}"
                )


@host_op("NormalizeUTF8WithOffsetsMap")
def normalize_with_map(x: Static, *, normalization_form: str) -> list[Any]:
    maps = [OffsetMap(text, as_form(normalization_form)) for text in x.flat]
    return [
        normalize_utf8(x, normalization_form=normalization_form),
        variants.shaped(maps, x.shape),
    ]


@op("FindSourceOffsets", limits=_CLUSTERS)
def source_offsets(maps: Value, offsets: Static, splits: Static) -> np.ndarray:
    items, rows = variants.unshaped(maps)[0], list(filter(None, rows_of(offsets, splits)))
    expect(all(isinstance(item, OffsetMap) for item in items), "Maps of offsets are needed here.")
    expect(len(items) == len(rows), f"{len(items)} maps do not fit {len(rows)} rows with offsets.")
    return flattened(map(OffsetMap.in_source, items, rows), np.int64)
