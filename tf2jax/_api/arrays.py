"""From whatever holds a caller's data to an array."""

from __future__ import annotations

import numbers
from typing import Any

import jax
import numpy as np

from tf2jax._api import structure
from tf2jax._values.precision import kind_of
from tf2jax._values.tensors import is_traced
from tf2jax._values.x64_arrays import WidePair
from tf2jax.errors import InputError, InputTypeError

# Arguments this small may be flags or sizes, which are worth knowing at trace time.
_MAX_FLAG_SIZE = 8
_NUMBERS = (numbers.Number, np.bool_)
_WANTED = "must be an array of numbers or of strings"


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def is_column(value: Any) -> bool:
    return hasattr(value, "to_numpy") and not is_frame(value)


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType"


def _missing_value(where: str) -> InputError:
    return InputError(
        f"{where} has a missing value, which only a floating-point input can take, as NaN."
        " Fill it in, as with fillna."
    )


def _odd_items(items: np.ndarray) -> str:
    """The first item that is neither, or else the first of the kind that there is less of."""
    kinds = [(isinstance(x, str | bytes), isinstance(x, _NUMBERS)) for x in items.flat]
    texts, numbers = np.array(kinds).T
    odd, among = ~(texts | numbers), ""
    if not texts.any() and not odd.any():
        return "numbers where strings are wanted"
    if not odd.any():
        is_numeric = numbers.sum() >= texts.sum()
        odd, among = (texts, " among numbers") if is_numeric else (numbers, " among strings")
    place = [int(i) for i in np.unravel_index(odd.argmax(), items.shape)]
    return f"{items.flat[odd.argmax()]!r:.60} at {place}{among}"


def as_strings(value: Any, where: str) -> np.ndarray:
    """Text or bytes, nested or not, as an array of `bytes` objects."""
    items = np.asarray(value, object)
    kinds = set(map(type, listed := items.ravel().tolist()))
    if kinds == {bytes}:
        return items.copy()
    if kinds == {str}:
        return np.fromiter(map(str.encode, listed), object, items.size).reshape(items.shape)

    def encoded(item: Any) -> bytes:
        if not isinstance(item, str | bytes) and getattr(item, "shape", None) == ():
            item = np.asarray(item, object).item()
        if isinstance(item, str | bytes):
            return item.encode() if isinstance(item, str) else bytes(item)
        if items.ndim and (_is_missing(item) or (isinstance(item, float) and np.isnan(item))):
            raise _missing_value(where)
        if not items.ndim:
            raise InputTypeError(f"{where} {_WANTED}, not {type(value).__name__}.")
        raise InputTypeError(f"{where} {_WANTED}, but it holds {_odd_items(items)}.")

    return np.array(list(map(encoded, items.flat)), object).reshape(items.shape)


def _to_numpy(value: Any, where: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{where} is not an array: {error}") from None


def _from_objects(value: Any, items: np.ndarray, where: str, takes_nan: bool) -> Any:
    """pandas keeps nullable numbers, mixed columns and columns of rows as Python objects."""
    if items.ndim and items.size and all(_is_row(item) for item in items.flat):
        return as_array(items.tolist(), where, takes_nan)
    if not items.ndim or not all(_is_missing(x) or isinstance(x, _NUMBERS) for x in items.flat):
        return as_strings(value, where)
    if not takes_nan and any(map(_is_missing, items.flat)):
        raise _missing_value(where)
    array = np.array([np.nan if _is_missing(item) else item for item in items.flat])
    if array.dtype == object:
        raise InputError(f"{where} has numbers that no dtype holds, such as {max(array)!r}.")
    return array.reshape(items.shape)


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def as_array(value: Any, where: str, takes_nan: bool) -> Any:
    """A JAX array, or a NumPy array of numbers or of `bytes` objects."""
    if isinstance(value, WidePair):
        return value
    if isinstance(value, jax.Array):
        is_flag = (
            kind_of(value.dtype) in "bi" and not is_traced(value) and value.size <= _MAX_FLAG_SIZE
        )
        return np.asarray(value) if is_flag and value.is_fully_addressable else value
    if type(value) is np.ndarray and value.dtype == object and value.size:
        if type(value.item(0)) in (str, bytes):
            return as_strings(value, where)
    elif type(value) is list and value and type(value[0]) in (str, bytes):
        return as_strings(value, where)
    parts = structure.leaves(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise InputError(f"{where} has masked elements. Give them a value, as with filled.")
    if any(map(is_traced, parts)):
        return jax.numpy.asarray(value)
    # NumPy's own string dtypes would drop trailing NULs, and need room for the longest string.
    if parts and isinstance(parts[0], str | bytes):
        return as_strings(value, where)
    array = _to_numpy(value, where)
    if array.dtype.kind in "SUT":
        return as_strings(value, where)
    if array.dtype == object:
        array = _from_objects(value, array, where, takes_nan)
    if array.dtype.kind in "mM":
        raise InputError(f"{where} holds times ({array.dtype}). Make them numbers or strings.")
    if not takes_nan and is_column(value) and array.dtype.kind == "f" and np.isnan(array).any():
        raise _missing_value(where)
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder("="))
    # A fresh view, so that nothing takes a caller's read-only array for a constant of the graph.
    return array if array.flags.writeable else array.view()
