"""A function in the mode that Flax's two switches choose."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Collection
from typing import Any

from tf2jax._api.function import AnnotatedFunction, TrainModeFunction
from tf2jax._api.program import Program
from tf2jax._api.train_mode import Mode, in_train_mode

_programs: weakref.WeakKeyDictionary[Any, dict[Any, Program]] = weakref.WeakKeyDictionary()


def switched(
    fn: AnnotatedFunction, uses_batch: bool, drops: bool, trained: Collection[str]
) -> Callable[..., Any]:
    """As in Keras, a batch norm whose params are not `trained` keeps its stored statistics."""
    original, mode = (fn._original, fn._mode) if isinstance(fn, TrainModeFunction) else (fn, Mode())
    program = getattr(original, "_program", None)
    if program is None or not (uses_batch or drops):
        return original
    frozen = frozenset(v.key for v in program.variables if v.trainable and v.key not in trained)
    found, key = _programs.setdefault(fn, {}), (uses_batch, drops, frozen)
    if key not in found:
        mode = dataclasses.replace(mode, uses_batch=uses_batch, drops=drops, frozen=frozen)
        found[key] = in_train_mode(program, mode)[0]
    return found[key]
