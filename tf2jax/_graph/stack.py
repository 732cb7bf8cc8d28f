"""Running out of Python's stack, whose limit belongs to the whole process and is left alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tf2jax.errors import LimitError


@contextlib.contextmanager
def stack_guard() -> Iterator[None]:
    """For code that recurses through a model's loops and branches. It also decorates."""
    try:
        yield
    except RecursionError:
        raise LimitError(
            "The model's loops and branches are nested more deeply than Python's stack allows."
            " Raise that limit with sys.setrecursionlimit."
        ) from None
