"""`traversal`: all trees step down one level at a time, by gathers."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from tf2jax._eval import manual_axes
from tf2jax._trees.conditions import Conditions, Tests, take
from tf2jax._trees.forest import Forest
from tf2jax._trees.strategies.base import Strategy


class Traversal(Strategy):
    def __init__(self, forest: Forest, conditions: Conditions) -> None:
        super().__init__(forest, conditions)
        self._shift = conditions.columns.bit_length()
        # One gather finds both a node's child and its column, where they fit in one word.
        self._is_packed = len(forest.left).bit_length() + self._shift < 32
        links = forest.left << self._shift | conditions.tests.column
        self._links = (links if self._is_packed else forest.left).astype(np.int32)

    def elements_per_row(self) -> int:
        return self.forest.trees * self.forest.leaf_values.shape[1]

    def leaves(self, columns: Array) -> Array:
        forest, tests, rows = self.forest, self.conditions.tests, columns.shape[1]

        def fetch(column: Array) -> Array:
            return jnp.take_along_axis(
                columns, column, 0, mode="promise_in_bounds", wrap_negative_indices=False
            )

        def step(_: Array, nodes: Array) -> Array:
            link = take(self._links, nodes)
            if self._is_packed:
                left, column = link >> self._shift, link & ((1 << self._shift) - 1)
            else:
                left, column = link, take(tests.column, nodes)
            right = self.conditions.go_right(Tests(column, take(tests.operand, nodes)), fetch)
            return left + right.astype(left.dtype)

        roots = jnp.zeros_like(columns, np.int32, shape=(forest.trees, rows))
        roots += jnp.arange(forest.trees, dtype=np.int32)[:, None]
        return take(forest.leaf_row, manual_axes.fori_loop(0, forest.depth, step, roots))
