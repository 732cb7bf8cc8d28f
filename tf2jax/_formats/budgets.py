"""Holding a model to the limits in force."""

from __future__ import annotations

from tf2jax._config import get_config
from tf2jax.errors import LimitError


class Budget:
    """A running total under one limit. `claim` is a sentence, with `{}` where the total goes."""

    def __init__(self, option: str) -> None:
        self._option, self._limit, self._total = option, get_config(option), 0

    def spend(self, amount: int, claim: str, *details: object) -> None:
        """`details` fill the earlier fields of `claim`, so that a model's names stay text."""
        self._total += amount
        if self._limit is not None and self._total > self._limit:
            raise LimitError(
                f"{claim.format(*details, f'{self._total:,}')} The limit {self._option} is"
                f" {self._limit:,}. If you trust the model, raise that option, or lift it with"
                f" {self._option}=None."
            )


def enforce(option: str, amount: int, claim: str, *details: object) -> None:
    """Refuse one amount that is over a limit."""
    Budget(option).spend(amount, claim, *details)
