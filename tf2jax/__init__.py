"""TensorFlow models as pure JAX functions."""

from __future__ import annotations

import importlib
import threading
from typing import TYPE_CHECKING, Any

from tf2jax import _pickles, errors  # noqa: F401 - old pickles need the first
from tf2jax._config import get_config
from tf2jax._version import __version__
from tf2jax.errors import MissingInputError, Tf2JaxError

if TYPE_CHECKING:
    from tf2jax._api.composites import Ragged, Sparse
    from tf2jax._api.function import AnnotatedFunction
    from tf2jax._api.options import override_config, update_config
    from tf2jax._api.padded_outputs import Padded, trim
    from tf2jax._api.rules import register_op, supported_ops
    from tf2jax._api.string_arrays import Strings
    from tf2jax._eval.registry import Static
    from tf2jax._port.entry import port
    from tf2jax._save.entry import save
    from tf2jax._save.functions.entry import save_function
    from tf2jax._sources.live.entry import (
        convert,
        convert_from_restored,
        convert_functional,
        convert_functional_from_restored,
    )
    from tf2jax._sources.load import load

__all__ = [
    "AnnotatedFunction",
    "MissingInputError",
    "Padded",
    "Ragged",
    "Sparse",
    "Static",
    "Strings",
    "Tf2JaxError",
    "__version__",
    "convert",
    "convert_from_restored",
    "convert_functional",
    "convert_functional_from_restored",
    "errors",
    "get_config",
    "load",
    "override_config",
    "port",
    "register_op",
    "save",
    "save_function",
    "supported_ops",
    "trim",
    "update_config",
]

# These import JAX, which takes a while, so each is imported when it is first used.
_LAZY = {
    "AnnotatedFunction": "_api.function",
    "Padded": "_api.padded_outputs",
    "Ragged": "_api.composites",
    "Sparse": "_api.composites",
    "Static": "_eval.registry",
    "Strings": "_api.string_arrays",
    "convert": "_sources.live.entry",
    "convert_from_restored": "_sources.live.entry",
    "convert_functional": "_sources.live.entry",
    "convert_functional_from_restored": "_sources.live.entry",
    "load": "_sources.load",
    "override_config": "_api.options",
    "port": "_port.entry",
    "register_op": "_api.rules",
    "save": "_save.entry",
    "save_function": "_save.functions.entry",
    "supported_ops": "_api.rules",
    "trim": "_api.padded_outputs",
    "update_config": "_api.options",
}

# JAX's modules import each other, so threads that enter them by different doors would see some
# of them half made.
_importing = threading.RLock()


def _import(module: str) -> Any:
    with _importing:
        return importlib.import_module(f"tf2jax.{module}")


def __getattr__(name: str) -> Any:
    if name in ("nnx", "test_util", "trees"):
        return _import(name)
    if name not in _LAZY:
        raise AttributeError(f"module 'tf2jax' has no attribute {name!r}")
    globals()[name] = getattr(_import(_LAZY[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
