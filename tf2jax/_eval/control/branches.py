"""Running one of several functions, as picked by an index that may be traced."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.edge import x64
from tf2jax._eval.edge.status import Status, ignore_check
from tf2jax._graph.ir import Function
from tf2jax._values import carries
from tf2jax._values.carries import Carry, Invariant
from tf2jax._values.checks import CHECKING, Failure, Failures, all_passed
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import ABSENT, Unavailable, known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError, PrecisionError, Tf2JaxError

# A result's position, or a resource that the function writes.
Slot = int | Resource


@dataclasses.dataclass
class _Branch:
    jaxpr: Any
    carries: dict[Slot, Carry]
    # What it raises whenever it is taken, if anything.
    errors: list[Tf2JaxError]

    def run(self, status: Status | None) -> dict[Slot, Any]:
        leaves = x64.replay(self.jaxpr, [], ignore_check if status is None else status.take)
        if self.errors and status is not None:
            status.add(np.False_, np.int32(1), ((Failure.of(self.errors[0]), ()),))
        results = carries.unpack_all(list(self.carries.values()), leaves)
        return dict(zip(self.carries, results, strict=True))


def _describe(value: Any) -> Carry:
    try:
        return carries.describe(value)
    except DynamicShapeError as error:
        return Invariant(
            Unavailable(f"{error}, so it cannot leave a branch with a traced predicate.")
        )


def _trace(ctx: Context, function: Function, args: Sequence[Any]) -> _Branch:
    described: dict[Slot, Carry] = {}
    errors: list[Tf2JaxError] = []

    def packed() -> list[jax.Array]:
        layer = ctx.layered()
        try:
            results: dict[Any, Any] = dict(enumerate(layer.call(function, args)))
        except (InvalidArgumentError, PrecisionError) as error:
            # TensorFlow raises this only if it takes the branch.
            errors.append(error)
            layer, results = ctx.layered(), dict.fromkeys(range(len(function.results)), ABSENT)
        results |= layer.state.written
        described.update((slot, _describe(value)) for slot, value in results.items())
        return carries.pack_all(list(described.values()), list(results.values()))

    return _Branch(jax.make_jaxpr(packed)(), described, errors)


def _joined(ctx: Context, options: Sequence[Carry]) -> Carry:
    """A carry for all of the branches' results; a clash only matters if the result is used."""
    for carry in options:
        if isinstance(carry, Invariant) and isinstance(carry.value, Unavailable):
            return carry
    try:
        return carries.join_all(options)
    except DynamicShapeError as error:
        return Invariant(
            Unavailable(
                f"{error}, as the traced predicate of {ctx.node} decides. Pass what the predicate"
                " is computed from as a Python or NumPy value, or call the function outside `jit`."
            )
        )


def switch(
    ctx: Context, index: Any, functions: Sequence[Function], args: Sequence[Any]
) -> list[Any]:
    """The results of `functions[index]`, where `index` is in range."""
    if (chosen := known(index)) is not None:
        return ctx.call(functions[int(chosen)], args)
    index = jnp.minimum(index, len(functions) - 1)
    branches = [
        _trace(ctx.if_chosen(index, number), function, args)
        for number, function in enumerate(functions)
    ]
    if all(branch.errors for branch in branches):
        raise branches[-1].errors[0]
    slots = list(dict.fromkeys(slot for branch in branches for slot in branch.carries))
    before: dict[Any, Any] = {
        slot: ctx.state.find(slot, ABSENT) for slot in slots if isinstance(slot, Resource)
    }
    joined = [
        _joined(
            ctx,
            [b.carries[slot] if slot in b.carries else _describe(before[slot]) for b in branches],
        )
        for slot in slots
    ]

    is_checked = ctx.makes_checks and any(b.errors or CHECKING in b.jaxpr.effects for b in branches)
    has_passed = all_passed() if is_checked else True
    # The failures of each branch are numbered after those of the branches before it.
    failures: dict[int, Failures] = {-1: ()}

    def run(number: int) -> list[jax.Array]:
        status = Status(failures=failures[number - 1], has_passed_before=has_passed)
        results = {**before, **branches[number].run(status if is_checked else None)}
        failures[number] = status.failures
        packed = carries.pack_all(joined, [results[slot] for slot in slots])
        return [*packed, jnp.asarray(status.number)] if is_checked else packed

    leaves = manual_axes.switch(index, [functools.partial(run, n) for n in range(len(branches))])
    if is_checked:
        Status(leaves.pop(), failures[len(branches) - 1]).pass_on()
    results = dict(zip(slots, carries.unpack_all(joined, leaves), strict=True))
    for resource in before:
        # One that a branch made now belongs to the code around it.
        resource.depth = min(resource.depth, ctx.state.depth)
        ctx.state.written[resource] = results[resource]
    return [results[position] for position in range(len(functions[0].results))]
