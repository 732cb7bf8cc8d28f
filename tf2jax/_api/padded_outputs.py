"""Outputs whose size depends on traced values."""

from __future__ import annotations

import dataclasses
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from tf2jax._values.tensors import known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError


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
    return jax.tree.map(lambda x: jax.lax.slice_in_dim(x, 0, int(length), axis=axis), value.data)


def trim(outputs: Any) -> Any:
    """Cut each `Padded` in a nest to its true length. One from `vmap` becomes a list of arrays."""
    return jax.tree.map(_trimmed, outputs, is_leaf=lambda value: isinstance(value, Padded))
