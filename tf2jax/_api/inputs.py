"""Checking what a caller passes against what a trace expects."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tf2jax._api import structure
from tf2jax._api.arrays import as_array, is_column, is_frame
from tf2jax._api.composites import Ragged, Sparse, as_composite
from tf2jax._api.dtype_conversion import is_cut_quantity
from tf2jax._api.string_arrays import is_checked
from tf2jax._api.structure import TensorSpec
from tf2jax._config import get_config
from tf2jax._formats.dtypes import BFLOAT16, STRING, dtype_name
from tf2jax._values import bfloat16
from tf2jax._values.precision import canonical, is_narrowed, kind_of
from tf2jax._values.tensors import is_traced
from tf2jax._values.x64_arrays import WidePair
from tf2jax.errors import InputError, InputTypeError, MissingInputError


class Leeway(enum.IntEnum):
    """How far an argument's dtype may be from the expected one."""

    EXACT = enum.auto()
    # Equal once both are narrowed as JAX does, or a Python number of the same kind.
    SAME_IN_JAX = enum.auto()
    CONVERTIBLE = enum.auto()


# Each kind converts to those after it without losing what a number means.
_KIND_ORDER = "bifc"
_LITERAL_TYPES = (bool, int, float, complex, list, tuple)


def shape_fits(shape: tuple[Any, ...], expected: tuple[int | None, ...] | None) -> bool:
    return expected is None or (
        len(shape) == len(expected)
        and all(want is None or got == want for got, want in zip(shape, expected, strict=True))
    )


def _keeps_its_values(array: Any, dtype: np.dtype, is_literal: bool) -> bool:
    source, target = kind_of(array.dtype), kind_of(dtype)
    if source not in _KIND_ORDER or target not in _KIND_ORDER:
        return False
    if isinstance(array, np.ndarray) and array.size == 0:
        return True
    if source == "i" and target in "bi":
        if isinstance(array, np.ndarray):
            return bool(np.all(array.astype(dtype) == array))
        is_roomy = dtype.kind == array.dtype.kind == "i" and dtype.itemsize >= 4
        return np.can_cast(array.dtype, dtype) or (target == "i" and (is_literal or is_roomy))
    return _KIND_ORDER.index(source) <= _KIND_ORDER.index(target)


def as_tensor(value: Any, spec: TensorSpec, where: str, leeway: Leeway, check_shape: bool) -> Any:
    """`value` on the host if it was, and otherwise on the device.

    It has the spec's dtype, unless it is on the device and `widened` has yet to see it.
    """
    takes_nan = kind_of(spec.dtype) in "fc"
    array = np.asarray(value) if is_checked(value) else as_array(value, where, takes_nan)
    if is_column(value) and array.ndim == 1 and (spec.shape or ())[1:] == (1,):
        # Keras gives each scalar feature the shape [batch, 1].
        array = array[:, None]
    if spec.dtype == STRING and isinstance(array, np.ndarray) and array.size == 0:
        array = array.astype(STRING)
    if check_shape and not shape_fits(array.shape, spec.shape):
        lacks_batch = shape_fits((1, *array.shape), spec.shape)
        raise InputError(
            f"{where} has an incompatible input shape: {tuple(array.shape)}, expected {spec!r}."
            + " For a single example, add a batch axis, as in x[None]." * lacks_batch
        )
    if array.dtype == spec.dtype or (
        array.dtype == BFLOAT16 and bfloat16.stands_in_for(spec.dtype)
    ):
        return array.astype(array.dtype) if getattr(array, "weak_type", False) else array
    is_literal = getattr(value, "weak_type", False) or type(value) in _LITERAL_TYPES
    is_same = canonical(array.dtype) == canonical(spec.dtype) or (
        is_literal and kind_of(array.dtype) == kind_of(spec.dtype)
    )
    needed = Leeway.SAME_IN_JAX if is_same else Leeway.CONVERTIBLE
    if (
        leeway < needed
        or STRING in (array.dtype, spec.dtype)
        or not _keeps_its_values(array, spec.dtype, is_literal)
    ):
        if STRING in (array.dtype, spec.dtype):
            remedy = "Pass str or bytes." if spec.dtype == STRING else "Pass numbers, not strings."
        else:
            remedy = f"If that is intended, cast it with .astype({dtype_name(spec.dtype)!r})."
        raise InputError(
            f"{where} has an incompatible input dtype: {dtype_name(array.dtype)}, expected"
            f" {spec!r}. {remedy}"
        )
    if isinstance(array, WidePair):
        raise InputError(f"{where} has the dtype {array.dtype}, expected {spec!r}.")
    must_wait = isinstance(array, jax.Array) and is_narrowed(spec.dtype)
    must_wait |= is_traced(array) and not is_literal and is_cut_quantity(array.dtype, spec.dtype)
    return array if must_wait else array.astype(spec.dtype)


def _check_literal(value: Any, expected: Any, where: str) -> None:
    if is_traced(value):
        raise InputError(
            f"{where} is traced, but the function was made for the literal value {expected!r}."
            " Bind it with functools.partial before `jit`, or mark it as static."
        )
    if value is expected:
        return
    is_scalar = (
        np.ndim(value) == 0 if hasattr(value, "shape") else structure.children(value) is None
    )
    if not (is_scalar and (value == expected or (value != value and expected != expected))):
        raise InputError(
            f"{where} has an unexpected literal value {value!r}; the function was made for"
            f" {expected!r}."
        )


def match(value: Any, expected: Any, where: str, leeway: Leeway, check_shape: bool) -> list[Any]:
    """The tensors in `value`, flattened, if it is laid out as `expected`."""
    if isinstance(expected, TensorSpec):
        return [as_tensor(value, expected, where, leeway, check_shape)]
    wanted = structure.children(expected)
    if wanted is None:
        _check_literal(value, expected, where)
        return []
    if isinstance(expected, Ragged | Sparse):
        value = as_composite(value, expected, where)
    if isinstance(expected, Mapping) and is_frame(value):
        value = {key: value[key] for key in wanted if key in value.columns}
    given = structure.children(value)
    if given is None:
        raise InputTypeError(
            f"{where} must be laid out as {expected!r}, not {type(value).__name__}."
        )
    if missing := [key for key in wanted if key not in given]:
        raise MissingInputError(f"{where} lacks the item {missing[0]!r}; expected {expected!r}.")
    if extra := [key for key in given if key not in wanted]:
        raise InputTypeError(f"{where} has the unknown item {extra[0]!r}; expected {expected!r}.")
    return [
        tensor
        for key, item in wanted.items()
        for tensor in match(given[key], item, f"{where}[{key!r}]", leeway, check_shape)
    ]


def most_leeway() -> Leeway:
    return Leeway.SAME_IN_JAX if get_config("strict_dtype_check") else Leeway.CONVERTIBLE


def as_key(rng: Any) -> Any:
    dtype = getattr(rng, "dtype", None)
    if rng is None or (
        dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) and rng.shape == ()
    ):
        return rng
    if dtype == np.uint32 and rng.ndim == 1:
        return jax.random.wrap_key_data(rng)
    raise InputTypeError(f"rng must be one JAX key, such as jax.random.key(0), not {rng!r}.")
