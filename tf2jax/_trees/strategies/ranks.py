"""Keys as their ranks among a column's thresholds. A vector holds four times as many of these."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from tf2jax._eval import manual_axes
from tf2jax._trees.conditions import Tests, take, take_in_rows

_BITS, _LEAST = 8, np.iinfo(np.int8).min
_MOST_CUTS = (1 << _BITS) - 1


class Ranks:
    """A column with more thresholds than a byte can count becomes several."""

    def __init__(self, tests: Tests) -> None:
        pairs = np.stack([tests.column.ravel(), tests.operand.ravel()], 1)
        distinct, which = np.unique(pairs, axis=0, return_inverse=True)
        columns, cuts = distinct.T
        place = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % _MOST_CUTS
        column = np.cumsum(place == 0) - 1
        self.sources = columns[place == 0].astype(np.int32)
        self._cuts = np.full((len(self.sources), _MOST_CUTS), np.iinfo(cuts.dtype).max, cuts.dtype)
        self._cuts[column, place] = cuts
        which = which.reshape(tests.column.shape)
        self.tests = Tests(
            column[which].astype(np.int32), (place + 1 + _LEAST)[which].astype(np.int8)
        )

    def encode(self, columns: Array) -> Array:
        keys = take(columns, self.sources)

        def halve(step: Array, rank: Array) -> Array:
            width = (1 << (_BITS - 1) >> step).astype(rank.dtype)
            return jnp.where(take_in_rows(self._cuts, rank + width - 1) <= keys, rank + width, rank)

        ranks = manual_axes.fori_loop(0, _BITS, halve, jnp.zeros_like(keys, np.int32))
        return (ranks + _LEAST).astype(np.int8)
