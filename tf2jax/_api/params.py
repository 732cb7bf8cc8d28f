"""Moving variables between a caller's `params` and the state of a running graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._api.inputs import Leeway, as_tensor
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Variable
from tf2jax._runtime.precision import canonical, is_narrowed, narrow
from tf2jax._runtime.resources import Resource
from tf2jax._runtime.values import from_words, to_device, to_words
from tf2jax.errors import MissingInputError


def initial_value(variable: Variable, value: np.ndarray, is_generator_state: bool) -> np.ndarray:
    """A variable's value in the form that `params` holds."""
    if is_generator_state and is_narrowed(value.dtype):
        return np.ascontiguousarray(value[..., None]).view(np.uint32)
    return narrow(value, f"The variable {variable.key!r}")


def holds_words(variable: Variable, value: Any) -> bool:
    is_wide_integer = variable.dtype in (np.int64, np.uint64) and variable.shape is not None
    return (
        is_wide_integer
        and getattr(value, "dtype", None) == np.uint32
        and value.shape == (*(variable.shape or ()), 2)
    )


def _read(variable: Variable, value: Any) -> Any:
    if holds_words(variable, value):
        return from_words(to_device(value), variable.dtype)
    spec = TensorSpec(variable.shape, variable.dtype)
    return as_tensor(value, spec, f"The param {variable.key!r}", Leeway.CONVERTIBLE, True)


def used_params(variables: Sequence[Variable], params: Mapping[str, Any]) -> dict[str, Any]:
    """The values of these variables, all of which must be there."""
    if missing := [variable.key for variable in variables if variable.key not in params]:
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        unused = params.keys() - {variable.key for variable in variables}
        raise MissingInputError(
            f"Some parameters are missing: {missing[:20]}{more}."
            + suggestion(missing[0], map(str, unused))
        )
    return {variable.key: params[variable.key] for variable in variables}


def open_variables(
    variables: Sequence[Variable], params: Mapping[str, Any]
) -> dict[Variable, Resource]:
    """A handle for each variable, holding its value from `params`."""
    return {
        variable: Resource(
            variable.key,
            variable.dtype,
            variable.is_ref,
            initial=_read(variable, params[variable.key]),
        )
        for variable in variables
    }


def as_output(value: Any, what: str) -> Any:
    """A tensor as a caller gets it: a JAX array, or a NumPy array of bytes."""
    if isinstance(value, np.ndarray):
        # `jnp.array` would compile a program for each shape, only to copy.
        return value if value.dtype == STRING else jax.numpy.asarray(narrow(value, what).copy())
    return to_device(value)


def as_written(
    params: Mapping[str, Any], handles: Mapping[Variable, Resource], written: Mapping[Resource, Any]
) -> dict[str, Any]:
    """The params that were written, each in the dtype in which it came."""
    result = {}
    for variable, handle in handles.items():
        if handle in written:
            old, new = params[variable.key], written[handle]
            if holds_words(variable, old):
                result[variable.key] = to_words(new)
                continue
            new = as_output(new, f"The variable {variable.key!r}")
            result[variable.key] = new.astype(canonical(getattr(old, "dtype", new.dtype)))
    return result
