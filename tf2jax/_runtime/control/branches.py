"""Running one of several functions, as picked by an index that may be traced."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from tf2jax._graph.ir import Function
from tf2jax._runtime import checks, forms, varying
from tf2jax._runtime.evaluator import Context
from tf2jax._runtime.failures import Failure
from tf2jax._runtime.forms import Fixed, Form
from tf2jax._runtime.resources import Resource
from tf2jax._runtime.values import ABSENT, Unavailable, known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError

# A result's position, or a resource that the function writes.
Slot = int | Resource


@dataclasses.dataclass
class _Branch:
    jaxpr: Any
    forms: dict[Slot, Form]
    # What it raises whenever it is taken, if anything.
    errors: list[Exception]

    def run(self) -> dict[Slot, Any]:
        results = forms.unpack_all(list(self.forms.values()), jaxpr_as_fun(self.jaxpr)())
        return dict(zip(self.forms, results, strict=True))


def _describe(value: Any) -> Form:
    try:
        return forms.describe(value)
    except DynamicShapeError as error:
        return Fixed(Unavailable(f"{error}, so it cannot leave a branch with a traced predicate."))


def _trace(ctx: Context, function: Function, args: Sequence[Any]) -> _Branch:
    described: dict[Slot, Form] = {}
    errors: list[Exception] = []

    def packed() -> list[jax.Array]:
        layer = ctx.layered()
        try:
            with checks.speculating():
                results: dict[Any, Any] = dict(enumerate(layer.call(function, args)))
        except InvalidArgumentError as error:
            # TensorFlow raises this only if it takes the branch.
            if ctx.status is None:
                raise
            errors.append(error)
            layer, results = ctx.layered(), dict.fromkeys(range(len(function.results)), ABSENT)
            layer.record_check(False, Failure.of(error))
        results |= layer.state.written
        described.update((slot, _describe(value)) for slot, value in results.items())
        return forms.pack_all(list(described.values()), list(results.values()))

    return _Branch(jax.make_jaxpr(packed)(), described, errors)


def _joined(ctx: Context, options: Sequence[Form]) -> Form:
    """A form for all of the branches' results; a clash only matters if the result is used."""
    for form in options:
        if isinstance(form, Fixed) and isinstance(form.value, Unavailable):
            return form
    try:
        return forms.join_all(options)
    except DynamicShapeError as error:
        return Fixed(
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
    slots = list(dict.fromkeys(slot for branch in branches for slot in branch.forms))
    before: dict[Any, Any] = {
        slot: ctx.state.find(slot, ABSENT) for slot in slots if isinstance(slot, Resource)
    }
    joined = [
        _joined(
            ctx, [b.forms[slot] if slot in b.forms else _describe(before[slot]) for b in branches]
        )
        for slot in slots
    ]

    def run(branch: _Branch) -> list[jax.Array]:
        results = {**before, **branch.run()}
        return forms.pack_all(joined, [results[slot] for slot in slots])

    leaves = varying.switch(index, [functools.partial(run, branch) for branch in branches])
    results = dict(zip(slots, forms.unpack_all(joined, leaves), strict=True))
    for resource in before:
        # One that a branch made now belongs to the code around it.
        resource.depth = min(resource.depth, ctx.state.depth)
        ctx.state.written[resource] = results[resource]
    return [results[position] for position in range(len(functions[0].results))]
