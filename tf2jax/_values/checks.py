"""The checks that TensorFlow's kernels make at run time.

A check on known values raises at once. One on traced values becomes an equation of the jaxpr, which
whoever traced that jaxpr turns into a number: see `status`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import batching

from tf2jax._values.tensors import known
from tf2jax.errors import InvalidArgumentError, Tf2JaxError


@dataclasses.dataclass(eq=False)
class Failure:
    """What a check raises. A callback may replace it with the error that it met."""

    message: str
    kind: type[Tf2JaxError] = InvalidArgumentError
    # The node at fault and those that called it, as far as they are known.
    places: tuple[str, ...] = ()
    has_all_places: bool = False

    @staticmethod
    def of(error: Tf2JaxError) -> Failure:
        return Failure(error.args[0], type(error), error._trail)

    def error(self, callers: Sequence[str] = ()) -> Tf2JaxError:
        error = self.kind(self.message)
        error._trail = self.places if self.has_all_places else (*self.places, *callers)
        return error


# Each with the nodes that were running when it was checked, innermost first.
Failures = tuple[tuple[Failure, tuple[str, ...]], ...]


def require(condition: Any, message: str, kind: type[Tf2JaxError] = InvalidArgumentError) -> None:
    """Raise where TensorFlow would: unless every element of `condition` is true.

    A traced condition raises when the function ends, so the rule must go on and return something
    of the right type. JAX refuses a check inside a rule's own `scan`, `cond` or `custom_jvp`.
    """
    verify(condition, Failure(message, kind))


def verify(condition: Any, failure: Failure) -> None:
    outcome = np.asarray(condition) if isinstance(condition, bool | np.bool_) else known(condition)
    if outcome is None:
        check_p.bind(jnp.all(condition), np.int32(1), failures=((failure, ()),))
    elif not outcome.all():
        raise failure.error()


def all_passed() -> Any:
    """Whether every check so far has passed. If not, values may mean nothing."""
    return check_p.bind(np.True_, np.int32(0), failures=())


def raise_numbered(number: Any, failures: Failures) -> None:
    """Zero stands for no failure, and n for the n-th."""
    if number := int(number):
        failure, callers = failures[number - 1]
        raise failure.error(callers)


class _Checking(core.Effect):
    """Keeps JAX from dropping a check, and from compiling one that nobody has dealt with."""

    def __repr__(self) -> str:
        return "a run-time check of tf2jax"


CHECKING = _Checking()


def _check_now(has_passed: Any, number: Any, *, failures: Failures) -> Any:
    raise_numbered(0 if has_passed else number, failures)
    return np.True_


def _batch(_: Any, args: Sequence[Any], axes: Sequence[Any], *, failures: Failures) -> Any:
    has_passed, number = args
    return check_p.bind(jnp.all(has_passed), jnp.max(number, initial=0), failures=failures), None


# Takes whether it passes, and else the number of its failure. Without failures it is `all_passed`.
check_p = core.Primitive("tf2jax_check")
check_p.def_impl(_check_now)
check_p.def_effectful_abstract_eval(lambda *_, **__: (jax.core.ShapedArray((), bool), {CHECKING}))
batching.fancy_primitive_batchers[check_p] = _batch
