"""Options: their names, their defaults, and when each one is read."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping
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
    "tensorflow_fallback": _Option(False, _Read.AT_CONVERSION),
    "resize_bilinear_precision": _Option(
        "highest", _Read.AT_EITHER, _is_precision, "'default', 'high' or 'highest'"
    ),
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

_process_values = {name: option.default for name, option in _OPTIONS.items()}
_overrides: contextvars.ContextVar[Mapping[str, Any]] = contextvars.ContextVar("tf2jax_options")


def _option(name: str) -> _Option:
    if name not in _OPTIONS:
        raise InputError(f"Unknown option {name!r}. The options are: {', '.join(_OPTIONS)}.")
    return _OPTIONS[name]


def _validate(name: str, value: Any) -> None:
    option = _option(name)
    if not option.accepts(value):
        raise InputError(f"The option {name} takes {option.expects}, not {value!r}.")


def get_config(name: str) -> Any:
    """Return the current value of an option."""
    _option(name)
    return _overrides.get({}).get(name, _process_values[name])


def update_config(name: str, value: Any) -> None:
    """Set an option for the whole process, or until the end of an enclosing override of it."""
    _validate(name, value)
    if name in _overrides.get({}):
        _overrides.set({**_overrides.get(), name: value})
    else:
        _process_values[name] = value


def override_config(name: str, value: Any) -> contextlib.AbstractContextManager[None]:
    """Set an option inside a `with` block, for the current thread or task only."""
    return overridden({name: value})


@contextlib.contextmanager
def overridden(options: Mapping[str, Any]) -> Iterator[None]:
    """Override several options at once."""
    for name, value in options.items():
        _validate(name, value)
    token = _overrides.set({**_overrides.get({}), **options})
    try:
        yield
    finally:
        _overrides.reset(token)


def current_options() -> dict[str, Any]:
    """Every option's value now, for code that JAX runs later, such as a derivative rule."""
    return {name: get_config(name) for name in _OPTIONS}


def options_to_keep(explicit: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a function converted now carries into each of its calls."""
    for name, value in explicit.items():
        _validate(name, value)
    kept = {
        name: get_config(name)
        for name, option in _OPTIONS.items()
        if option.read is _Read.AT_CONVERSION
        or (option.read is _Read.AT_EITHER and get_config(name) != option.default)
    }
    return kept | dict(explicit)
