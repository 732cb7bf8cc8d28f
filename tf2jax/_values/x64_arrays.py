"""64-bit arrays that survive `jit`, `device_put` and `pickle` while JAX's x64 mode is off."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._pickles import stored
from tf2jax._values.precision import NARROWER, from_words, to_words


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


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class WidePair:
    """A 64-bit array as two of JAX's: what JAX would make of it, and all of its bits."""

    narrow: Any
    words: Any
    dtype: np.dtype

    @staticmethod
    def of(array: Any) -> WidePair:
        with np.errstate(over="ignore"):
            narrow = array.astype(NARROWER[array.dtype])
        bits = array if isinstance(array, np.ndarray) else lax.stop_gradient(array)
        return WidePair(narrow, to_words(bits), array.dtype)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.narrow.shape

    def joined(self) -> Any:
        """One array again. If it is a JAX array, x64 must be on."""
        return with_lost_digits(self.narrow, from_words(self.words, self.dtype))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        on_host = WidePair(np.asarray(self.narrow), np.asarray(self.words), self.dtype)
        return np.asarray(on_host.joined(), dtype)


def _flatten(value: WideArray | WidePair) -> tuple[tuple[Any, Any], np.dtype]:
    if isinstance(value, WideArray) and value.dtype not in NARROWER:
        return (np.asarray(value), None), value.dtype
    pair = WidePair.of(np.asarray(value)) if isinstance(value, WideArray) else value
    return (pair.narrow, pair.words), pair.dtype


def _unflatten(dtype: np.dtype, leaves: Any) -> Any:
    narrow, words = leaves
    if dtype not in NARROWER:
        return narrow
    is_whole = (
        isinstance(narrow, np.ndarray)
        and isinstance(words, np.ndarray)
        and (narrow.dtype, words.dtype) == (NARROWER[dtype], np.uint32)
        and words.shape == (*narrow.shape, dtype.itemsize // 4)
    )
    pair = WidePair(narrow, words, dtype)
    return np.asarray(pair).view(WideArray) if is_whole else pair


jax.tree_util.register_pytree_node(WideArray, _flatten, _unflatten)
jax.tree_util.register_pytree_node(WidePair, _flatten, _unflatten)


@stored
def kept_whole(array: Any) -> WideArray | WidePair:
    return array.view(WideArray) if isinstance(array, np.ndarray) else WidePair.of(array)
