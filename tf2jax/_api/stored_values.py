"""Params on their way back to TensorFlow's variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf2jax._api.arrays import as_strings
from tf2jax._api.binding import suggestion
from tf2jax._api.inputs import shape_fits
from tf2jax._api.params import holds_words
from tf2jax._api.structure import TensorSpec
from tf2jax._api.training import check_is_params
from tf2jax._formats.dtypes import HALF_FLOATS, STRING
from tf2jax._graph.ir import Variable
from tf2jax._values.tensors import is_traced
from tf2jax.errors import InputError, InputTypeError

# What JAX makes of TensorFlow's dtypes while x64 is off.
_NARROW = {"float64": "float32", "complex128": "complex64", "int64": "int32", "uint64": "uint32"}


def _narrow(variable: Variable) -> np.dtype:
    return np.dtype(_NARROW.get(variable.dtype.name, variable.dtype))


def _fault(variable: Variable, value: Any) -> str | None:
    if is_traced(value):
        return "is traced; store params outside of `jit` and `grad`"
    if np.ma.is_masked(value):
        return "has masked elements"
    if variable.dtype == STRING:
        value = as_strings(value, f"The param {variable.key!r}")
    if not all(hasattr(value, name) for name in ("shape", "dtype", "__array__")):
        return f"is a {type(value).__name__}, not an array"
    if holds_words(variable, value):
        return None
    fits = value.dtype in (variable.dtype, _narrow(variable)) or (
        value.dtype in HALF_FLOATS and variable.dtype in (np.float32, np.float64)
    )
    if fits and shape_fits(tuple(value.shape), variable.shape):
        return None
    given, wanted = f"{value.dtype}{list(value.shape)}", TensorSpec(variable.shape, variable.dtype)
    return f"is {given}, but its variable is {wanted!r}"


def check_params(params: Mapping[str, Any], variables: Mapping[str, Variable]) -> None:
    """Refuse, all at once, the params that no variable can take."""
    check_is_params(params)
    faults: list[str] = []
    for key, value in params.items():
        if key not in variables:
            hint = suggestion(key, variables) if len(faults) < 3 else ""
            faults.append(f"{key!r} is not a variable of the model.{hint}")
        elif fault := _fault(variables[key], value):
            faults.append(f"{key!r} {fault}.")
    if faults:
        more = [f"And {len(faults) - 20} more."] if len(faults) > 20 else []
        raise InputError("\n  ".join(["These params cannot be stored:", *faults[:20], *more]))


def in_tf_dtype(variable: Variable, value: Any, old: Any) -> np.ndarray:
    """A checked param as TensorFlow holds it. `old()` gives the value that it replaces."""
    if variable.dtype == STRING:
        return as_strings(value, f"The param {variable.key!r}")
    try:
        value = np.asarray(value)
    except RuntimeError as error:
        raise InputTypeError(f"The param {variable.key!r} cannot be read: {error}") from None
    if holds_words(variable, value):
        return np.ascontiguousarray(value).view(variable.dtype)[..., 0]
    if value.dtype in (variable.dtype, *HALF_FLOATS) or variable.dtype.kind in "iu":
        return value.astype(variable.dtype, copy=False)
    # Elements that only went through 32 bits and back keep their last digits.
    before = old()
    if before is None or before.shape != value.shape:
        return value.astype(variable.dtype)
    with np.errstate(over="ignore"):
        return np.where(before.astype(value.dtype) == value, before, value)
