"""Pickles name one function, `restore`, so that the private modules are free to change.

Mark a class `@stored` if users may pickle its objects. Pickles of version 1 name modules instead,
and `tests/promises/test_pickles.py` opens samples of them.
"""

from __future__ import annotations

import copyreg
import importlib
import sys
import types
from typing import Any, TypeVar

from tf2jax.errors import UnsupportedError

T = TypeVar("T")

VERSION = 2
# What `restore` imports, in turn, until it knows a name.
_HOMES = (
    "_sources.load",
    "_sources.live.live_function",
    "_sources.live.named_array",
    "trees",
    "test_util",
    "nnx",
)
_STORED: dict[str, Any] = {}


def stored(maker: T) -> T:
    """For a class whose objects are pickled, or a function that `__reduce__` returns.

    Pickles hold its name and its fields. To change those, raise `VERSION` and migrate in `restore`.
    """
    if _STORED.setdefault(maker.__name__, maker).__module__ != maker.__module__:  # type: ignore[attr-defined]
        raise RuntimeError(f"Two stored things are named as {maker}.")
    if isinstance(maker, type):
        copyreg.pickle(maker, _reduce)
    return maker


def reduced(maker: Any, *args: Any, state: Any = None) -> tuple[Any, ...]:
    return restore, (VERSION, maker.__name__, args, state)


def _reduce(value: Any) -> tuple[Any, ...]:
    maker, args, *rest = value.__reduce_ex__(4)
    if maker.__name__ == "__newobj__":
        maker, *args = args
    return reduced(maker, *args, state=next(iter(rest), None))


def _find(name: str) -> Any:
    for home in _HOMES:
        if name not in _STORED:
            importlib.import_module(f"tf2jax.{home}")
    return _STORED[name]


def restore(version: int, name: str, args: tuple[Any, ...], state: Any) -> Any:
    if version > VERSION:
        raise UnsupportedError("A newer tf2jax wrote this pickle. Upgrade to read it.")
    maker = _find(name)
    if state is None:
        return maker(*args)
    value = maker.__new__(maker, *args)
    if hasattr(maker, "__setstate__"):
        value.__setstate__(state)
    else:
        vars(value).update(state)
    return value


class _MovedModule(types.ModuleType):
    """Version 1 named each class by its module. These modules are gone."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("ConvertedFunction", "NamedArray"):
            raise AttributeError(name)
        return _find(name)


for _name in ("tf2jax._convert.live_function", "tf2jax._convert.named_array"):
    sys.modules[_name] = _MovedModule(_name)
