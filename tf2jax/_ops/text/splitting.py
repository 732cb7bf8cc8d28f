"""Splitting text at whitespace, at a pattern, between scripts, by labels or into bytes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import positions, scalar, splits_of, vector
from tf2jax._ops.strings.patterns import _compiled
from tf2jax._ops.text.characters import ENCODED_SPACES, SPACES, scripts_of
from tf2jax._ops.text.common import (
    Tokens,
    columns,
    remembering,
    row_lengths,
    rows_of,
    tokenized,
    tokenized_by_word,
)
from tf2jax.errors import InvalidArgumentError

# A character as long as its first byte says, whatever the others are.
_LENIENT_CHARACTER = re.compile(rb"[\xc0-\xdf].?|[\xe0-\xef].{0,2}|[\xf0-\xff].{0,3}|.", re.DOTALL)
# Patterns that choose among sets of characters and BERT's unused tokens; the second also among runs
# of whitespace. No other match of theirs depends on what lies beyond a space.
_CHOICE = rb"(?:\[(?!\^\])(?:\\.|[^\]\\])+\]|\\\[unused\\d\+\\\])"
_CHARACTERS = re.compile(rb"\((?:%s\|)*%s?\)" % (_CHOICE, _CHOICE))
_LIKE_BERTS = re.compile(rb"\((?:%s\|)*\\s\+(?:\|%s)*\)" % (_CHOICE, _CHOICE))


@functools.lru_cache(8)
def _splitter(pattern: bytes, keeping: bytes) -> Callable[[Iterable[bytes]], list[np.ndarray]]:
    search, is_whole = _compiled(pattern).search, _compiled(keeping).fullmatch
    is_kept = functools.lru_cache(1024)(lambda delimiter: bool(keeping and is_whole(delimiter)))
    has_group = _compiled(pattern).groups > 0

    def split(text: bytes) -> Tokens:
        tokens, view, done = [], memoryview(text), 0
        # Each search sees only what is left, so `^` matches after each delimiter.
        while has_group and (match := search(view[done:])):
            start, end = match.span(1)
            if start < 0 or not match.end():
                raise InvalidArgumentError(f"The pattern {pattern!r} matches an empty delimiter.")
            start, end = start + done, end + done
            if start > done:
                tokens.append((text[done:start], done, start))
            if is_kept(text[start:end]):
                tokens.append((text[start:end], start, end))
            done += match.end()
        return [*tokens, (text[done:], done, len(text))] if done < len(text) else tokens

    is_by_word = _LIKE_BERTS.fullmatch(pattern) and _CHARACTERS.fullmatch(keeping)
    if is_by_word and not any(is_kept(bytes([space])) for space in b" \t\n\f\r"):
        return functools.partial(tokenized_by_word, remembering(split))
    return functools.partial(tokenized, split)


@host_op("RegexSplitWithOffsets")
def regex_split(x: Static, delimiters: Static, kept: Static) -> list[np.ndarray]:
    split = _splitter(scalar(delimiters, "The pattern"), scalar(kept, "The pattern to keep"))
    # TensorFlow reads C strings.
    splits, *fields = split(text.partition(b"\0")[0] for text in x.flat)
    return [*fields, splits]


@functools.lru_cache(8)
def _whitespace(bitmap: bytes) -> re.Pattern[bytes]:
    points = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little"))
    expect(set(points) <= {*SPACES, *range(0x80)}, "The table of whitespace is damaged.")
    return re.compile(b"|".join(re.escape(chr(point).encode()) for point in points) or b"(?!)")


@host_op("TFText>WhitespaceTokenizeWithOffsetsV2")
def whitespace_split(x: Static, config: Static) -> list[np.ndarray]:
    spaces = _whitespace(scalar(config, "The table of whitespace"))

    def split(text: bytes) -> Tokens:
        tokens, start = [], 0
        for space in spaces.finditer(text):
            if space.start() > start:
                # Of a space that has several bytes, TensorFlow removes only the last.
                tokens.append((text[start : space.end() - 1], start, space.end() - 1))
            start = space.end()
        return [*tokens, (text[start:], start, len(text))] if start < len(text) else tokens

    splits, tokens, starts, ends = tokenized(split, x.flat)
    return [tokens, splits, starts, ends]


def _runs(points: np.ndarray, splits: np.ndarray, kinds: Any, is_kept: Any) -> list[np.ndarray]:
    """A token for each run of code points of one kind, which holds those that are kept."""
    rows, places = positions(row_lengths(splits, points)).T
    runs = np.cumsum((places == 0) | (kinds != np.roll(kinds, 1)))[is_kept]
    firsts = np.flatnonzero(np.diff(runs, prepend=0))
    inner, rows, places = np.append(firsts, len(runs)), rows[is_kept], places[is_kept]
    outer = np.searchsorted(rows[firsts], np.arange(len(splits)))
    return [points[is_kept], inner, places[firsts], places[inner[1:] - 1] + 1, outer]


@host_op("WhitespaceTokenizeWithOffsets")
def whitespace_runs(points: Static, splits: Static) -> list[np.ndarray]:
    is_space = np.isin(points, SPACES)
    return _runs(points, splits, is_space, ~is_space)


@host_op("UnicodeScriptTokenizeWithOffsets")
def script_runs(points: Static, splits: Static, *, keep_whitespace: bool) -> list[np.ndarray]:
    is_space = np.isin(points, SPACES)
    kinds = 2 * scripts_of(points) + (is_space & keep_whitespace)
    return _runs(points, splits, kinds, ~is_space | keep_whitespace)


def _by_labels(text: bytes, labels: Sequence[Any], splits_at_spaces: bool) -> Tokens:
    """A character with the label 0 starts a token, and any other joins the one before."""
    characters = list(_LENIENT_CHARACTER.finditer(text))
    expect(len(characters) <= len(labels), f"{len(labels)} labels are too few for {text[:40]!r}.")
    groups: list[list[re.Match[bytes]]] = []
    for character, label in zip(characters, labels, strict=False):
        if character[0] in ENCODED_SPACES:
            continue
        if not (groups and label) or (
            splits_at_spaces and groups[-1][-1].end() < character.start()
        ):
            groups.append([])
        groups[-1].append(character)
    return [(b"".join(c[0] for c in group), group[0].start(), group[-1].end()) for group in groups]


def _labelled(x: np.ndarray, labels: Sequence[Any], splits_at_spaces: bool) -> list[np.ndarray]:
    expect(x.shape == (len(labels),), f"{len(labels)} rows of labels do not fit {x.shape} texts.")
    rows = [_by_labels(*pair, splits_at_spaces) for pair in zip(x, labels, strict=True)]
    splits, tokens, starts, ends = columns(rows)
    return [tokens, splits, starts, ends]


@host_op("SplitMergeTokenizeWithOffsets")
def split_merge(
    x: Static, labels: Static, splits: Static, *, force_split_at_break_character: bool
) -> list[np.ndarray]:
    return _labelled(x, rows_of(labels, splits), force_split_at_break_character)


@host_op("TokenizerFromLogits")
def split_by_logits(x: Static, logits: Static, force_split: Static) -> list[np.ndarray]:
    expect(logits.shape[2:] == (2,), f"Logits of shape {logits.shape} are not two to a character.")
    labels = ~(logits[..., 0] > logits[..., 1])
    return _labelled(x, labels.tolist(), scalar(force_split, "force_split_at_break_character"))


@host_op("TFText>ByteSplitWithOffsets")
def byte_split(x: Static) -> list[np.ndarray]:
    lengths = list(map(len, x.flat))
    starts = positions(lengths)[:, 1]
    return [np.frombuffer(b"".join(x.flat), np.uint8), splits_of(lengths), starts, starts + 1]


@host_op("TFText>ByteSplitByOffsets")
def split_by_offsets(x: Static, starts: Static, ends: Static, splits: Static) -> list[np.ndarray]:
    lengths = row_lengths(splits, starts)
    expect(x.shape == lengths.shape and starts.shape == ends.shape, "The offsets do not fit.")
    spans = list(zip(x.repeat(lengths), starts.tolist(), ends.tolist(), strict=True))
    expect(all(0 <= a <= b <= len(text) for text, a, b in spans), "An offset is outside its text.")
    return [vector(text[a:b] for text, a, b in spans), splits]
