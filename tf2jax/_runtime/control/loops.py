"""Choosing between stepping through a loop in Python and compiling it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jax

from tf2jax._runtime.control.compiled_loops import CompiledLoop
from tf2jax._runtime.control.steps import GOES_ON, Loop, Values
from tf2jax._runtime.evaluator import Context, watcher
from tf2jax._runtime.failures import PASSED, Failure, Status
from tf2jax._runtime.resources import Resource
from tf2jax._runtime.values import is_staging, is_traced, known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError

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
    """Outside `jit`: None if stepping in Python would do more, such as raise where TF does."""
    status = (ctx.status or Status()).apart(ctx.state.depth)
    watched = dataclasses.replace(ctx, status=status)
    compiled = CompiledLoop(watched, loop, values)
    can_step = known(values[GOES_ON]) is not None
    if can_step and is_transformed and compiled.count is None:
        return None
    results = compiled.run()
    outcome = ctx.state.written.pop(status, PASSED)
    if known(outcome) is None or not can_step:
        ctx.record_status(outcome)
    elif outcome:
        return None
    return results


def _outside_jit(ctx: Context, loop: Loop, values: Values) -> Values:
    if watcher.get():
        return _step_in_python(ctx, loop, values, itertools.count())
    held = [
        ctx.state.find(value) if isinstance(value, Resource) else value for value in values.values()
    ]
    is_transformed = any(map(is_traced, jax.tree.leaves(held)))
    if not is_transformed:
        values = _step_in_python(ctx, loop, values, range(_STEPS_WORTH_A_COMPILATION))
    try:
        if not _has_ended(values) and (
            results := _compiled_if_sound(ctx, loop, values, is_transformed)
        ):
            return _keep(ctx, results)
    except DynamicShapeError:
        pass
    return _step_in_python(ctx, loop, values, itertools.count())


def _under_tracing(ctx: Context, loop: Loop, values: Values) -> Values:
    try:
        return _keep(ctx, CompiledLoop(ctx, loop, values).run())
    except InvalidArgumentError as error:
        if known(values[GOES_ON]) is not None or ctx.status is None:
            raise
        # TensorFlow raises this only if it enters the loop.
        ctx.record_check(~values[GOES_ON], Failure.of(error))
        return values
    except DynamicShapeError as error:
        values = _step_in_python(ctx, loop, values, range(_MAX_UNROLLED_STEPS))
        if _has_ended(values):
            return values
        if error._trail:
            raise
        raise DynamicShapeError(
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
