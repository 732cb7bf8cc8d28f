"""Setting options, and keeping JAX from reusing a trace that was made under others.

Two strings in the key of JAX's caches stand for the process's options and for the overrides. JAX
holds the second per thread, while overrides are per task, so tasks need `_WatchfulKey`.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from tf2jax import _config
from tf2jax._eval.jax_internals import TraceKey

_process_key, _override_key = TraceKey(""), TraceKey("")
_updating = threading.Lock()


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Overrides that hold in some of the thread's tasks, for as long as any of them lives.
        self.partial: weakref.WeakSet[_config.Scope] = weakref.WeakSet()


_thread = _PerThread()


class _WatchfulKey:
    """Equal to its label, unless JAX meets it in a task that has other overrides.

    JAX takes a key to equal itself without asking, so each is replaced once it has been used.
    """

    def __init__(self, label: str) -> None:
        self._label, self._is_void = label, False

    def _use(self) -> None:
        if _override_key.value is self:
            self._is_void = self._label != _config.scope().label
            _renew_override_key()

    def __hash__(self) -> int:
        self._use()
        return hash(self._label)

    def __eq__(self, other: object) -> bool:
        self._use()
        if isinstance(other, _WatchfulKey):
            other._use()
            other = None if other._is_void else other._label
        return not self._is_void and self._label == other


def _renew_override_key() -> None:
    label = _config.scope().label
    _override_key.set_for_thread(_WatchfulKey(label) if _thread.partial else label)


def _note_new_scope() -> None:
    with contextlib.suppress(RuntimeError):
        asyncio.get_running_loop()
        _thread.partial.add(_config.scope())
    _renew_override_key()


def update_config(name: str, value: Any) -> None:
    """Set an option for the whole process, or until the end of an enclosing override of it."""
    if name in _config.scope().values:
        _config.enter_scope({name: value}, is_callers=True)
        _note_new_scope()
        return
    with _updating:
        _process_key.set_for_process(_config.set_for_process(name, value))


@contextlib.contextmanager
def override_config(name: str, value: Any) -> Iterator[None]:
    """Set an option inside a `with` block, for the current thread or task only."""
    try:
        with _config.overridden({name: value}, is_callers=True):
            _note_new_scope()
            try:
                yield
            finally:
                # It leaves the set as the block ends, unless a task that began inside lives on.
                _thread.partial.add(_config.scope())
    finally:
        _renew_override_key()
