"""Saying what a long comparison is doing, to whoever listens."""

from __future__ import annotations

from collections.abc import Callable

# The command line adds one, as it would add a handler to a logger.
listeners: list[Callable[[str], None]] = []


def announce(step: str) -> None:
    for listener in listeners:
        listener(step)
