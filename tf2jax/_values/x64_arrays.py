"""64-bit arrays that survive `jit`, `device_put` and `pickle` while JAX's x64 mode is off."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._pickles import stored
from tf2jax._values.checks import require
from tf2jax._values.precision import NARROWER, from_words, to_words
from tf2jax.errors import PrecisionError

_CHANGED = (
    "A 64-bit array was changed through the 32-bit leaves that hold it. `jax.tree.map` may only"
    " move its elements, or pad it with zeros. Compute on it with NumPy, outside `jit`."
)


def with_lost_digits(narrow: Any, exact: Any) -> Any:
    """`exact` wherever it rounds to `narrow`, and `narrow` elsewhere, whose derivative it has."""
    xp = np if isinstance(narrow, np.ndarray) and isinstance(exact, np.ndarray) else jnp
    with np.errstate(over="ignore"):
        is_unchanged, widened = exact.astype(narrow.dtype) == narrow, narrow.astype(exact.dtype)
    if xp is np or exact.dtype.kind in "iu":
        return xp.where(is_unchanged, exact, widened)
    return _with_derivative_of(jnp.where(is_unchanged, exact, lax.stop_gradient(widened)), widened)


@jax.custom_jvp
def _with_derivative_of(value: jax.Array, other: jax.Array) -> jax.Array:
    return value


_with_derivative_of.defjvp(lambda xs, tangents: (_with_derivative_of(*xs), tangents[1]))


@stored
class WideArray(np.ndarray):
    """A 64-bit NumPy array that JAX takes as a `WidePair`, and so does not cut."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return kept_whole, (np.asarray(self),)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.dtype in NARROWER:
            return array.view(WideArray)
        return array[()] if return_scalar else array.view(np.ndarray)


def _scrambled(words: Sequence[Any]) -> tuple[Any, ...]:
    """Its own inverse. Arithmetic on all leaves of a pair then breaks their agreement."""
    with np.errstate(over="ignore"):
        return (words[0] ^ (words[1] * np.uint32(0x9E3779B1)), *words[1:])


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class WidePair:
    """A 64-bit array as what JAX would make of it, and all of its bits in 32-bit words.

    All leaves have the array's shape, so `jax.tree.map` can slice, stack, reshape and pad it.
    """

    narrow: Any
    words: tuple[Any, ...]
    dtype: np.dtype

    @staticmethod
    def of(array: Any) -> WidePair:
        with np.errstate(over="ignore"):
            narrow = array.astype(NARROWER[array.dtype])
        bits = to_words(array if isinstance(array, np.ndarray) else lax.stop_gradient(array))
        return WidePair.of_bits(narrow, bits, array.dtype)

    @staticmethod
    def of_bits(narrow: Any, bits: Any, dtype: np.dtype) -> WidePair:
        words = _scrambled([bits[..., i] for i in range(bits.shape[-1])])
        is_host = isinstance(bits, np.ndarray)
        return WidePair(narrow, tuple(map(np.asarray, words)) if is_host else words, dtype)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.narrow.shape

    def joined(self) -> Any:
        """One array again. If it is a JAX array, x64 must be on."""
        leaves = (self.narrow, *self.words)
        xp = np if all(isinstance(x, np.ndarray) for x in leaves) else jnp
        if any(x.dtype != np.uint32 or x.shape != self.shape for x in self.words):
            raise PrecisionError(_CHANGED)
        exact = from_words(xp.stack(_scrambled(self.words), -1), self.dtype)
        if self.dtype.kind in "fc":
            return with_lost_digits(self.narrow, exact)
        require(exact.astype(self.narrow.dtype) == self.narrow, _CHANGED, PrecisionError)
        return exact

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        on_host = WidePair(np.asarray(self.narrow), tuple(map(np.asarray, self.words)), self.dtype)
        return np.asarray(on_host.joined(), dtype)


def _flatten(value: WideArray | WidePair) -> tuple[tuple[Any, ...], np.dtype]:
    if isinstance(value, WideArray) and value.dtype not in NARROWER:
        return (np.asarray(value),), value.dtype
    pair = WidePair.of(np.asarray(value)) if isinstance(value, WideArray) else value
    return (pair.narrow, *pair.words), pair.dtype


def _unflatten(dtype: np.dtype, leaves: Any) -> Any:
    narrow, *words = leaves
    if dtype not in NARROWER:
        return narrow
    pair = WidePair(narrow, tuple(words), dtype)
    if all(isinstance(x, np.ndarray) for x in leaves) and narrow.dtype == NARROWER[dtype]:
        # Leaves that are something else, such as masks or counts, stay a pair.
        with contextlib.suppress(PrecisionError):
            return np.asarray(pair).view(WideArray)
    return pair


jax.tree_util.register_pytree_node(WideArray, _flatten, _unflatten)
jax.tree_util.register_pytree_node(WidePair, _flatten, _unflatten)


@stored
def kept_whole(array: Any) -> WideArray | WidePair:
    return array.view(WideArray) if isinstance(array, np.ndarray) else WidePair.of(array)
