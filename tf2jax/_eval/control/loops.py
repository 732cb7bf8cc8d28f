"""Choosing between stepping through a loop in Python and compiling it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jax

from tf2jax._eval.context import Context
from tf2jax._eval.control.compiled_loops import CompiledLoop
from tf2jax._eval.control.steps import GOES_ON, Loop, Values
from tf2jax._values.checks import Failure, verify
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import is_staging, is_traced, known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError, PrecisionError

# Outside `jit`, about this many steps in Python take as long as compiling the loop.
_STEPS_WORTH_A_COMPILATION = 32
# Under `jit`, a loop whose shapes change is unrolled, but not without end.
_MAX_UNROLLED_STEPS = 10_000


def _step_in_python(ctx: Context, loop: Loop, values: Values, steps: Iterable[int]) -> Values:
    """Until the loop ends, its predicate is traced, or `steps` runs out."""
    for _ in steps:
        if not known(values[GOES_ON]):
            break
        values = loop.step(ctx, values)
    return values


def _has_ended(values: Values) -> bool:
    goes_on = known(values[GOES_ON])
    return goes_on is not None and not goes_on


def _keep(ctx: Context, values: Values) -> Values:
    ctx.state.written.update((k, v) for k, v in values.items() if isinstance(k, Resource))
    return values


def _compiled_if_sound(
    ctx: Context, loop: Loop, values: Values, is_transformed: bool
) -> Values | None:
    """Outside `jit`: None if only stepping in Python gives TensorFlow's result, or its error."""
    try:
        compiled = CompiledLoop(dataclasses.replace(ctx, makes_checks=True), loop, values)
        return None if is_transformed and compiled.count is None else compiled.run()
    except (DynamicShapeError, InvalidArgumentError, PrecisionError):
        return None


def _outside_jit(ctx: Context, loop: Loop, values: Values) -> Values:
    if ctx.interpreter.steps_in_python:
        return _step_in_python(ctx, loop, values, itertools.count())
    held = [
        ctx.state.find(value) if isinstance(value, Resource) else value for value in values.values()
    ]
    is_transformed = any(map(is_traced, jax.tree.leaves(held)))
    if not is_transformed:
        values = _step_in_python(ctx, loop, values, range(_STEPS_WORTH_A_COMPILATION))
    goes_on = known(values[GOES_ON])
    if goes_on and (results := _compiled_if_sound(ctx, loop, values, is_transformed)):
        return _keep(ctx, results)
    return _step_in_python(ctx, loop, values, itertools.count())


def _under_tracing(ctx: Context, loop: Loop, values: Values) -> Values:
    compiled = None
    try:
        compiled = CompiledLoop(ctx, loop, values)
        return _keep(ctx, compiled.run())
    except (InvalidArgumentError, PrecisionError) as error:
        if known(values[GOES_ON]) is not None or compiled is not None:
            raise
        # TensorFlow raises this only if it enters the loop.
        verify(~values[GOES_ON], Failure.of(error))
        return values
    except DynamicShapeError as error:
        values = _step_in_python(ctx, loop, values, range(_MAX_UNROLLED_STEPS))
        if _has_ended(values):
            return values
        if error._trail:
            raise
        raise type(error)(
            f"{error}. So the loop can only be unrolled, which needs a number of steps that is"
            f" known at trace time, and at most {_MAX_UNROLLED_STEPS}. It does run outside `jit`."
        ) from None


def run_loop(ctx: Context, loop: Loop, variables: Sequence[Any]) -> list[Any]:
    values = loop.start(ctx, variables)
    if not _has_ended(values) and not is_staging():
        values = _outside_jit(ctx, loop, values)
    if not _has_ended(values):
        values = _under_tracing(ctx, loop, values)
    return loop.variables(values)
