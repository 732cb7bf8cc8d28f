"""Adding up the checks of a traced function to one integer, its status.

The status is zero, or the number of the first check that failed. It leaves a branch or a loop as
any other value does, so under `vmap` a branch that was not taken does not raise.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify

from tf2jax._config import get_config
from tf2jax._eval import jax_internals
from tf2jax._eval.edge.raising import PASSED, raising
from tf2jax._graph.locate import Scope
from tf2jax._values.checks import Failure, Failures, check_p, raise_numbered
from tf2jax._values.tensors import is_staging, known


def are_checks_wanted() -> bool:
    """Whether compiled code is to check anything."""
    return get_config("runtime_checks") or get_config("enable_checkify_for_asserts")


def located_failures(eqn: Any) -> Failures:
    """Those of an equation of `check_p`, with the nodes that were running as it was traced."""
    scopes = [scope for scope in jax_internals.scopes_of(eqn) if isinstance(scope, Scope)]
    callers = tuple(place for scope in reversed(scopes) for place in scope.places())
    return tuple((failure, (*own, *callers)) for failure, own in eqn.params["failures"])


@dataclasses.dataclass
class Status:
    number: Any = dataclasses.field(default_factory=lambda: PASSED)
    failures: Failures = ()
    # Whether the checks that came before this function have passed.
    has_passed_before: Any = True

    def add(self, has_passed: Any, number: Any, failures: Failures) -> None:
        """Take in a check whose own failures are numbered from 1."""
        is_settled = has_passed if self.number is PASSED else has_passed | (self.number != PASSED)
        self.number = lax.select(is_settled, self.number, number + np.int32(len(self.failures)))
        self.failures += failures

    def take(self, eqn: Any, has_passed: Any, number: Any) -> Any:
        """Stand in for an equation of `check_p`."""
        if not eqn.params["failures"]:
            return np.True_ & self.has_passed_before & (self.number == PASSED)
        self.add(has_passed, number, located_failures(eqn))
        return np.True_

    def pass_on(self) -> None:
        """Make this a check of the code around."""
        if not self.failures:
            return
        if (number := known(self.number)) is not None and not (number and is_staging()):
            raise_numbered(number, self.failures)
        else:
            check_p.bind(self.number == PASSED, self.number, failures=self.failures)

    def guarded(self, results: Any, uses_checkify: bool) -> Any:
        """The same pytree, but computing any of its arrays raises unless the status is zero."""
        if (number := known(self.number)) is not None and not (number and is_staging()):
            raise_numbered(number, self.failures)
            return results
        if not uses_checkify:
            return raising(results, jnp.asarray(self.number), self.failures)
        for position, (failure, callers) in enumerate(self.failures, 1):
            text = str(failure.error(callers)).replace("{", "{{").replace("}", "}}")
            checkify.debug_check(jnp.not_equal(self.number, position), text)
        return results


def ignore_check(*_: Any) -> Any:
    return np.True_


def status_of(has_passed: Any, failure: Failure) -> Status:
    return Status(lax.select(has_passed, PASSED, np.int32(1)), ((failure, ()),))
