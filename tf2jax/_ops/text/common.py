"""What the tokenizers share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.sparse import rows as ragged
from tf2jax._ops.strings.common import splits_of, vector

# Each token is a tuple, such as its text, its start and its end.
Tokens = Sequence[tuple[Any, ...]]
WITH_OFFSETS = (object, np.int64, np.int64)
_MOST_WORDS, _LONGEST_WORD = 1 << 15, 24


def columns(rows: Sequence[Tokens], dtypes: Sequence[Any] = WITH_OFFSETS) -> list[np.ndarray]:
    """The row splits, and then a vector for each field of the tokens."""
    fields = list(zip(*itertools.chain.from_iterable(rows), strict=True)) or [()] * len(dtypes)
    return [splits_of(map(len, rows)), *map(vector, fields, dtypes)]


def repeated(splits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The splits of these rows of a ragged tensor, and where their values are in it."""
    lengths = np.diff(splits)[rows]
    ends = np.cumsum(lengths)
    return np.append(0, ends), np.repeat(splits[rows + 1] - ends, lengths) + np.arange(
        lengths.sum()
    )


def tokenized(
    tokenize: Callable[[bytes], Tokens],
    texts: Iterable[bytes],
    dtypes: Sequence[Any] = WITH_OFFSETS,
) -> list[np.ndarray]:
    """The `columns` of each text's tokens. Words recur, so each is tokenised only once."""
    texts = list(texts)
    distinct = dict(zip(dict.fromkeys(texts), itertools.count()))
    rows = vector(map(distinct.__getitem__, texts), np.int64)
    splits, *fields = columns(list(map(tokenize, distinct)), dtypes)
    splits, places = repeated(splits, rows)
    return [splits, *(field[places] for field in fields)]


def remembering(tokenize: Callable[[bytes], Tokens]) -> Callable[[bytes], Tokens]:
    """It keeps the tokens of recent words, which come again in the next batch."""
    cached = functools.lru_cache(_MOST_WORDS)(tokenize)
    return lambda word: cached(word) if len(word) <= _LONGEST_WORD else tokenize(word)


def tokenized_by_word(
    tokenize: Callable[[bytes], Tokens],
    texts: Iterable[bytes],
    dtypes: Sequence[Any] = WITH_OFFSETS,
) -> list[np.ndarray]:
    """As `tokenized`, if a space ends any token and is in none. Offsets are the last two fields."""
    parts = [text.split(b" ") for text in texts]
    counts, words = list(map(len, parts)), list(itertools.chain.from_iterable(parts))
    splits, *fields, starts, ends = tokenized(tokenize, words, dtypes)
    rows, places = splits_of(counts), np.append(0, (vector(map(len, words), np.int64) + 1).cumsum())
    shifts = np.repeat(places[:-1] - np.repeat(places[rows[:-1]], counts), np.diff(splits))
    return [splits[rows], *fields, starts + shifts, ends + shifts]


def row_lengths(splits: np.ndarray, values: np.ndarray) -> np.ndarray:
    expect(values.ndim == 1, f"The values must be a vector, not of shape {values.shape}.")
    return ragged.row_lengths(splits, len(values))


def rows_of(values: np.ndarray, splits: np.ndarray) -> list[list[Any]]:
    row_lengths(splits, values)
    listed = values.tolist()
    return [listed[start:end] for start, end in itertools.pairwise(splits.tolist())]


def check_ids(ids: np.ndarray, size: int) -> None:
    wrong = ids[(ids < 0) | (ids >= size)]
    expect(not wrong.size, f"The ids {wrong[:5]} are not in a vocabulary of {size} tokens.")
