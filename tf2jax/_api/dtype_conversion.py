"""From JAX's dtypes to TensorFlow's as a function begins, and back as it ends."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._config import get_config
from tf2jax._formats.dtypes import STRING
from tf2jax._passes.demanded_bits import Need, Use
from tf2jax._values.checks import require
from tf2jax._values.precision import (
    HOW_TO_ENABLE_X64,
    LARGEST_EXACT_FLOAT32,
    NARROWER,
    fits,
    is_64_bit,
    kind_of,
)
from tf2jax._values.tensors import is_staging, is_traced, known, to_device
from tf2jax._values.x64_arrays import WidePair, kept_whole
from tf2jax.errors import PrecisionError

_WHAT_WORKS = (
    "To keep all bits, set JAX_ENABLE_X64=1, call the function outside `jit`, or call"
    " jax.jit(fn.core)(params, fn.preprocess(*inputs)). If the values always fit in 32 bits, load"
    " or convert with the option assume_32_bit_inputs=True."
)


def is_cut_quantity(given: np.dtype, wanted: np.dtype) -> bool:
    """Whether integers for a floating-point input may be the low bits of larger ones."""
    return given in (np.int32, np.uint32) and kind_of(wanted) in "fc"


def widened(value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, WidePair):
        return value.joined()
    is_due = isinstance(value, jax.Array) and (
        is_64_bit(dtype) or is_cut_quantity(value.dtype, dtype)
    )
    return value.astype(dtype) if is_due else value


def may_be_cut(value: Any, dtype: np.dtype) -> bool:
    """Whether JAX, with x64 off, may have made this argument of a 64-bit one."""
    if not is_traced(value) or value.dtype not in NARROWER.values():
        return False
    if not (is_64_bit(dtype) or is_cut_quantity(value.dtype, dtype)):
        return False
    # JAX refuses a Python int that does not fit.
    is_literal = value.weak_type and kind_of(value.dtype) == "i"
    return not (is_literal or get_config("assume_32_bit_inputs"))


def check_uncut(value: jax.Array, dtype: np.dtype, what: str, use: Use) -> None:
    """Refuse an argument that `may_be_cut`, unless that makes no difference."""
    if is_cut_quantity(value.dtype, dtype):
        message = f"{what} has large integers, and JAX cuts those to 32 bits while x64 is off."
        is_small = jnp.abs(value.astype(np.float32)) < LARGEST_EXACT_FLOAT32
        require(is_small, f"{message} Pass floats, as the model expects.", PrecisionError)
        return
    if use.need <= Need.LOW_BITS:
        return
    where = "an output" if use.node is None else use.node
    cause = f"{what} is {dtype}, which JAX makes {value.dtype} while its x64 mode is off"
    if kind_of(value.dtype) != "i":
        message = f"{cause}, and it is too large for that to hold its whole numbers."
        # An infinity may have been a finite float64.
        is_sound = ~(jnp.abs(value) >= LARGEST_EXACT_FLOAT32)
    elif use.need == Need.ALL_BITS:
        raise PrecisionError(f"{cause}, and its high bits matter to {where}. {_WHAT_WORKS}")
    else:
        most = 1 if use.need == Need.MASK else LARGEST_EXACT_FLOAT32
        message = f"{cause}. It has values beyond {most}, so its high bits may matter to {where}."
        is_sound = (value <= most) & ((value >= -most) if value.dtype.kind == "i" else True)
    require(is_sound, f"{message} {_WHAT_WORKS}", PrecisionError)


def _keeps_whole_numbers(array: Any, dtype: np.dtype) -> Any:
    if kind_of(dtype) == "i":
        return fits(array, dtype)
    with np.errstate(over="ignore"):
        return ~(abs(array) > LARGEST_EXACT_FLOAT32) | (array.astype(dtype) == array)


def _is_lost(elements: np.ndarray, dtype: np.dtype) -> bool:
    with np.errstate(over="ignore", under="ignore"):
        has_vanished = elements.any() and not elements.astype(dtype).any()
    return has_vanished or not _keeps_whole_numbers(elements, dtype).all()


def as_jax(value: Any) -> Any:
    """A tensor as a JAX array, or as a NumPy array of bytes."""
    if not isinstance(value, np.ndarray):
        return to_device(value)
    if value.dtype == STRING:
        return value
    # `jnp.asarray` would compile a program for each shape, only to copy.
    return jnp.asarray(value) if is_staging() else jax.device_put(value.copy())


def narrowed(value: Any, what: str, *, is_state: bool = False) -> Any:
    """A result in JAX's 32-bit dtype. Outside `jit`, one that does not fit is a NumPy array.

    State comes back as the next call's input, so it must not lose a whole number either.
    """
    if not is_64_bit(value.dtype):
        return as_jax(value)
    dtype, elements = NARROWER[value.dtype], None if is_traced(value) else known(value)
    if elements is not None and elements.dtype != object and not is_staging():
        if not _is_lost(elements, dtype):
            return as_jax(elements.astype(dtype))
        return kept_whole(elements.copy()) if is_state else elements.copy()
    array = value if isinstance(value, np.ndarray) else to_device(value)
    require(
        (_keeps_whole_numbers if is_state else fits)(array, dtype),
        f"{what} has a value that {dtype} cannot hold, while JAX's x64 mode is off. Outside `jit`"
        f" it comes as a NumPy array. {HOW_TO_ENABLE_X64}",
        PrecisionError,
    )
    return as_jax(array.astype(dtype))
