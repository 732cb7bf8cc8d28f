"""Moving variables between a caller's `params` and the state of a running graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api import dtype_conversion
from tf2jax._api.binding import suggestion
from tf2jax._api.inputs import Leeway, as_tensor
from tf2jax._api.string_arrays import Strings
from tf2jax._api.structure import TensorSpec
from tf2jax._eval.jax_internals import ArrayImpl
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Variable
from tf2jax._values.precision import (
    NARROWER,
    canonical,
    from_words,
    is_64_bit,
    is_narrowed,
    narrow,
    to_words,
)
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import is_staging, is_traced, to_device, to_static
from tf2jax._values.x64_arrays import WideArray, WidePair, kept_whole, with_lost_digits
from tf2jax.errors import MissingInputError


def initial_value(variable: Variable, value: np.ndarray, is_generator_state: bool) -> np.ndarray:
    """A variable's value in the form that `params` holds."""
    if variable.dtype == STRING:
        return Strings(value)
    if is_generator_state and is_narrowed(value.dtype):
        return to_words(value)
    return narrow(value, f"The variable {variable.key!r}")


def holds_words(variable: Variable, value: Any) -> bool:
    is_wide_integer = variable.dtype in (np.int64, np.uint64) and variable.shape is not None
    return (
        is_wide_integer
        and getattr(value, "dtype", None) == np.uint32
        and value.shape == (*(variable.shape or ()), 2)
    )


def loses_digits(value: np.ndarray) -> bool:
    """Whether a variable's stored value differs from the float32 that stands for it in `params`."""
    if not is_narrowed(value.dtype) or value.dtype.kind not in "fc":
        return False
    with np.errstate(over="ignore"):
        return not np.array_equal(value.astype(canonical(value.dtype)), value, equal_nan=True)


def _read(variable: Variable, value: Any, original: np.ndarray | None) -> Any:
    if holds_words(variable, value):
        return from_words(value if is_traced(value) else np.asarray(value), variable.dtype)
    spec = TensorSpec(variable.shape, variable.dtype)
    tensor = as_tensor(value, spec, f"The param {variable.key!r}", Leeway.CONVERTIBLE, True)
    tensor = dtype_conversion.widened(tensor, variable.dtype)
    if original is None or original.shape != tensor.shape:
        return tensor
    narrow = NARROWER[original.dtype]
    is_rounded = getattr(value, "dtype", None) == narrow
    return with_lost_digits(tensor.astype(narrow), original) if is_rounded else tensor


def used_params(variables: Sequence[Variable], params: Mapping[str, Any]) -> dict[str, Any]:
    """The values of these variables, all of which must be there."""
    if missing := [variable.key for variable in variables if variable.key not in params]:
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        unused = params.keys() - {variable.key for variable in variables}
        raise MissingInputError(
            f"Some parameters are missing: {missing[:20]}{more}. Pass all the params that came"
            " with this function; after fn.split, that is `trainable | state`."
            + suggestion(missing[0], map(str, unused))
        )
    return {variable.key: params[variable.key] for variable in variables}


def for_jit(variables: Sequence[Variable], params: Mapping[str, Any]) -> list[Any]:
    """The variables' values, converted first wherever `jit` would cut or refuse them."""

    def value(variable: Variable) -> Any:
        given = params[variable.key]
        if variable.dtype == STRING:
            return Strings(_read(variable, given, None))
        is_array = isinstance(given, np.ndarray | jax.Array | WidePair)
        is_safe = is_array and (given.dtype == variable.dtype or not is_64_bit(given.dtype))
        return given if is_safe else _read(variable, given, None)

    return list(map(value, variables))


def open_variables(
    variables: Sequence[Variable], params: Mapping[str, Any], originals: Mapping[str, np.ndarray]
) -> dict[Variable, Resource]:
    """A handle for each variable, holding its value from `params`."""
    return {
        variable: Resource(
            variable.key,
            variable.dtype,
            variable.is_ref,
            initial=_read(variable, params[variable.key], originals.get(variable.key)),
        )
        for variable in variables
    }


def _like(variable: Variable, old: Any, new: Any, is_x64: bool) -> Any:
    if variable.dtype == STRING:
        # Where it can, it stays a leaf, which a checkpointer stores or refuses but never skips.
        return (Strings if is_staging() else np.array)(to_static(new, variable.key))
    is_same = (
        type(new) is ArrayImpl and type(old) is ArrayImpl and jax.typeof(new) == jax.typeof(old)
    )
    if is_same and not is_64_bit(new.dtype):
        return new
    if new.dtype != variable.dtype and NARROWER.get(variable.dtype) == new.dtype:
        new = new.astype(variable.dtype)  # A compiled call has narrowed it.
    if holds_words(variable, old):
        return dtype_conversion.as_jax(
            to_words(new if isinstance(new, np.ndarray) else to_device(new))
        )
    if isinstance(old, WideArray | WidePair) and is_64_bit(new.dtype):
        return kept_whole(new.copy() if isinstance(new, np.ndarray) else to_device(new))
    dtype = np.dtype(getattr(old, "dtype", new.dtype))
    dtype = dtype if is_x64 else NARROWER.get(dtype, dtype)
    if is_64_bit(dtype):
        return dtype_conversion.as_jax(new).astype(dtype)
    new = dtype_conversion.narrowed(new, f"The variable {variable.key!r}", is_state=True)
    return new if isinstance(new, WideArray) else new.astype(dtype)


def as_written(
    variables: Sequence[Variable],
    params: Mapping[str, Any],
    written: Mapping[str, Any],
    is_x64: bool,
) -> dict[str, Any]:
    """The params that were written, each in the form in which it came."""
    changed = (variable for variable in variables if variable.key in written)
    return {v.key: _like(v, params[v.key], written[v.key], is_x64) for v in changed}
