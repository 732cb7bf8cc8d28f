"""A plain call that is laid out as an earlier one skips binding and checking its arguments."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.compiled import Compiled, new_cache
from tf2jax._api.params import as_written
from tf2jax._api.running import Finish, Runner
from tf2jax._eval.jax_internals import ArrayImpl
from tf2jax._values.precision import NARROWER, is_x64_on
from tf2jax.errors import Tf2JaxError

_ARRAYS = (ArrayImpl, np.ndarray)
_NOTHING = contextlib.nullcontext()


def _getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`itemgetter` gives a tuple only for two keys or more."""
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda xs: tuple(xs[k] for k in keys)


def _passes_as_it_is(value: Any) -> bool:
    return isinstance(value, _ARRAYS) and value.dtype not in NARROWER


@dataclasses.dataclass
class Shortcut:
    runner: Runner
    compiled: Compiled
    finish: Finish
    # From the leaves of the arguments to the function's tensors, and from params to its variables.
    tensors: Callable[[Any], tuple[Any, ...]]
    values: Callable[[Any], tuple[Any, ...]]
    is_x64: bool

    def __call__(self, params: Mapping[str, Any], leaves: Sequence[Any], rng: Any) -> Any:
        """The outputs and the params, or None if the call has to take the long way."""
        try:
            values = self.values(params)
        except KeyError:
            return None
        if {ArrayImpl}.union(map(type, values)) != {ArrayImpl} and not all(
            map(_passes_as_it_is, values)
        ):
            return None
        with jax.enable_x64(True) if self.runner.needs_x64 else _NOTHING:
            try:
                found = self.compiled(
                    values, self.tensors(leaves), rng, self.runner.result_uses is None
                )
            except (Tf2JaxError, TypeError):
                return None
            if found is None:
                return None
            results, written = found
            if written:
                written = as_written(self.runner.closure.variables, params, written, self.is_x64)
            return self.finish(results, self.is_x64), {**params, **written}


class Shortcuts:
    def __init__(self) -> None:
        self._cell = new_cache()

    def find(self, args: Any, kwargs: Any, way: Hashable) -> tuple[list[Shortcut], list[Any]]:
        """The cell that holds the shortcut for such a call once there is one, and the leaves."""
        try:
            leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
            types: list[Any] = [
                (x.shape, x.dtype) if type(x) in _ARRAYS else (type(x), x) for x in leaves
            ]
            return self._cell((way, tree, _config.label(), is_x64_on(), *types)), leaves
        except (TypeError, ValueError):  # A data frame, say, cannot be a key.
            return [], []

    def find_stage(self, runner: Runner, tensors: Sequence[np.ndarray]) -> list[Shortcut]:
        """The cell for what a stage on the host has made, which is laid out as the core wants."""
        pairs = zip(tensors, runner.inputs, strict=True)
        types = [(x.shape, *x.flat) if given.is_static else x.shape for x, given in pairs]
        return self._cell((runner, _config.label(), is_x64_on(), *types))


def shortcut(
    runner: Runner, finish: Finish, leaves: Sequence[Any], tensors: Sequence[Any]
) -> list[Shortcut]:
    """One, if the tensors of a call that has just run were its leaves, and it was compiled."""
    positions = {id(x): position for position, x in enumerate(leaves) if type(x) in _ARRAYS}
    arrays = [x for x in leaves if type(x) in _ARRAYS]
    is_plain = len(positions) == len(arrays) == len(tensors) and all(
        id(x) in positions for x in tensors
    )
    return (
        _compiled(runner, finish, tensors, [positions[id(x)] for x in tensors]) if is_plain else []
    )


def shortcut_to_stage(runner: Runner, finish: Finish, tensors: Sequence[Any]) -> list[Shortcut]:
    """One, if the core that has just run on these tensors was compiled."""
    traced = [position for position, given in enumerate(runner.inputs) if not given.is_static]
    return _compiled(runner, finish, tensors, traced)


def _compiled(
    runner: Runner, finish: Finish, tensors: Sequence[Any], traced: Sequence[int]
) -> list[Shortcut]:
    if not runner.can_compile:
        return []
    static = [position for position, given in enumerate(runner.inputs) if given.is_static]
    is_x64 = is_x64_on()
    with jax.enable_x64(is_x64 or runner.needs_x64):
        compiled = runner.compiled.find(tensors, static, is_x64)
    values = _getter(runner.compiled.keys)
    found = Shortcut(runner, compiled, finish, _getter(traced), values, is_x64)
    return [] if compiled.is_refused else [found]
