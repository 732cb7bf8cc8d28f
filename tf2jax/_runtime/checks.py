"""The checks that TensorFlow's kernels make at run time."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax._runtime.failures import Failure
from tf2jax._runtime.values import known
from tf2jax.errors import InvalidArgumentError, Tf2JaxError

Check = tuple[Any, Failure]

_collected: contextvars.ContextVar[list[Check] | None] = contextvars.ContextVar(
    "tf2jax_checks", default=None
)
_speculating = contextvars.ContextVar("tf2jax_speculating", default=False)
# The context of the node whose rule is running.
running: contextvars.ContextVar[Any] = contextvars.ContextVar("tf2jax_running")


def require(condition: Any, message: str, kind: type[Tf2JaxError] = InvalidArgumentError) -> None:
    """Raise where TensorFlow would: unless every element of `condition` is true.

    A traced condition raises when the function ends, so the rule must go on and return something
    of the right type. Call this from the rule itself, not from a function that the rule hands to
    `vmap`, `scan` or `custom_jvp`.
    """
    verify(condition, Failure(message, kind))


def verify(condition: Any, failure: Failure) -> None:
    if (collected := _collected.get()) is not None:
        collected.append((condition, failure))
        return
    outcome = np.asarray(condition) if isinstance(condition, bool | np.bool_) else known(condition)
    if outcome is not None and outcome.all():
        return
    if outcome is not None and not _speculating.get():
        raise failure.error()
    running.get().record_check(condition if outcome is None else np.False_, failure)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[Any]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def recorded_in(ctx: Any) -> contextlib.AbstractContextManager[Any]:
    """For checks that are made outside of any node."""
    return _setting(running, ctx)


def collecting() -> contextlib.AbstractContextManager[list[Check]]:
    """Gather the checks of a rule that is being traced, to make them once values are known."""
    return _setting(_collected, [])


def speculating() -> contextlib.AbstractContextManager[bool]:
    """Mark code that may never run, where a check that is known to fail is not yet an error."""
    return _setting(_speculating, True)
