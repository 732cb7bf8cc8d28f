"""Arrays of strings that JAX's transformations pass by."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any

import jax
import numpy as np

from tf2jax._api.arrays import as_strings
from tf2jax._formats.dtypes import STRING
from tf2jax._pickles import stored


@stored
class Strings(np.ndarray):
    """A read-only NumPy array of `bytes`, which is a pytree without leaves.

    So `jit`, `grad` and optimisers leave it as it is, and other strings compile a function again.

    Args:
        value: Text or bytes, nested or not.
    """

    def __new__(cls, value: Any) -> Any:
        if type(whole := _viewed(value)) is cls:
            return whole
        items = as_strings(value, "The value")
        array = super().__new__(cls, items.shape, STRING)
        array[...], array.flags.writeable = items, False
        return array

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Strings, (np.asarray(self),)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    @functools.cached_property
    def _digest(self) -> bytes:
        items = self.ravel().tolist()
        sizes = np.array([self.ndim, *self.shape, *map(len, items)], np.int64)
        return hashlib.sha256(b"".join([sizes.tobytes(), *items])).digest()


def _viewed(value: Any) -> Strings | None:
    """The `Strings` that an array is, or shows all of. A copy of one may have been written to."""
    base = getattr(value, "base", None)
    owner = value if base is None else base
    if not isinstance(owner, Strings) or owner.flags.writeable or not owner.flags.owndata:
        return None
    return owner if (value.shape, value.strides) == (owner.shape, owner.strides) else None


def is_checked(value: Any) -> bool:
    """Whether it is known to hold only `bytes`, with no look at each of them."""
    return _viewed(value) is not None


@dataclasses.dataclass(frozen=True)
class Contents:
    """Equal for equal strings, at a cost that does not grow with their number."""

    digest: bytes = dataclasses.field(repr=False)
    array: Strings = dataclasses.field(compare=False)

    @staticmethod
    def of(value: Any) -> Contents:
        array = Strings(value) if (whole := _viewed(value)) is None else whole
        return Contents(array._digest, array)


def _flatten(value: Strings) -> tuple[tuple[Any, ...], Contents | None]:
    is_text = value.dtype == STRING  # `astype` keeps the class.
    return ((), Contents.of(value)) if is_text else ((np.asarray(value),), None)


def without_leaves(kind: type[Strings]) -> None:
    jax.tree_util.register_pytree_node(
        kind, _flatten, lambda contents, leaves: contents.array if contents else leaves[0]
    )


without_leaves(Strings)
