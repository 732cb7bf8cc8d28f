"""WordPiece as an automaton (Song et al., "Fast WordPiece Tokenization"), and BERT's normaliser."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, flattened, library, splits_of, vector
from tf2jax._ops.text.characters import CHARACTER, ENCODED_SPACES, assigned, character_class
from tf2jax._ops.text.common import (
    Tokens,
    check_ids,
    remembering,
    rows_of,
    tokenized,
    tokenized_by_word,
)
from tf2jax._ops.text.compiled_models import ROOT, Record, Trie, refusing_damage

_FIELDS = (object, np.int64, np.int64, np.int64)
_NO_LINK = 0xFFFFFFFF
# BERT counts the symbols of ASCII, and Chinese characters, as punctuation.
_LIKE_PUNCTUATION = re.compile(
    character_class([
        (0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E), (0x3400, 0x4DBF), (0x4E00, 0x9FFF),
        (0xF900, 0xFAFF), (0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F),
    ])
)  # fmt: skip


@functools.lru_cache(1 << 14)
def _stands_alone(character: bytes) -> bool:
    text = character.decode(errors="ignore")
    is_punctuation = assigned().match(text) and library("unicodedata2").category(text)[0] == "P"
    return bool(is_punctuation or _LIKE_PUNCTUATION.match(text))


def _id(token: int) -> int:
    """From the top, a token's bits say whether it is a suffix, its id, and its length less one."""
    return token >> 8 & 0x3FFFFF


class _Wordpiece:
    def __init__(self, data: bytes) -> None:
        self.record = record = Record(data)
        self.trie = Trie(record.array(0))
        self.links, self.pops = record.array(1, "<2u4").T.tolist()
        self.pool, self.of_indicator = record.array(2).tolist(), record.array(8).tolist()
        self.suffix_root, self.after_punctuation = record.number(3), record.number(9)
        self.max_bytes, self.indicator = record.number(4), record.string(5)
        self.unknown, self.unknown_id = record.string(6), record.number(7)
        self.splits_words = record.number(10, "Bool")
        self.has_spaces = self.splits_words and self.trie.has_edge(ord(" "))
        self.between_spaces = remembering(self.text)

    def _fail(self, node: int, found: list[int]) -> int | None:
        """Where to go on if a node has no edge. The tokens that this completes are added."""
        if (link := self.links[node]) == _NO_LINK:
            return None
        first, count = self.pops[node] >> 8, (self.pops[node] & 0xFF) + 1
        value = self.trie.values[node]
        found += [value] if value >= 0 else [self.pool[first + i] for i in range(count)]
        expect(len(found) <= self.max_bytes, "The tokenizer's model is damaged: it has a cycle.")
        return link

    def _read(self, node: int, edges: bytes, found: list[int]) -> tuple[int, bool]:
        """The node that is reached, and whether that took the edges."""
        while (after := self.trie.walk(node, edges)) is None:
            if (link := self._fail(node, found)) is None:
                return node, False
            node = link
        return after, True

    def _unknown(self, start: int, end: int) -> Tokens:
        return [(self.unknown, self.unknown_id, start, end)]

    def _finish(
        self, text: bytes, start: int, end: int, node: int | None, found: list[int]
    ) -> Tokens:
        """The tokens of a word that has led to this node."""
        if node == self.suffix_root and node != ROOT and not found:
            found = self.of_indicator
            if list(map(_id, found)) == [self.unknown_id]:
                return self._unknown(start, end)
        while node not in (ROOT, self.suffix_root, self.after_punctuation):
            if node is None:
                return self._unknown(start, end)
            node = self._fail(node, found)
        tokens, left = [], start
        for token in found:
            right = left + (token & 0xFF) + 1
            right += len(self.indicator) if left == start and token >> 30 else 0
            piece = self.unknown if _id(token) == self.unknown_id else text[left:right]
            tokens.append((self.indicator * (left > start) + piece, _id(token), left, right))
            left = right
        return tokens

    def word(self, word: bytes) -> Tokens:
        if len(word) > self.max_bytes:
            return self._unknown(0, len(word))
        node, found = ROOT, list[int]()
        for place in range(len(word)):
            node, is_read = self._read(node, word[place : place + 1], found)
            if not is_read:
                return self._unknown(0, len(word))
        return self._finish(word, 0, len(word), node, found)

    def text(self, text: bytes) -> Tokens:
        # The empty character marks the end.
        characters, tokens, index, end = [*CHARACTER.findall(text), b""], list[Any](), 0, 0

        def is_break() -> bool:
            character = characters[index]
            return not character or character in ENCODED_SPACES or _stands_alone(character)

        while characters[index]:
            node, found, start = ROOT, list[int](), end
            while characters[index] and end + len(characters[index]) - start <= self.max_bytes:
                node, is_read = self._read(node, characters[index], found)
                if not is_read:
                    break
                index, end = index + 1, end + len(characters[index])
            if is_break() or (end > start and _stands_alone(characters[index - 1])):
                tokens += self._finish(text, start, end, node, found)
            else:
                while not is_break():
                    index, end = index + 1, end + len(characters[index])
                tokens += self._unknown(start, end)
            if characters[index] in ENCODED_SPACES:
                index, end = index + 1, end + len(characters[index])
            expect(end > start, f"The tokenizer's model cannot get past {characters[index]!r}.")
        return tokens

    @functools.cached_property
    def vocabulary(self) -> list[tuple[bytes, bool]]:
        """Each piece, without its indicator, and whether it is a suffix."""
        expect(self.record.number(11, "Bool"), "The tokenizer lacks support_detokenization=True.")
        return list(zip(self.record.strings(12), self.record.array(13, bool), strict=True))


_wordpiece = functools.lru_cache(4)(_Wordpiece)


@host_op("FastWordpieceTokenizeWithOffsets")
@refusing_damage()
def tokenize(x: Static, model: Static) -> list[np.ndarray]:
    tokenizer = _wordpiece(model.tobytes())
    if tokenizer.splits_words and not tokenizer.has_spaces:
        found = tokenized_by_word(tokenizer.between_spaces, x.flat, _FIELDS)
    else:
        split = tokenizer.text if tokenizer.splits_words else tokenizer.word
        found = tokenized(split, x.flat, _FIELDS)
    splits, pieces, ids, starts, ends = found
    return [pieces, ids, splits, starts, ends]


@host_op("TFText>FastWordpieceDetokenize")
@refusing_damage()
def detokenize(ids: Static, splits: Static, model: Static) -> np.ndarray:
    tokenizer = _wordpiece(model.tobytes())
    check_ids(ids, len(tokenizer.vocabulary))

    def joined(row: list[int]) -> bytes:
        pieces = enumerate(tokenizer.vocabulary[index] for index in row)
        return b"".join(
            (tokenizer.indicator * (not place) if is_suffix else b" " * bool(place)) + piece
            for place, (piece, is_suffix) in pieces
        )

    return vector(map(joined, rows_of(ids, splits)))


class _Normalizer(dict[bytes, bytes | None]):
    """What the model puts in the place of each character, or None if that stays."""

    def __init__(self, data: bytes) -> None:
        record = Record(data)
        self.trie, self.of_zero, self.pool = (
            Trie(record.array(1)),
            record.number(2),
            record.string(3),
        )

    def __missing__(self, character: bytes) -> bytes | None:
        node = self.trie.walk(ROOT, character)
        value = self.of_zero if character == b"\0" else node and max(self.trie.values[node], 0)
        if not value or not value >> 30:
            return self.setdefault(character, None)
        start, length = value >> 6 & 0xFFFFFF, value & 0x3F
        return self.setdefault(character, self.pool[start : start + length])

    @functools.cached_property
    def _for_ascii(self) -> bytes | None:
        """A table for `translate`, if each of those characters gives one."""
        characters = (bytes([i]) for i in range(128))
        found = [old if (new := self[old]) is None else new for old in characters]
        return b"".join(found).ljust(256) if set(map(len, found)) == {1} else None

    def text(self, text: bytes) -> bytes:
        if text.isascii() and self._for_ascii:
            return text.translate(self._for_ascii)
        characters = CHARACTER.findall(text)
        pairs = zip(characters, map(self.__getitem__, characters), strict=True)
        return b"".join([old if new is None else new for old, new in pairs])

    def offsets(self, text: bytes) -> list[int]:
        """Where in `text` each byte of the result comes from, and then its end."""
        found: list[int] = []
        for match in CHARACTER.finditer(text):
            new = self[match[0]]
            found += range(*match.span()) if new is None else [match.start()] * len(new)
        return [*found, len(text)]


_normalizer = functools.lru_cache(4)(_Normalizer)


@host_op("FastBertNormalize")
@refusing_damage()
def normalize(x: Static, model: Static, *, get_offsets: bool) -> list[np.ndarray]:
    normalizer = _normalizer(model.tobytes())
    rows = list(map(normalizer.offsets, x.flat)) if get_offsets else []
    splits = splits_of(map(len, rows)) if get_offsets else np.zeros(0, np.int64)
    return [each(normalizer.text, x.ravel()), flattened(rows, np.int64), splits]
