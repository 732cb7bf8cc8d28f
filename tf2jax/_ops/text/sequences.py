"""Rows of tokens: trimming them to a budget, and joining them to n-grams."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import flattened, positions, scalar, splits_of
from tf2jax._ops.text.common import row_lengths, rows_of


def _shares(lengths: np.ndarray, budget: int) -> np.ndarray:
    """How many of its tokens each segment keeps, if they take one in turn. Examples are columns."""
    ordered = np.sort(lengths, 0)
    shorter, others = np.cumsum(ordered, 0) - ordered, np.arange(len(lengths), 0, -1)[:, None]
    full_rounds = ((budget - shorter) // others).max(0)
    kept, has_more = np.minimum(lengths, full_rounds), lengths > full_rounds
    return kept + (has_more & (np.cumsum(has_more, 0) <= budget - kept.sum(0)))


def _trimmed(
    budget: np.ndarray, values: Sequence[np.ndarray], splits: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Which values of each segment are kept, and how many that is in each row."""
    lengths = list(map(row_lengths, splits, values))
    expect(len(set(map(len, lengths))) == 1, "All segments must have the same number of rows.")
    shares = _shares(np.array(lengths, np.int64), max(scalar(budget, "max_sequence_length"), 0))
    places = zip(map(positions, lengths), shares, strict=True)
    return [place[:, 1] < share[place[:, 0]] for place, share in places], shares


@host_op("TFText>RoundRobinGenerateMasks")
def round_robin_masks(
    budget: Static, values: list[Static], splits: list[Static]
) -> list[np.ndarray]:
    return _trimmed(budget, values, splits)[0]


@host_op("TFText>RoundRobinTrim")
def round_robin_trim(
    budget: Static, values: list[Static], splits: list[Static]
) -> list[np.ndarray]:
    masks, shares = _trimmed(budget, values, splits)
    return [*(x[mask] for x, mask in zip(values, masks, strict=True)), *map(splits_of, shares)]


@host_op("TFText>NgramsStringJoin")
def ngrams(
    x: Static, splits: list[Static], *, width: int, axis: int, string_separator: bytes
) -> list[np.ndarray]:
    expect(axis == -1 and width > 0 and x.ndim > 0, "N-grams need a width, and the last axis.")
    rows = rows_of(x, splits[-1]) if splits else [x[at].tolist() for at in np.ndindex(x.shape[:-1])]
    joined = [
        [string_separator.join(row[start : start + width]) for start in range(len(row) - width + 1)]
        for row in rows
    ]
    if splits:
        return [flattened(joined), *splits[:-1], splits_of(map(len, joined))]
    return [flattened(joined).reshape(*x.shape[:-1], max(x.shape[-1] - width + 1, 0))]
