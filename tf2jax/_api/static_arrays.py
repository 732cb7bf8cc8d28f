"""Arrays that pass through `jit` without being traced."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import numpy as np

from tf2jax._api.string_arrays import Strings
from tf2jax._formats.dtypes import STRING
from tf2jax._pickles import stored


@stored
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Constant:
    """An array that decides shapes, or holds strings."""

    shape: tuple[int, ...]
    dtype: np.dtype
    items: tuple[Any, ...] = dataclasses.field(repr=False)

    @staticmethod
    def of(array: np.ndarray) -> Constant:
        return Constant(array.shape, array.dtype, tuple(array.ravel().tolist()))

    def array(self) -> np.ndarray:
        return np.array(self.items, self.dtype).reshape(self.shape)


def for_jit(value: Any) -> Any:
    """Strings that are known at trace time, such as a forest's classes, leave `jit` as static."""
    is_text = isinstance(value, np.ndarray) and value.dtype == STRING
    return Strings(value) if is_text else value
