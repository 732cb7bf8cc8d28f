"""`select`: a loop over the trees, each as nested selects over whole columns."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tf2jax._eval import manual_axes
from tf2jax._trees.conditions import Conditions, Tests, take, take_in_rows
from tf2jax._trees.forest import Forest
from tf2jax._trees.strategies.base import Strategy
from tf2jax._trees.strategies.ranks import Ranks

# The program has a select for each node of a full tree, so each level doubles its size.
MOST_DEPTH = 10
# Deeper trees are too large for XLA to vectorise; for shallower ones, ranking does not pay.
_RANKED_DEPTHS = range(5, 8)
# Ranking one column takes about as long as this many selects save.
_SELECTS_PER_RANKING = 60


class Select(Strategy):
    @staticmethod
    def obstacle(forest: Forest) -> str | None:
        if forest.depth <= MOST_DEPTH:
            return None
        return f"its depth is {forest.depth}, and the limit is {MOST_DEPTH}"

    def __init__(self, forest: Forest, conditions: Conditions) -> None:
        super().__init__(forest, conditions)
        # Full trees in heap order. A leaf above the last level stands for both of its children.
        levels = [np.arange(forest.trees)[:, None]]
        for _ in range(max(forest.depth, 1)):
            left = forest.left[levels[-1]]
            pairs = np.stack([left, left + ~forest.is_leaf[levels[-1]]], -1)
            levels.append(pairs.reshape(forest.trees, -1))
        self._tests = conditions.at(np.concatenate(levels[:-1], 1))
        self._rows = forest.leaf_row[levels[-1]]
        self._ranks = None
        if conditions.are_thresholds and forest.depth in _RANKED_DEPTHS:
            ranks = Ranks(self._tests)
            if len(ranks.sources) * _SELECTS_PER_RANKING < self._rows.size:
                self._ranks = ranks

    def elements_per_row(self) -> int:
        if (width := self.forest.leaf_values.shape[1]) > 1 or self._ranks:
            # The gather of the leaves is fused with their sum, which leaves little of it.
            return self.forest.trees * width // 16
        return self._rows.shape[1] if self.conditions.needs_gathers else 1

    def _choose(self, tests: Tests, leaves: Sequence[Any], columns: Array) -> Array:
        """For each row, the one of `leaves` that it reaches in one tree."""
        fetch = functools.partial(
            lax.dynamic_index_in_dim, columns, keepdims=False, allow_negative_indices=False
        )
        if self.conditions.needs_gathers:
            right = list(self.conditions.all_go_right(tests, columns))
        else:
            nodes = map(Tests, _items(tests.column), _items(tests.operand))
            right = [self.conditions.go_right(node, fetch) for node in nodes]

        def below(node: int) -> Array:
            if node >= len(right):
                return leaves[node - len(right)]
            return jnp.where(right[node], below(2 * node + 2), below(2 * node + 1))

        return below(0)

    def _by_ranks(self, ranks: Ranks, options: Any, columns: Array) -> Array:
        """As `[trees, rows]`, the options at the leaves reached, all found in bytes."""
        ranked, places = ranks.encode(columns), list(np.arange(self._rows.shape[1], dtype=np.uint8))
        chosen = lax.map(lambda tests: self._choose(tests, places, ranked), ranks.tests)
        return take_in_rows(options, chosen.astype(np.int32))

    def leaves(self, columns: Array) -> Array:
        if self._ranks:
            return self._by_ranks(self._ranks, self._rows, columns)
        trees = (self._tests, self._rows)
        return lax.map(lambda tree: self._choose(tree[0], _items(tree[1]), columns), trees)

    def sums(self, values: Array, columns: Array) -> Array:
        if values.shape[1] > 1:
            return super().sums(values, columns)
        options, rows = take(values[:, 0], self._rows), columns.shape[1]

        def by_group(x: Any) -> Any:
            return x.reshape(
                self.forest.groups, self.forest.trees // self.forest.groups, x.shape[1]
            )

        if self._ranks:
            return by_group(self._by_ranks(self._ranks, options, columns)).sum(1)

        def add_tree(total: Array, tree: tuple[Tests, Array]) -> tuple[Array, None]:
            return total + self._choose(tree[0], _items(tree[1]), columns), None

        def add_group(trees: tuple[Tests, Array]) -> Array:
            return manual_axes.scan(add_tree, jnp.zeros(rows, values.dtype), trees)[0]

        return lax.map(add_group, jax.tree.map(by_group, (self._tests, options)))


def _items(vector: Array) -> list[Array]:
    return [lax.index_in_dim(vector, index, keepdims=False) for index in range(len(vector))]
