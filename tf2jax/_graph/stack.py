"""Room on Python's stack for functions that are nested deeply.

The recursion limit belongs to the whole process. So it is raised only for a deep model, and only
until the last thread that needs the room has left it.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

from tf2jax.errors import LimitError

# Nearly all models stay within this depth, for which the default limit is ample.
_SHALLOW = 12
# A branch that JAX traces takes the most, at about 25.
_FRAMES_PER_LEVEL = 40
# Python 3.11 does not guard the C stack. This many frames fit in that of any thread.
_MOST_FRAMES = 20_000


class _Room:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = self._original = self._raised = 0

    def _enter(self, frames: int) -> None:
        with self._lock:
            if not self._users:
                self._original = sys.getrecursionlimit()
            self._users += 1
            self._raised = max(sys.getrecursionlimit(), self._original + frames)
            sys.setrecursionlimit(self._raised)

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and sys.getrecursionlimit() == self._raised:
                # This fails if the thread came in while another had raised the limit.
                with contextlib.suppress(RecursionError):
                    sys.setrecursionlimit(self._original)

    @contextlib.contextmanager
    def for_levels(self, levels: int) -> Iterator[None]:
        self._enter(min(levels * _FRAMES_PER_LEVEL, _MOST_FRAMES))
        try:
            yield
        except RecursionError:
            raise LimitError(
                "The model is nested more deeply than Python's stack allows, whatever max_nesting"
                " is."
            ) from None
        finally:
            self._leave()


_room, _nothing = _Room(), contextlib.nullcontext()


def room_for(levels: int) -> contextlib.AbstractContextManager[None]:
    """Lets the code inside recurse through so many levels of functions."""
    return _room.for_levels(levels) if levels > _SHALLOW else _nothing
