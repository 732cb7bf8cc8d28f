"""One step of a loop, traced on the most static forms that its values can keep."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._graph.ir import Function
from tf2jax._runtime import forms, varying
from tf2jax._runtime.context import Context
from tf2jax._runtime.forms import Choice, Dense, Fixed, Form
from tf2jax._runtime.lists import ListForm
from tf2jax._runtime.resources import Resource
from tf2jax._runtime.values import ABSENT, known, to_device
from tf2jax.errors import DynamicShapeError

# The loop's own two values come first among its leaves.
GOES_ON, STEP = "goes on", "step"
# One of those, the position of a loop variable, or a resource that the loop writes.
Slot = str | int | Resource
Values = dict[Slot, Any]
Forms = dict[Slot, Form]

# Each pass that does not settle makes some value less static, which few can be twice.
_SPARE_PASSES = 8


def truth(value: Any) -> Any:
    """A tensor as a predicate: a scalar that is not zero or empty, or any other with elements."""
    if value.shape != ():
        return np.asarray(0 not in value.shape)
    elements = known(value)
    if elements is not None and not jax.export.is_symbolic_dim(elements.item()):
        return np.asarray(bool(elements.item()))
    array = to_device(value)
    return array if array.dtype == np.bool_ else array != 0


@dataclasses.dataclass(frozen=True)
class Loop:
    cond: Function
    body: Function

    def _goes_on(self, ctx: Context, variables: Sequence[Any], step: Any) -> Any:
        (result,) = ctx.at_step(step).at_step("cond").call(self.cond, variables)
        return truth(ctx.dereference(result))

    def start(self, ctx: Context, variables: Sequence[Any]) -> Values:
        step = np.asarray(0, np.int32)
        return {
            GOES_ON: self._goes_on(ctx, variables, step),
            STEP: step,
            **dict(enumerate(variables)),
        }

    def variables(self, values: Values) -> list[Any]:
        return [values[position] for position in range(len(self.body.args))]

    def step(self, ctx: Context, values: Values) -> Values:
        """Run the body, and then the condition for the next step. Writes go to `ctx`."""
        variables = ctx.at_step(values[STEP]).call(self.body, self.variables(values))
        step = values[STEP] + np.int32(1)
        step = step if isinstance(step, jax.Array) else np.asarray(step)
        return {
            GOES_ON: self._goes_on(ctx, variables, step),
            STEP: step,
            **dict(enumerate(variables)),
        }


@dataclasses.dataclass
class TracedStep:
    """A jaxpr from the leaves of a loop's values to those after one more step."""

    jaxpr: Any
    forms: Forms
    # The lists that a step may lengthen, and by how much; None if by a traced amount.
    growth: dict[Slot, Any]

    def first_leaf(self, wanted: Slot) -> int:
        slots = list(self.forms)
        return sum(len(self.forms[slot].specs()) for slot in slots[: slots.index(wanted)])


def initial_value(ctx: Context, values: Values, slot: Slot) -> Any:
    return ctx.state.find(slot, ABSENT) if isinstance(slot, Resource) else values[slot]


def _check_handles(ctx: Context, form: Form) -> None:
    inner = form.element if isinstance(form, ListForm) else form
    handles = inner.candidates if isinstance(inner, Choice) else [getattr(inner, "value", None)]
    if any(isinstance(handle, Resource) and handle.depth > ctx.state.depth for handle in handles):
        raise DynamicShapeError("A resource is made in one step and outlives it")


def _generalized(ctx: Context, form: Form, value: Any) -> tuple[Form, Any]:
    """A form that also fits the value after a step, and by how much that has grown."""
    if form == Fixed(value):
        return form, 0
    after = forms.describe(value)
    _check_handles(ctx, after)
    before = forms.describe(form.value) if isinstance(form, Fixed) else form
    joined = forms.join(before, after)
    if not (isinstance(joined, ListForm) and isinstance(before, ListForm)):
        return joined, 0
    assert isinstance(after, ListForm)
    if isinstance(joined.length, Fixed):
        return dataclasses.replace(joined, is_carried=True), 0
    # Growth is accounted for once the number of steps is known.
    is_bounded = before.bound is not None and after.bound is not None
    growth = jax.core.max_dim(0, after.bound - before.bound) if is_bounded else None
    capacity = jax.core.max_dim(before.capacity, 1)
    return dataclasses.replace(
        joined, capacity=capacity, bound=before.bound, is_carried=True
    ), growth


def trace_on(
    ctx: Context, loop: Loop, given: Forms, like: Sequence[jax.Array] | None = None
) -> tuple[TracedStep, Forms]:
    """The traced step, which is whole only if the forms that come with it are the given ones.

    `like` has leaves whose types inside `shard_map` the step is to keep.
    """
    needed: Forms = dict(given)
    growth: dict[Slot, Any] = {}

    def step(*leaves: jax.Array) -> list[jax.Array]:
        before = dict(zip(given, forms.unpack_all(list(given.values()), leaves), strict=True))
        layer = ctx.layered().if_chosen(before[GOES_ON], True)
        layer.state.written.update(
            (s, v) for s, v in before.items() if isinstance(s, Resource) and v is not ABSENT
        )
        after: dict[Any, Any] = {**before, **loop.step(layer, before), **layer.state.escaping()}
        for slot, value in after.items():
            form = given[slot] if slot in given else Fixed(initial_value(ctx, {}, slot))
            needed[slot], grown = _generalized(ctx, form, value)
            if grown != 0:
                growth[slot] = grown
        if needed != given:
            return []
        packed = forms.pack_all(list(given.values()), [after[slot] for slot in given])
        return packed if like is None else varying.like(packed, leaves)

    specs = [spec for form in given.values() for spec in form.specs()]
    jaxpr = jax.make_jaxpr(step)(*(specs if like is None else like))
    return TracedStep(jaxpr, given, growth), needed


def trace(ctx: Context, loop: Loop, values: Values) -> TracedStep:
    """Start by taking every value to be invariant, and loosen what the step changes."""
    given: Forms = {slot: Fixed(value) for slot, value in values.items()}
    given |= {GOES_ON: Dense((), np.dtype(bool)), STEP: Dense((), np.dtype(jnp.int32))}
    passes = 0
    while passes <= len(given) + _SPARE_PASSES:
        traced, needed = trace_on(ctx, loop, given)
        if needed == given:
            return traced
        given, passes = needed, passes + 1
    raise DynamicShapeError("A nested list grows with every step")
