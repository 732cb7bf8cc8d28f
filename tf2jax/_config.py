"""Options: their names, their defaults, and when each one is read."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import difflib
import enum
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tf2jax import _limits
from tf2jax.errors import InputError


class _Read(enum.Enum):
    AT_CONVERSION = enum.auto()
    AT_CALL = enum.auto()
    # A value set while converting sticks to the function; otherwise the call's value holds.
    AT_EITHER = enum.auto()


@dataclasses.dataclass(frozen=True)
class _Option:
    default: Any
    read: _Read
    accepts: Callable[[Any], bool] = lambda value: value in (True, False)
    expects: str = "True or False"


def _is_precision(value: Any) -> bool:
    names = ("default", "high", "highest", "bfloat16", "tensorfloat32", "float32", "fastest")
    return value is None or str(getattr(value, "name", value)).lower() in names


def _is_bound(value: Any) -> bool:
    return value is None or (isinstance(value, int) and not isinstance(value, bool) and value > 0)


_OPTIONS = {
    "strict_shape_check": _Option(True, _Read.AT_CALL),
    "strict_dtype_check": _Option(False, _Read.AT_CALL),
    "force_const_float32_to_bfloat16": _Option(False, _Read.AT_CONVERSION),
    "force_const_float64_to_bfloat16": _Option(False, _Read.AT_CONVERSION),
    "convert_custom_gradient": _Option(True, _Read.AT_CONVERSION),
    "raise_on_prevent_gradient": _Option(True, _Read.AT_CONVERSION),
    "optimize": _Option(True, _Read.AT_EITHER),
    "mixed_precision": _Option(False, _Read.AT_EITHER),
    "max_loop_iterations": _Option(None, _Read.AT_EITHER, _is_bound, "a positive int or None"),
    "max_dynamic_size": _Option(None, _Read.AT_EITHER, _is_bound, "a positive int or None"),
    "pad_features": _Option(True, _Read.AT_EITHER),
    "max_ragged_values": _Option(None, _Read.AT_EITHER, _is_bound, "a positive int or None"),
    "max_ragged_length": _Option(None, _Read.AT_EITHER, _is_bound, "a positive int or None"),
    "tensorflow_fallback": _Option(False, _Read.AT_CONVERSION),
    "resize_bilinear_precision": _Option(
        "highest", _Read.AT_EITHER, _is_precision, "'default', 'high' or 'highest'"
    ),
    "runtime_checks": _Option(True, _Read.AT_EITHER),
    "assume_32_bit_inputs": _Option(False, _Read.AT_EITHER),
    "enable_checkify_for_asserts": _Option(False, _Read.AT_EITHER),
    "xlacallmodule_strict_checks": _Option(True, _Read.AT_EITHER),
    "skip_variables_evaluation_inside_tf_tracing": _Option(False, _Read.AT_CONVERSION),
    "infer_relu_from_jax2tf": _Option(True, _Read.AT_CONVERSION),
    "infer_cumulative_reduction_from_jax2tf": _Option(True, _Read.AT_CONVERSION),
    "disable_assert_in_tensor_list_get_item": _Option(False, _Read.AT_EITHER),
    **{
        name: _Option(default, _Read.AT_EITHER, _is_bound, "a positive int or None")
        for name, default in _limits.DEFAULTS.items()
    },
}

_TRACED_LIMITS = {"max_simulated_ops"}
_process_values = {name: option.default for name, option in _OPTIONS.items()}
_process_label = [""]


@dataclasses.dataclass(frozen=True, eq=False)
class Scope:
    values: Mapping[str, Any]
    # Stands for the caller's overrides in JAX's caches, where a function stands for its own.
    label: str = ""
    thread: threading.Thread | None = None


_NO_OVERRIDES = Scope({})
_scope = contextvars.ContextVar("tf2jax_options", default=_NO_OVERRIDES)


def _option(name: str, keywords: Sequence[str] = ()) -> _Option:
    if name not in _OPTIONS:
        if close := difflib.get_close_matches(str(name), [*_OPTIONS, *keywords], n=1):
            raise InputError(f"Unknown option {name!r}. Did you mean {close[0]!r}?")
        raise InputError(f"Unknown option {name!r}. The options are: {', '.join(_OPTIONS)}.")
    return _OPTIONS[name]


def _validate(name: str, value: Any) -> None:
    option = _option(name)
    if not option.accepts(value):
        raise InputError(f"The option {name} takes {option.expects}, not {value!r}.")


def _label(values: Mapping[str, Any]) -> str:
    """Of the options that can change a trace. The other limits only refuse."""
    names = (
        name for name in sorted(values) if name not in _limits.DEFAULTS.keys() - _TRACED_LIMITS
    )
    return ", ".join(f"{name}={values[name]!r}" for name in names)


def scope() -> Scope:
    """The overrides in force. A context that was copied to another thread brings none along."""
    found = _scope.get()
    return found if found.thread in (None, threading.current_thread()) else _NO_OVERRIDES


def get_config(name: str) -> Any:
    """Return the current value of an option."""
    _option(name)
    return scope().values.get(name, _process_values[name])


def set_for_process(name: str, value: Any) -> str:
    """Returns a label of the process's options."""
    _validate(name, value)
    _process_values[name] = value
    changed = {k: v for k, v in _process_values.items() if v != _OPTIONS[k].default}
    _process_label[0] = _label(changed)
    return _process_label[0]


def label() -> tuple[str, str]:
    """Stands for the options that the caller has set, in the key of a cache."""
    return _process_label[0], scope().label


def enter_scope(options: Mapping[str, Any], is_callers: bool) -> contextvars.Token[Scope]:
    for name, value in options.items():
        _validate(name, value)
    outer = scope()
    values = {**outer.values, **options}
    if is_callers:
        return _scope.set(Scope(values, _label(values), threading.current_thread()))
    return _scope.set(Scope(values, outer.label))


@contextlib.contextmanager
def overridden(options: Mapping[str, Any], is_callers: bool = False) -> Iterator[None]:
    """Put a function's own options in force, or those that its caller chose."""
    token = enter_scope(options, is_callers)
    try:
        yield
    finally:
        _scope.reset(token)


def current_options() -> dict[str, Any]:
    """Every option's value now, for a cache's key, or for code that JAX runs later."""
    return {**_process_values, **scope().values}


def options_to_keep(explicit: Mapping[str, Any], keywords: Sequence[str] = ()) -> dict[str, Any]:
    """The options that a function converted now carries into each of its calls.

    An unknown one may be a misspelling of one of the caller's other `keywords`.
    """
    for name, value in explicit.items():
        _option(name, keywords)
        _validate(name, value)
    kept = {
        name: get_config(name)
        for name, option in _OPTIONS.items()
        if option.read is _Read.AT_CONVERSION
        or (option.read is _Read.AT_EITHER and get_config(name) != option.default)
    }
    return kept | dict(explicit)
