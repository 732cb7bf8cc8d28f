"""A loop as `lax.scan` or `lax.while_loop`, by what is known of its number of steps."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.control import steps
from tf2jax._eval.control.counting import Counting, is_small
from tf2jax._eval.control.scans import Scan
from tf2jax._eval.control.steps import GOES_ON, Loop, Slot, Values
from tf2jax._eval.edge import x64
from tf2jax._eval.edge.raising import PASSED
from tf2jax._eval.edge.status import Status, are_checks_wanted, ignore_check, status_of
from tf2jax._eval.gradients import derivatives
from tf2jax._eval.gradients.derivatives import Arrays
from tf2jax._eval.jax_internals import as_function, without_equations
from tf2jax._eval.partial_eval import HostValue
from tf2jax._values import carries, sizes
from tf2jax._values.checks import CHECKING, Failure, Failures, all_passed, verify
from tf2jax._values.lists import ListCarry
from tf2jax._values.padded import PaddedCarry, PaddedTensor
from tf2jax._values.tensors import host_tensor, is_host, known
from tf2jax.errors import DynamicShapeError, GradientError

_SET_A_BOUND = (
    "Give the loop `maximum_iterations` in TensorFlow, or set the option max_loop_iterations,"
    " as in tf2jax.load(path, max_loop_iterations=100)."
)
# Integers that are not counters are followed through loops up to this long, to stay static.
_MAX_FOLLOWED_STEPS = 64


class EndlessListError(DynamicShapeError):
    """A list grows in a loop that has no bound."""


class CompiledLoop:
    def __init__(self, ctx: Context, loop: Loop, values: Values) -> None:
        self._ctx, self._loop, self._values = ctx, loop, values
        self._step = steps.trace(ctx, loop, values)
        self._failures: Failures = ()
        self._first = self._first_leaves()
        avals = self._step.jaxpr.in_avals
        pairs = zip(self._first, avals, strict=True)
        on_host = [known(x) if is_host(x) and is_small(aval) else None for x, aval in pairs]
        self._counting = Counting(self._step.jaxpr, on_host)
        self.count = self._counting.count()
        is_counted = self.count is not None and self.count.is_exact
        if is_counted and any(
            isinstance(carry, PaddedCarry) and not isinstance(values.get(slot), PaddedTensor)
            for slot, carry in self._step.carries.items()
        ):
            # Unrolled, a slice up to the counter has its exact shape.
            raise DynamicShapeError("A value's size changes from step to step")
        self._limit = self.count.steps if self.count else self._supposed_limit()

    def _supposed_limit(self) -> Any:
        """A bound that is not proven. What relies on it checks it."""
        cond = self._loop.cond
        read = {tensor for node in cond.nodes for tensor in node.inputs}
        tested = (self._values[i] for i, arg in enumerate(cond.args) if arg in read)
        # A loop over the rows of a padded tensor counts up to their number.
        rows = [sizes.range_of(*sizes.sizes_in(x))[1] for x in tested if sizes.is_count(x)]
        room = get_config("max_dynamic_size") if self._step.growth else None
        return get_config("max_loop_iterations") or max(rows, default=room)

    def _with_status(self, first_status: jax.Array, has_passed: Any) -> Any:
        """The step's jaxpr, with a status as its last leaf in place of any check that can fail."""
        closed = self._step.jaxpr
        known = self._counting.in_any_step(closed, self.count.steps if self.count else None)

        checks = [eqn for eqn in closed.eqns if CHECKING in eqn.effects]

        def can_fail(eqn: Any) -> bool:
            """A list's index at a counter cannot, for example."""
            outcome = known[eqn.invars[0]]
            is_proven = outcome is not None and outcome.item() is True and eqn.params["failures"]
            return self._ctx.makes_checks and not is_proven

        if all(eqn.params.get("failures") and not can_fail(eqn) for eqn in checks):
            return without_equations(closed, checks)

        def step(*leaves: Any) -> list[Any]:
            status = Status(leaves[-1], has_passed_before=has_passed)

            def on_check(eqn: Any, *args: Any) -> Any:
                return status.take(eqn, *args) if can_fail(eqn) else ignore_check()

            results = x64.replay(closed, leaves[:-1], on_check)
            self._failures = status.failures
            return [*results, status.number]

        return jax.make_jaxpr(step)(*closed.in_avals, first_status)

    def _initial_values(self) -> list[Any]:
        return [steps.initial_value(self._ctx, self._values, slot) for slot in self._step.carries]

    def _first_leaves(self) -> list[Any]:
        pairs = zip(self._step.carries.values(), self._initial_values(), strict=True)
        return [leaf for carry, value in pairs for leaf in carry.leaves(value)]

    def _longest(self, slot: Slot) -> Any:
        """The greatest length of a list that grows to traced indices."""
        leaf = self._step.first_leaf(slot)
        if counter := self._counting.counters.get(leaf):
            return jax.core.max_dim(counter.at(0).item(), counter.at(self._limit).item())
        lengths = []
        for leaves in itertools.islice(self._counting.history(), self._limit + 1):
            if (length := leaves[leaf]) is None:
                break
            lengths.append(int(length))
        if len(lengths) <= self._limit:
            raise DynamicShapeError("A list grows to a length that depends on traced values")
        return max(lengths)

    def _make_room(self) -> dict[Slot, Any]:
        """Trace the step again with room for all that its lists come to hold."""
        if self._limit is None:
            raise EndlessListError(
                f"A list grows for an unknown number of steps. {_SET_A_BOUND[:-1]}"
            )
        roomy, bounds = dict(self._step.carries), {}
        for slot, growth in self._step.growth.items():
            carry = roomy[slot]
            assert isinstance(carry, ListCarry)
            bounds[slot] = (
                self._longest(slot) if growth is None else carry.bound + growth * self._limit
            )
            capacity = jax.core.max_dim(carry.capacity, bounds[slot])
            roomy[slot] = dataclasses.replace(
                carry, capacity=capacity, bound=bounds[slot] - (growth or 0)
            )
        self._step, needed = steps.trace_on(self._ctx, self._loop, roomy)
        if needed != roomy:
            raise DynamicShapeError("A value's shape depends on the length of a growing list")
        return bounds

    def _retrace_like(self, first: Arrays) -> list[manual_axes.Axes]:
        """Trace the step on these types, and say over which mesh axes its results vary."""
        self._step, _ = steps.trace_on(self._ctx, self._loop, self._step.carries, first)
        after = [manual_axes.axes_of(aval) for aval in self._step.jaxpr.out_avals]
        return [axes | after[0] for axes in after]

    def _while_loop(self, jaxpr: Any) -> derivatives.ArrayFunction:
        step = as_function(jaxpr, [*jaxpr.constvars, *jaxpr.invars], jaxpr.eqns, jaxpr.outvars)
        count, may_fail = len(jaxpr.constvars), self._failures and self.count is None

        def goes_on(leaves: Arrays) -> jax.Array:
            # After a failed check the values mean nothing, and might never end the loop.
            return leaves[0] & (leaves[-1] == PASSED) if may_fail else leaves[0]

        def run(*args: jax.Array) -> Arrays:
            def body(leaves: Arrays) -> Arrays:
                return list(map(jnp.asarray, step(*args[:count], *leaves)))

            return lax.while_loop(goes_on, body, list(args[count:]))

        return run

    def _scan(self, body: Any, *, is_masked: bool) -> derivatives.ArrayFunction:
        known = self._counting.in_any_step(body, self._limit)
        return Scan(body, known, self._limit, is_masked=is_masked).run

    def _too_many_steps(self) -> Failure:
        message = f"The loop takes more than max_loop_iterations={self._limit} steps."
        return Failure(f"{message} Raise that option.", DynamicShapeError)

    def _bounded(self, body: Any) -> derivatives.ArrayFunction:
        """Stops early, unless it is differentiated."""
        masked, while_loop = self._scan(body, is_masked=True), self._while_loop(body)
        is_proven, failure = self.count is not None, self._too_many_steps()
        failure.places, is_checked = self._ctx.places(), are_checks_wanted() and not is_proven
        uses_checkify = get_config("enable_checkify_for_asserts")

        # JAX cannot transpose a `cond` that was batched after it was linearised, as
        # `grad(vmap(...))` would have it. A gradient of its own is batched after both.
        def gradient(args: Sequence[jax.Array], cotangents: Arrays) -> list[Any]:
            leaves, pulled = derivatives.pull_back(masked, args, cotangents)
            if not is_checked:
                return pulled
            # If the user's bound is too low, the values are still right, but not the gradient.
            return status_of(~leaves[0], failure).guarded(pulled, uses_checkify)

        return derivatives.with_gradient(while_loop, gradient, masked if is_proven else None)

    def _unbounded(self, body: Any) -> derivatives.ArrayFunction:
        message = (
            f"The loop at {self._ctx.node} has no known bound on its number of steps, so it cannot"
            f" be differentiated in reverse mode. {_SET_A_BOUND}"
        )

        def refuse(*_: Any) -> Arrays:
            raise GradientError(message)

        return derivatives.with_gradient(self._while_loop(body), refuse)

    def _static_where_known(self, leaves: Arrays, steps_taken: Any) -> list[Any]:
        may_simulate = isinstance(steps_taken, int) and (
            steps_taken <= _MAX_FOLLOWED_STEPS or None in self._step.growth.values()
        )
        finals: list[HostValue] = self._counting.after(steps_taken, may_simulate)
        return [
            leaf
            if final is None or not is_host(first) or first.dtype.kind not in "biu"
            else host_tensor(final, first.dtype)
            for leaf, final, first in zip(leaves, finals, self._first, strict=True)
        ]

    def _running(self) -> tuple[Arrays, dict[Slot, Any]]:
        bounds = self._make_room() if self._step.growth else {}
        first = carries.pack_all(list(self._step.carries.values()), self._initial_values())
        has_checks = CHECKING in self._step.jaxpr.effects
        is_asked = self._ctx.makes_checks and (has_checks or self.count is None)
        has_passed = all_passed() if is_asked else True
        if self.count is None:
            # Where TensorFlow would not get here, the loop might never end.
            first[0] &= self._ctx.is_taken() & has_passed
        if manual_axes.is_tracked():
            first = manual_axes.settled(list(first), self._retrace_like)
        # In `shard_map`, the status may differ between devices if anything does.
        axes = frozenset().union(*map(manual_axes.axes_of, self._step.jaxpr.out_avals))
        statuses = [manual_axes.vary(jnp.asarray(PASSED), axes)] if has_checks else []
        body = self._with_status(statuses[0], has_passed) if has_checks else self._step.jaxpr
        args = [*map(jnp.asarray, body.consts), *first, *statuses[: len(body.invars) - len(first)]]
        if self.count and self.count.is_exact:
            leaves = self._scan(body, is_masked=False)(*args)
            leaves[: len(first)] = self._static_where_known(leaves[: len(first)], self._limit)
        else:
            leaves = list((self._unbounded if self._limit is None else self._bounded)(body)(*args))
        if len(leaves) > len(first):
            Status(leaves.pop(), self._failures).pass_on()
        return leaves, bounds

    def run(self) -> Values:
        """The values after the last step, resources included."""
        leaves, bounds = self._running()
        if bounds and self.count is None:
            verify(leaves[1] <= self._limit, self._too_many_steps())
        final = dict(self._step.carries)
        for slot, carry in final.items():
            if isinstance(carry, ListCarry):
                was_carried = getattr(
                    steps.initial_value(self._ctx, self._values, slot), "is_carried", False
                )
                final[slot] = dataclasses.replace(
                    carry, bound=bounds.get(slot, carry.bound), is_carried=was_carried
                )
        values = dict(zip(final, carries.unpack_all(list(final.values()), leaves), strict=True))
        return values | {GOES_ON: np.asarray(False)}
