"""A loop as `lax.scan` or `lax.while_loop`, by what is known of its number of steps."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._runtime import derivatives, forms, varying
from tf2jax._runtime.checks import require
from tf2jax._runtime.control import steps
from tf2jax._runtime.control.counting import Counting, is_small
from tf2jax._runtime.control.scans import Scan
from tf2jax._runtime.control.steps import GOES_ON, Loop, Slot, Values
from tf2jax._runtime.derivatives import Arrays
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.host_jaxprs import HostValue
from tf2jax._runtime.jax_internals import as_function
from tf2jax._runtime.lists import ListForm
from tf2jax._runtime.padded import PaddedForm, PaddedTensor
from tf2jax._runtime.reuse import compiled_once
from tf2jax._runtime.values import host_tensor, is_host, known
from tf2jax.errors import DynamicShapeError, GradientError

_SET_A_BOUND = (
    "Give the loop `maximum_iterations` in TensorFlow, or set the option max_loop_iterations,"
    " as in tf2jax.load(path, max_loop_iterations=100)."
)
# Integers that are not counters are followed through loops up to this long, to stay static.
_MAX_FOLLOWED_STEPS = 64


def _nan_if(condition: jax.Array, arrays: Sequence[Any]) -> Arrays:
    factor = jnp.where(condition, np.nan, 1.0)
    return [
        x * factor.astype(x.dtype) if x is not None and derivatives.is_inexact(x) else x
        for x in arrays
    ]


class CompiledLoop:
    def __init__(self, ctx: Context, loop: Loop, values: Values) -> None:
        self._ctx, self._loop, self._values = ctx, loop, values
        self._step = steps.trace(ctx, loop, values)
        self._first = self._first_leaves()
        avals = self._step.jaxpr.in_avals
        on_host = [
            known(x) if is_host(x) and is_small(a) else None
            for x, a in zip(self._first, avals, strict=True)
        ]
        self._counting = Counting(self._step.jaxpr, on_host)
        self.count = self._counting.count()
        is_counted = self.count is not None and self.count.is_exact
        if is_counted and any(
            isinstance(form, PaddedForm) and not isinstance(values.get(slot), PaddedTensor)
            for slot, form in self._step.forms.items()
        ):
            # Unrolled, a slice up to the counter has its exact shape.
            raise DynamicShapeError("A value's size changes from step to step")
        self._limit = self.count.steps if self.count else get_config("max_loop_iterations")

    def _initial_values(self) -> list[Any]:
        return [steps.initial_value(self._ctx, self._values, slot) for slot in self._step.forms]

    def _first_leaves(self) -> list[Any]:
        pairs = zip(self._step.forms.values(), self._initial_values(), strict=True)
        return [leaf for form, value in pairs for leaf in form.leaves(value)]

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
            raise DynamicShapeError(
                f"A list grows for an unknown number of steps. {_SET_A_BOUND[:-1]}"
            )
        roomy, bounds = dict(self._step.forms), {}
        for slot, growth in self._step.growth.items():
            form = roomy[slot]
            assert isinstance(form, ListForm)
            bounds[slot] = (
                self._longest(slot) if growth is None else form.bound + growth * self._limit
            )
            capacity = jax.core.max_dim(form.capacity, bounds[slot])
            roomy[slot] = dataclasses.replace(
                form, capacity=capacity, bound=bounds[slot] - (growth or 0)
            )
        self._step, needed = steps.trace_on(self._ctx, self._loop, roomy)
        if needed != roomy:
            raise DynamicShapeError("A value's shape depends on the length of a growing list")
        return bounds

    def _retrace_like(self, first: Arrays) -> list[varying.Axes]:
        """Trace the step on these types, and say over which mesh axes its results vary."""
        self._step, _ = steps.trace_on(self._ctx, self._loop, self._step.forms, first)
        after = [varying.axes_of(aval) for aval in self._step.jaxpr.out_avals]
        return [axes | after[0] for axes in after]

    def _while_loop(self) -> derivatives.ArrayFunction:
        jaxpr = self._step.jaxpr.jaxpr
        step = as_function(jaxpr, [*jaxpr.constvars, *jaxpr.invars], jaxpr.eqns, jaxpr.outvars)
        count = len(jaxpr.constvars)

        def run(*args: jax.Array) -> Arrays:
            def body(leaves: Arrays) -> Arrays:
                return list(map(jnp.asarray, step(*args[:count], *leaves)))

            loop = functools.partial(lax.while_loop, lambda leaves: leaves[0], body)
            return compiled_once(loop, list(args[count:]))

        return run

    def _scan(self, *, is_masked: bool) -> derivatives.ArrayFunction:
        known = self._counting.in_any_step(self._step.jaxpr, self._limit)
        return Scan(self._step.jaxpr.jaxpr, known, self._limit, is_masked=is_masked).run

    def _bounded(self) -> derivatives.ArrayFunction:
        """Stops early, unless it is differentiated."""
        masked, while_loop = self._scan(is_masked=True), self._while_loop()
        is_proven = self.count is not None

        # JAX cannot transpose a `cond` that was batched after it was linearised, as
        # `grad(vmap(...))` would have it. A gradient of its own is batched after both.
        def gradient(args: Sequence[jax.Array], cotangents: Arrays) -> list[Any]:
            leaves, pulled = derivatives.pull_back(masked, args, cotangents)
            # If the user's bound is too low, the values are still right, and the gradient is NaN.
            return pulled if is_proven else _nan_if(leaves[0], pulled)

        return derivatives.with_gradient(while_loop, gradient, masked if is_proven else None)

    def _unbounded(self) -> derivatives.ArrayFunction:
        message = (
            f"The loop at {self._ctx.node} has no known bound on its number of steps, so it cannot"
            f" be differentiated in reverse mode. {_SET_A_BOUND}"
        )

        def refuse(*_: Any) -> Arrays:
            raise GradientError(message)

        return derivatives.with_gradient(self._while_loop(), refuse)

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

    def run(self) -> Values:
        """The values after the last step, resources included."""
        bounds = self._make_room() if self._step.growth else {}
        first = forms.pack_all(list(self._step.forms.values()), self._initial_values())
        if varying.is_tracked():
            first = varying.settled(list(first), self._retrace_like)
        args = [*map(jnp.asarray, self._step.jaxpr.consts), *first]
        if self.count and self.count.is_exact:
            leaves = self._static_where_known(self._scan(is_masked=False)(*args), self._limit)
        else:
            leaves = (self._unbounded() if self._limit is None else self._bounded())(*args)
        if bounds and self.count is None:
            is_over = leaves[1] > self._limit
            require(~is_over, f"The loop takes more than max_loop_iterations={self._limit} steps.")
            leaves = _nan_if(is_over, leaves)
        final = dict(self._step.forms)
        for slot, form in final.items():
            if isinstance(form, ListForm):
                was_carried = getattr(
                    steps.initial_value(self._ctx, self._values, slot), "is_carried", False
                )
                final[slot] = dataclasses.replace(
                    form, bound=bounds.get(slot, form.bound), is_carried=was_carried
                )
        values = dict(zip(final, forms.unpack_all(list(final.values()), leaves), strict=True))
        return values | {GOES_ON: np.asarray(False)}
