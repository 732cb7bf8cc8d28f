"""The arrays in the `params` of a converted function."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._api.string_arrays import Strings, without_leaves
from tf2jax._pickles import stored


@stored
class NamedArray(np.ndarray):
    """A NumPy array that remembers its variable's `name` and whether it is `trainable`."""

    name: str
    trainable: bool

    def __new__(cls, value: Any, name: str, trainable: bool) -> NamedArray:
        array = np.asarray(value).view(cls)
        array.name, array.trainable = name, trainable
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.name = getattr(source, "name", "")
        self.trainable = getattr(source, "trainable", False)

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedArray, (np.asarray(self), self.name, self.trainable)


@stored
class NamedStrings(NamedArray, Strings):
    def __new__(cls, value: Any, name: str, trainable: bool) -> NamedStrings:
        array = Strings.__new__(cls, np.array(value))
        array.name, array.trainable = name, trainable
        return array

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return NamedStrings, (np.asarray(self), self.name, self.trainable)


without_leaves(NamedStrings)
