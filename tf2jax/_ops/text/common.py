"""What the tokenizers share."""

from __future__ import annotations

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
    distinct: dict[bytes, int] = {}
    rows = np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int64)
    splits, *fields = columns(list(map(tokenize, distinct)), dtypes)
    splits, places = repeated(splits, rows)
    return [splits, *(field[places] for field in fields)]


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
