"""A forest's conditions as tests of integer columns, which all strategies share.

The columns are: one of zeros, then features' keys with missing values made the least or the
greatest, then the bits of projections' inputs, then the codes of categories. No NaN or infinity is
left in them to spoil anything.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tf2jax._eval import manual_axes
from tf2jax._trees.forest import Categories, Forest, Projection, above
from tf2jax._trees.keys import key_dtype, least_key, representable, to_keys

# Gives the values of the columns with these indices, for the rows at hand.
Fetch = Callable[[Array], Array]
_WORD = 32
_MISSING, _UNLISTED, _FIRST_LISTED = range(3)


def take(table: Any, indices: Any) -> Array:
    """Rows of a table, without the cost of wrapping and clamping the indices."""
    return jnp.asarray(table).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_in_rows(table: Any, indices: Array) -> Array:
    """For each row of a table, its entries at that row's indices."""
    return jax.vmap(take)(jnp.asarray(table), indices)


class Tests(NamedTuple):
    """What some nodes test."""

    column: Any
    # For a key, the least that goes right. For a code, a mask of those that do, or where in
    # `words` that starts. For a projection, its index.
    operand: Any


class Conditions:
    def __init__(self, forest: Forest, dtype: np.dtype) -> None:
        self._reading, self._dtype = forest.reading, dtype
        count = len(forest.left)
        # A leaf asks whether zero is at least one.
        self.tests = Tests(np.zeros(count, np.int32), np.ones(count, key_dtype(dtype)))
        special = forest.special.items()
        self._add_thresholds(forest)
        self._add_projections(forest, {n: c for n, c in special if isinstance(c, Projection)})
        self._add_categories(forest, {n: c for n, c in special if isinstance(c, Categories)})
        self.columns = self._first_code + len(self._coded)

    @property
    def needs_gathers(self) -> bool:
        return bool(self.most_terms or len(self._words))

    @property
    def are_thresholds(self) -> bool:
        return not (self.most_terms or len(self._coded))

    def _add_thresholds(self, forest: Forest) -> None:
        is_plain = ~forest.is_leaf
        is_plain[list(forest.special)] = False
        kinds = 4 * forest.feature + 2 * forest.has_missing_range + forest.missing_goes_right
        kinds, column = np.unique(kinds[is_plain], return_inverse=True)
        limits = np.iinfo(key_dtype(self._dtype))
        self._keyed, self._has_range = kinds // 4, (kinds & 2 > 0)[:, None]
        self._missing_key = np.where(kinds & 1, limits.max, limits.min).astype(limits.dtype)
        self.tests.column[is_plain] = 1 + column
        self.tests.operand[is_plain] = least_key(forest.threshold[is_plain], self._dtype)
        self._first_input = 1 + len(kinds)

    def _add_projections(self, forest: Forest, nodes: dict[int, Projection]) -> None:
        inputs: dict[tuple[int, float], int] = {}
        columns = [
            inputs.setdefault(pair, len(inputs))
            for projection in nodes.values()
            for pair in zip(projection.features, projection.fills, strict=True)
        ]
        counts = [len(projection.features) for projection in nodes.values()]
        self.most_terms = max(counts, default=0)
        self._inputs = np.array([feature for feature, _ in inputs], np.int32)
        self._fills = np.array([fill for _, fill in inputs], np.float32)
        self._term_column = self._first_input + np.array(columns, np.int32)
        self._term_weight = np.array([w for p in nodes.values() for w in p.weights], np.float32)
        self._term_starts = np.cumsum([0, *counts], dtype=np.int32)
        self._sum_threshold = least_key(forest.threshold[list(nodes)], np.float32)
        self.tests.column[list(nodes)] = self._first_input
        self.tests.operand[list(nodes)] = np.arange(len(nodes))
        self._first_code = self._first_input + len(inputs)

    def _add_categories(self, forest: Forest, nodes: dict[int, Categories]) -> None:
        by_feature = collections.defaultdict(list)
        for node in nodes:
            by_feature[int(forest.feature[node])].append(node)
        listed = [
            representable(np.unique(np.concatenate([nodes[n].listed for n in users])), self._dtype)
            for users in by_feature.values()
        ]
        most = max(map(len, listed), default=0)
        self._coded = np.array(list(by_feature), np.int32)
        self._coded_has_range = forest.has_missing_range[[u[0] for u in by_feature.values()], None]
        limits = np.iinfo(key_dtype(self._dtype))
        self._listed = np.full((len(listed), max(most, 1)), limits.max, limits.dtype)
        words, start, has_masks = [], 0, _FIRST_LISTED + most <= _WORD
        for index, (users, values) in enumerate(zip(by_feature.values(), listed, strict=True)):
            self._listed[index, : len(values)] = least_key(values, self._dtype)
            self.tests.column[users] = self._first_code + index
            for node in users:
                bits = np.zeros(-(-(_FIRST_LISTED + len(values)) // _WORD) * _WORD, bool)
                own = representable(nodes[node].listed, self._dtype)
                bits[_FIRST_LISTED + np.searchsorted(values, own)] = True
                bits ^= not nodes[node].listed_go_right
                bits[_MISSING] = forest.missing_goes_right[node]
                words.append(np.packbits(bits, bitorder="little").view("<i4"))
                self.tests.operand[node] = words[-1][0] if has_masks else start
                start += len(words[-1])
        self._words = np.zeros(0, np.int32) if has_masks else np.concatenate(words)

    def _is_missing(self, values: Array, has_range: np.ndarray) -> Array:
        keys, is_nan = to_keys(values)
        if not has_range.any():
            return is_nan
        low, high = self._reading.missing_range
        start, stop = least_key([low, above(np.array(high))], self._dtype)
        return is_nan | (has_range & (keys >= start) & (keys < stop))

    def _codes(self, values: Array) -> Array:
        is_missing = self._is_missing(values, self._coded_has_range)
        if self._reading.rounding == "floor":
            # XLA takes the floor of a negative subnormal number to be zero.
            values = jnp.where(to_keys(values)[0] < 0, jnp.minimum(values, -1), values)
        if self._reading.rounding != "none":
            values = getattr(jnp, self._reading.rounding)(values)
        keys, _ = to_keys(values)

        def search(listed: Array, keys: Array) -> Array:
            method = "compare_all" if len(listed) <= _WORD else "scan_unrolled"
            place = jnp.minimum(jnp.searchsorted(listed, keys, method=method), len(listed) - 1)
            return jnp.where(take(listed, place) == keys, _FIRST_LISTED + place, _UNLISTED)

        return jnp.where(is_missing, _MISSING, jax.vmap(search)(jnp.asarray(self._listed), keys))

    def encode(self, features: Array) -> Array:
        """From `[features, rows]` to `[columns, rows]`."""
        dtype = key_dtype(self._dtype)
        parts = [lax.full_like(features, 0, dtype, (1, features.shape[1]))]
        if len(self._keyed):
            values = take(features, self._keyed)
            is_missing = self._is_missing(values, self._has_range)
            parts.append(jnp.where(is_missing, self._missing_key[:, None], to_keys(values)[0]))
        if len(self._inputs):
            values = take(features, self._inputs).astype(np.float32)
            parts.append(jnp.where(jnp.isnan(values), self._fills[:, None], values).view(np.int32))
        if len(self._coded):
            parts.append(self._codes(take(features, self._coded)))
        return jnp.concatenate(parts, dtype=dtype)

    def _projection_goes_right(self, index: Array, fetch: Fetch, like: Array) -> Array:
        start, stop = take(self._term_starts, index), take(self._term_starts, index + 1)

        # A product waits a step to be added, or XLA would fuse the two and round otherwise.
        def add_term(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            term = start + step.astype(start.dtype)
            place = jnp.minimum(term, len(self._term_column) - 1)
            value = fetch(take(self._term_column, place)).astype(np.int32).view(np.float32)
            product = jnp.where(term < stop, take(self._term_weight, place) * value, 0)
            return carry[0] + carry[1], product

        zeros = jnp.zeros_like(like, np.float32)
        total, last = manual_axes.fori_loop(0, self.most_terms, add_term, (zeros, zeros))
        keys, is_nan = to_keys(total + last)
        return (keys >= take(self._sum_threshold, index)) & ~is_nan

    def go_right(self, tests: Tests, fetch: Fetch) -> Array:
        """Whether rows go right at these nodes, which broadcast with what `fetch` gives."""
        column, operand = tests
        value = fetch(column)
        right = value >= operand
        if self.most_terms:
            is_sum = (column >= self._first_input) & (column < self._first_code)
            by_sum = self._projection_goes_right(jnp.where(is_sum, operand, 0), fetch, value)
            right = jnp.where(is_sum, by_sum, right)
        if len(self._coded):
            is_code, mask = column >= self._first_code, operand
            if len(self._words):
                mask = take(self._words, jnp.where(is_code, operand + (value >> 5), 0))
            right = jnp.where(is_code, (mask >> (value & (_WORD - 1))) & 1 == 1, right)
        return right

    def all_go_right(self, tests: Tests, columns: Array) -> Array:
        """As `[*nodes, rows]`, where each row goes at each node."""
        spread = Tests(tests.column[..., None], tests.operand[..., None])
        return self.go_right(spread, lambda column: take(columns, column[..., 0]))

    def at(self, nodes: np.ndarray) -> Tests:
        return Tests(self.tests.column[nodes], self.tests.operand[nodes])
