"""Outputs whose size depends on traced values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from tf2jax._pickles import stored
from tf2jax._values.padded import PaddedTensor
from tf2jax._values.tensors import Restricted, is_tensor, is_traced, known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError, UnsupportedError


@stored
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Padded:
    """An output with a size that the data decide, as a function returns it under `jit` or `vmap`.

    Attributes:
        data: The output, followed along `axis` by zeros.
        length: Its true size on that axis.
        axis: The padded axis, counted from the end, so that `vmap` leaves it right.
    """

    data: jax.Array
    length: jax.Array
    axis: int = dataclasses.field(metadata={"static": True})


def as_output(value: Any, what: str, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, PaddedTensor):
        return Padded(convert(value.filled(0)), value.length, value.axis - len(value.shape))
    if isinstance(value, Restricted):
        raise value.refusal()
    if not is_tensor(value):
        raise UnsupportedError(f"{what} is {value!r}, and only tensors can be returned.")
    return convert(value)


def _trimmed(value: Any) -> Any:
    if not isinstance(value, Padded):
        return value
    length = known(value.length)
    if length is None:
        raise DynamicShapeError("trim needs the true lengths, so call it outside `jit` and `vmap`.")
    if np.ndim(length):
        rows = (jax.tree.map(itemgetter(i), value) for i in range(len(length)))
        return list(map(_trimmed, rows))
    if length < 0:
        raise InvalidArgumentError("A check failed in the exported function that made this output.")
    axis = len(value.data.shape) + value.axis
    return jax.tree.map(lambda x: _first_rows(x, axis, int(length)), value.data)


def _first_rows(array: Any, axis: int, count: int) -> Any:
    if is_traced(array) or len(getattr(array, "devices", tuple)()) > 1:
        return jax.lax.slice_in_dim(array, 0, count, axis=axis)
    # JAX would compile a slice for each length.
    rows = np.asarray(array)[(slice(None),) * axis + (slice(count),)]
    is_committed = getattr(array, "committed", False)
    return jax.device_put(rows.copy(), array.sharding if is_committed else None)


def trim(outputs: Any) -> Any:
    """Cut each `Padded` in a nest to its true length. One from `vmap` becomes a list of arrays."""
    return jax.tree.map(_trimmed, outputs, is_leaf=lambda value: isinstance(value, Padded))
