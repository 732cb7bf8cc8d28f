"""A forest as a JAX function of its leaf values and a matrix of features."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tf2jax._pickles import stored
from tf2jax._trees.blocks import in_blocks, keeping_row_sharding
from tf2jax._trees.conditions import Conditions, take
from tf2jax._trees.forest import Forest, Head
from tf2jax._trees.strategies import choice
from tf2jax._trees.strategies.base import Strategy, sum_leaves

OUTPUTS = ("prediction", "margin", "leaves")
LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": jax.nn.sigmoid,
    "softmax": jax.nn.softmax,
    "exp": jnp.exp,
    "bounded_exp": lambda x: jnp.exp(jnp.clip(x, -19, 19)),
    "softplus": jax.nn.softplus,
    "step": lambda x: (x > 0).astype(x.dtype),
    "signed_square": lambda x: x * jnp.abs(x),
    "sorted": jnp.sort,
}
# How many elements a block's intermediate arrays hold: a CPU's stay in its cache.
_CPU_BLOCK, _ACCELERATOR_BLOCK = 1 << 15, 1 << 25


def _differentiable_sums(strategy: Strategy) -> Callable[[Array, Array], Array]:
    """The derivative is that of one gather, however the strategy finds the leaves."""
    sums = jax.custom_jvp(lambda values, columns: strategy.sums(values, columns))

    @sums.defjvp
    def _(primals: tuple[Array, Array], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
        total = functools.partial(sum_leaves, strategy.forest, leaves=strategy.leaves(primals[1]))
        return total(primals[0]), total(tangents[0])

    return sums


def _linked(head: Head, margin: Array) -> Array:
    result = LINKS[head.link](margin * head.link_scale)
    is_binary = head.is_classifier and len(head.base) == 1
    return jnp.concatenate([1 - result, result], 1) if is_binary else result


@stored
class Predictor:
    def __init__(self, forest: Forest, strategy: str = "auto") -> None:
        choice.check_fits(strategy, forest)
        self.forest, self._name = forest, strategy
        self._conditions: dict[np.dtype, Conditions] = {}
        self._strategies: dict[tuple[str, np.dtype], Strategy] = {}
        # As `[rows, outputs]`, or `[rows, trees]` for leaves.
        self.run = jax.jit(self._run, static_argnames="output")

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.forest, self._name)

    def _conditions_for(self, dtype: np.dtype) -> Conditions:
        if dtype not in self._conditions:
            self._conditions[dtype] = Conditions(self.forest, dtype)
        return self._conditions[dtype]

    def strategy_name(self, rows: Any, dtype: Any = np.float32) -> str:
        if self._name != "auto":
            return self._name
        conditions, count = (
            self._conditions_for(np.dtype(dtype)),
            rows if isinstance(rows, int) else None,
        )
        return choice.choose(self.forest, conditions, count, jax.default_backend())

    def _strategy(self, x: Array) -> Strategy:
        name = self.strategy_name(x.shape[0], x.dtype)
        if (name, x.dtype) not in self._strategies:
            made = choice.STRATEGIES[name](self.forest, self._conditions_for(x.dtype))
            self._strategies[name, x.dtype] = made
        return self._strategies[name, x.dtype]

    def _run(self, values: Array, x: Array, output: str) -> Array:
        keeps_width = self.forest.reading.is_float64 and (
            x.dtype == np.float64 or x.dtype.kind in "iu"
        )
        x = x.astype(jax.dtypes.canonicalize_dtype(np.float64) if keeps_width else np.float32)
        compute = functools.partial(self._compute, output=output)
        return keeping_row_sharding(compute, values, lax.stop_gradient(x))

    def _compute(self, values: Array, x: Array, output: str) -> Array:
        forest, head, strategy = self.forest, self.forest.head, self._strategy(x)
        encode = strategy.conditions.encode
        budget = _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK
        rows = max(budget // max(strategy.elements_per_row(), strategy.conditions.columns), 64)
        if output == "leaves":
            leaves = in_blocks(lambda block: strategy.leaves(encode(block)), x, rows)
            return take(forest.leaf_ids, leaves[:, np.argsort(forest.tree_order)])
        sums = _differentiable_sums(strategy)
        margin = in_blocks(lambda block: sums(values, encode(block)), x, rows)
        if head.is_mean:
            margin /= forest.trees // forest.groups
        margin += head.base.astype(margin.dtype)[None]
        return margin if output == "margin" else _linked(head, margin)
