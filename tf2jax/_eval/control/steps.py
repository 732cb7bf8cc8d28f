"""One step of a loop, traced on the most static carries that its values can keep."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._graph.ir import Function
from tf2jax._values import carries
from tf2jax._values.carries import ArrayCarry, Carry, HandleCarry, Invariant
from tf2jax._values.lists import ListCarry
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import ABSENT, known, to_device
from tf2jax.errors import DynamicShapeError

# The loop's own two values come first among its leaves.
GOES_ON, STEP = "goes on", "step"
# One of those, the position of a loop variable, or a resource that the loop writes.
Slot = str | int | Resource
Values = dict[Slot, Any]
Carries = dict[Slot, Carry]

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
    carries: Carries
    # The lists that a step may lengthen, and by how much; None if by a traced amount.
    growth: dict[Slot, Any]

    def first_leaf(self, wanted: Slot) -> int:
        slots = list(self.carries)
        return sum(len(self.carries[slot].specs()) for slot in slots[: slots.index(wanted)])


def initial_value(ctx: Context, values: Values, slot: Slot) -> Any:
    return ctx.state.find(slot, ABSENT) if isinstance(slot, Resource) else values[slot]


def _check_handles(ctx: Context, carry: Carry) -> None:
    inner = carry.element if isinstance(carry, ListCarry) else carry
    handles = (
        inner.candidates if isinstance(inner, HandleCarry) else [getattr(inner, "value", None)]
    )
    if any(isinstance(handle, Resource) and handle.depth > ctx.state.depth for handle in handles):
        raise DynamicShapeError("A resource is made in one step and outlives it")


def _generalized(ctx: Context, carry: Carry, value: Any) -> tuple[Carry, Any]:
    """A carry that also fits the value after a step, and by how much that has grown."""
    if carry == Invariant(value):
        return carry, 0
    after = carries.describe(value)
    _check_handles(ctx, after)
    before = carries.describe(carry.value) if isinstance(carry, Invariant) else carry
    joined = carries.join(before, after)
    if not (isinstance(joined, ListCarry) and isinstance(before, ListCarry)):
        return joined, 0
    assert isinstance(after, ListCarry)
    if isinstance(joined.length, Invariant):
        return dataclasses.replace(joined, is_carried=True), 0
    # Growth is accounted for once the number of steps is known.
    is_bounded = before.bound is not None and after.bound is not None
    growth = jax.core.max_dim(0, after.bound - before.bound) if is_bounded else None
    capacity = jax.core.max_dim(before.capacity, 1)
    return dataclasses.replace(
        joined, capacity=capacity, bound=before.bound, is_carried=True
    ), growth


def trace_on(
    ctx: Context, loop: Loop, given: Carries, like: Sequence[jax.Array] | None = None
) -> tuple[TracedStep, Carries]:
    """The traced step, which is whole only if the carries that come with it are the given ones.

    `like` has leaves whose types inside `shard_map` the step is to keep.
    """
    needed: Carries = dict(given)
    growth: dict[Slot, Any] = {}

    def step(*leaves: jax.Array) -> list[jax.Array]:
        before = dict(zip(given, carries.unpack_all(list(given.values()), leaves), strict=True))
        layer = ctx.layered().if_chosen(before[GOES_ON], True)
        layer.state.written.update(
            (s, v) for s, v in before.items() if isinstance(s, Resource) and v is not ABSENT
        )
        after: dict[Any, Any] = {**before, **loop.step(layer, before), **layer.state.escaping()}
        for slot, value in after.items():
            carry = given[slot] if slot in given else Invariant(initial_value(ctx, {}, slot))
            needed[slot], grown = _generalized(ctx, carry, value)
            if grown != 0:
                growth[slot] = grown
        if needed != given:
            return []
        packed = carries.pack_all(list(given.values()), [after[slot] for slot in given])
        return packed if like is None else manual_axes.like(packed, leaves)

    specs = [spec for carry in given.values() for spec in carry.specs()]
    jaxpr = jax.make_jaxpr(step)(*(specs if like is None else like))
    return TracedStep(jaxpr, given, growth), needed


def trace(ctx: Context, loop: Loop, values: Values) -> TracedStep:
    """Start by taking every value to be invariant, and loosen what the step changes."""
    given: Carries = {slot: Invariant(value) for slot, value in values.items()}
    given |= {GOES_ON: ArrayCarry((), np.dtype(bool)), STEP: ArrayCarry((), np.dtype(jnp.int32))}
    passes = 0
    while passes <= len(given) + _SPARE_PASSES:
        traced, needed = trace_on(ctx, loop, given)
        if needed == given:
            return traced
        given, passes = needed, passes + 1
    raise DynamicShapeError("A nested list grows with every step")
