"""What can be known of a loop at trace time: its counters, and how many steps it takes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax._config import get_config
from tf2jax._eval import partial_eval
from tf2jax._eval.jax_internals import needed_equations
from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE, Environment, HostValue, fits
from tf2jax._values import symbolic_ints
from tf2jax._values.symbolic_ints import Linear, Step, Switching

# A loop that is not a plain count is stepped through on the host, but only this far.
MAX_SIMULATED_STEPS = 4096


@dataclasses.dataclass(frozen=True)
class Counter:
    """A leaf whose elements are `first + step * stride`."""

    first: np.ndarray
    stride: np.ndarray
    dtype: np.dtype

    def at(self, step: Any) -> np.ndarray:
        result = np.empty(self.first.shape, object)
        for index in np.ndindex(result.shape):
            moved = (
                symbolic_ints.multiply(step, self.stride.item(index))
                if self.stride.item(index)
                else 0
            )
            moved = symbolic_ints.add(self.first.item(index), moved)
            result[index] = symbolic_ints.wrapped(moved, self.dtype)
        return result


@dataclasses.dataclass(frozen=True)
class Count:
    steps: Any
    is_exact: bool


def is_small(aval: Any) -> bool:
    return isinstance(aval.dtype, np.dtype) and fits(aval.shape, MAX_PARTIAL_SIZE)


class Counting:
    """The analysis of a step's jaxpr, whose first leaf says whether the loop goes on."""

    def __init__(self, closed: Any, first: Sequence[HostValue]) -> None:
        self._closed, self._first = closed, list(first)
        self._results = closed.outvars
        small = [atom for atom, leaf in zip(self._results, first, strict=True) if leaf is not None]
        pure = [eqn for eqn in closed.eqns if not eqn.effects]
        self._equations = needed_equations(pure, [self._results[0], *small])
        self.counters = self._find_counters(None)

    def _next(self, leaves: Sequence[HostValue]) -> list[HostValue]:
        environment = partial_eval.bind(self._closed, leaves).run(self._equations)
        return [environment[atom] for atom in self._results]

    def _at(self, counters: dict[int, Counter], step: Any) -> list[HostValue]:
        return [counters[i].at(step) if i in counters else None for i in range(len(self._first))]

    def _find_counters(self, steps: int | None) -> dict[int, Counter]:
        """Guess each stride from the first step, and keep the guesses that hold by induction."""
        counters = {}
        for i, (first, second) in enumerate(zip(self._first, self._next(self._first), strict=True)):
            is_integer = self._results[i].aval.dtype in (np.int32, np.int64)
            if (
                is_integer
                and first is not None
                and second is not None
                and partial_eval.is_complete(second)
            ):
                stride = np.asarray(second.astype(object) - first.astype(object), object)
                if all(isinstance(item, int) for item in stride.flat):
                    counters[i] = Counter(first, stride, self._results[i].aval.dtype)
        step = Linear(Step(steps), 1, 0)
        while True:
            after = self._next(self._at(counters, step))
            proven = {
                i: counter
                for i, counter in counters.items()
                if (got := after[i]) is not None
                and got.tolist() == counter.at(symbolic_ints.add(step, 1)).tolist()
            }
            if len(proven) == len(counters):
                return proven
            counters = proven

    def in_any_step(self, closed: Any, steps: Any) -> Environment:
        """The values in a jaxpr that starts with these leaves, as functions of the step."""
        leaves = self._at(self.counters, Linear(Step(steps), 1, 0))
        leaves += [None] * (len(closed.invars) - len(leaves))
        return partial_eval.bind(closed, leaves).run(closed.eqns)

    def history(self) -> Iterator[list[HostValue]]:
        """The leaves before the first step and after each one."""
        leaves = self._first
        limit = get_config("max_simulated_ops")
        affordable = MAX_SIMULATED_STEPS if limit is None else limit // max(len(self._equations), 1)
        for _ in range(min(MAX_SIMULATED_STEPS, 2 + affordable)):
            yield leaves
            leaves = [
                leaf if partial_eval.is_complete(leaf) else None for leaf in self._next(leaves)
            ]

    def _solved(self, most: int | None) -> Count | None:
        """What the counters say, if none wraps around in so many steps."""
        starts = self._first[0] is not None
        goes_on = self._next(self._at(self.counters, Linear(Step(most), 1, 0)))[0]
        test = symbolic_ints.UNKNOWN if goes_on is None else goes_on.item()
        if test is False:
            return Count(1, starts)
        if isinstance(test, Switching) and test.after is False:
            return Count(test.at + 1, starts and test.before is True)
        return None

    def count(self) -> Count | None:
        """The number of steps or a bound for it, given that the first step is not ruled out."""
        bound = self._solved(None)
        if bound is not None and isinstance(bound.steps, int):
            # Only now can it be told which sums wrap around.
            self.counters = self._find_counters(bound.steps)
            bound = self._solved(bound.steps)
        if bound is not None and bound.is_exact:
            return bound
        for steps, leaves in enumerate(self.history()):
            if leaves[0] is None:
                break
            if not leaves[0]:
                self.counters = self._find_counters(steps)
                return Count(steps, True)
        return bound

    def after(self, steps: Any, may_simulate: bool) -> list[HostValue]:
        """The leaves after so many steps, as far as they are known."""
        leaves = self._at(self.counters, steps)
        has_others = any(
            leaf is not None and i not in self.counters
            for i, leaf in enumerate(self._first)
            if i and self._results[i].aval.dtype.kind in "biu"
        )
        if may_simulate and has_others and isinstance(steps, int):
            for step, simulated in enumerate(self.history()):
                if step == steps:
                    return simulated
        return leaves
