"""TensorFlow's 64-bit types under JAX's x64 setting."""

from __future__ import annotations

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._graph.ir import Node
from tf2jax.errors import PrecisionError

HOW_TO_ENABLE_X64 = (
    'Turn x64 on with jax.config.update("jax_enable_x64", True) at start-up, or JAX_ENABLE_X64=1.'
)
# What JAX makes of each 64-bit dtype while x64 is off.
NARROWER: dict[np.dtype, np.dtype] = {
    np.dtype(np.int64): np.dtype(np.int32),
    np.dtype(np.uint64): np.dtype(np.uint32),
    np.dtype(np.float64): np.dtype(np.float32),
    np.dtype(np.complex128): np.dtype(np.complex64),
}
# Up to here float32 holds every whole number.
LARGEST_EXACT_FLOAT32 = 2**24


def is_x64_on() -> bool:
    return jax.config.jax_enable_x64  # type: ignore[attr-defined]


def is_64_bit(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype in NARROWER


def has_64_bits(node: Node) -> bool:
    """Whether a node declares a 64-bit type, for an input or for an output."""
    attrs = (value if isinstance(value, tuple) else (value,) for value in node.attrs.values())
    return any(map(is_64_bit, itertools.chain(node.dtypes or (), *attrs)))


def canonical(dtype: Any) -> np.dtype:
    """The dtype in which JAX holds values of a TensorFlow dtype."""
    dtype = np.dtype(dtype)
    return dtype if is_x64_on() else NARROWER.get(dtype, dtype)


def is_narrowed(dtype: Any) -> bool:
    return canonical(dtype) != dtype


def kind_of(dtype: Any) -> str:
    """NumPy's kind, with ml_dtypes' types sorted in and unsigned integers counted as "i"."""
    if np.dtype(dtype).kind in "bcO" or np.dtype(dtype).names:
        return np.dtype(dtype).kind
    if jnp.issubdtype(dtype, jnp.integer):
        return "i"
    return "f" if jnp.issubdtype(dtype, jnp.floating) else np.dtype(dtype).kind


def fits(array: Any, dtype: np.dtype) -> Any:
    """Whether each element of a NumPy or JAX array is in the range of a narrower dtype."""
    if kind_of(dtype) == "i":
        own, limits = jnp.iinfo(array.dtype), jnp.iinfo(dtype)
        low, high = np.array([max(own.min, limits.min), min(own.max, limits.max)], array.dtype)
        return (array >= low) & (array <= high)
    xp = np if isinstance(array, np.ndarray) else jnp
    with np.errstate(over="ignore"):
        return xp.isfinite(array.astype(dtype)) | ~xp.isfinite(array)


def narrow(array: np.ndarray, what: str) -> np.ndarray:
    """Cast to the dtype that JAX would use, refusing values beyond its range."""
    dtype = canonical(array.dtype)
    if dtype != array.dtype and not (is_inside := fits(array, dtype)).all():
        raise PrecisionError(
            f"{what} holds {array[~is_inside].flat[0]}, which would overflow {dtype} while"
            f" JAX's x64 mode is off. {HOW_TO_ENABLE_X64}"
        )
    return array.astype(dtype, copy=False)


def to_words(array: Any) -> Any:
    """The bits of a 64-bit NumPy or JAX array, as uint32 on a last axis, lowest first."""
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(np.asarray(array)[..., None]).view(np.uint32)
    return array[..., None].view(np.uint32)


def from_words(words: Any, dtype: Any) -> Any:
    """The inverse of `to_words`."""
    if isinstance(words, np.ndarray):
        return np.ascontiguousarray(words).view(dtype)[..., 0]
    if words.shape[-1] != 2:
        return words.view(dtype)[..., 0]
    # A cast of bits to another width does not export with open sizes.
    low, high = (words[..., i].astype(np.uint64) for i in range(2))
    return jax.lax.bitcast_convert_type(low | (high << np.uint64(32)), dtype)
