"""From named columns, which may hold strings, to the matrix that a forest reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._trees.features import Feature
from tf2jax._values.tensors import is_traced
from tf2jax.errors import InputError, InputTypeError, MissingInputError


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _number_of(feature: Feature, value: Any) -> float:
    if feature.vocabulary is None:
        return np.nan if _is_missing(value) else float(value)
    if isinstance(value, bool | np.bool_):
        value = str(value).lower()
    if isinstance(value, float | np.floating) and not _is_missing(value):
        raise TypeError(f"its categories are not floats such as {value}")
    key = b"" if _is_missing(value) else value if isinstance(value, bytes) else str(value).encode()
    return feature.vocabulary.get(key, 0) if key else np.nan


def _set_columns(feature: Feature, rows: Any) -> np.ndarray:
    columns = np.zeros((len(rows), feature.width), np.float32)
    for row, items in zip(columns, rows, strict=True):
        if isinstance(items, str | bytes):
            raise TypeError("each row must be a list of items")
        for number in [np.nan] if _is_missing(items) else (_number_of(feature, i) for i in items):
            row[-1 if np.isnan(number) else int(number) if 0 <= number < feature.size else 0] = 1
    return columns


def _columns(feature: Feature, data: Any, knows_categories: bool) -> Any:
    if feature.kind == "set":
        return _set_columns(feature, data)
    if isinstance(data, jax.Array) and feature.kind != "category":
        return data[:, None]
    if isinstance(data, jax.Array):
        if feature.vocabulary is not None:
            raise TypeError("its categories are strings, so apply fn.encode outside of `jit`")
        return data[:, None]
    if not knows_categories and getattr(getattr(data, "dtype", None), "name", "") == "category":
        raise TypeError(
            "it is a pandas category. Pass its codes to a model of XGBoost or LightGBM, and its"
            " values to one of scikit-learn"
        )
    array = np.asarray(data, object if isinstance(data, list | tuple) else None)
    if array.ndim != 1:
        raise ValueError(f"it has the shape {array.shape}, and needs one value for each row")
    if feature.kind == "category" and feature.vocabulary is not None:
        return np.array([_number_of(feature, value) for value in array], np.float32)[:, None]
    if array.dtype.kind not in "biuf":
        array = np.array([np.nan if _is_missing(value) else value for value in array], float)
    return array[:, None]


def encode(features: Sequence[Feature], data: Any, knows_categories: bool) -> Any:
    """`data` is a mapping or a data frame. Columns that are not features are left out."""
    parts = []
    for feature in features:
        if feature.name in data:
            column = data[feature.name]
        elif feature.part_of and feature.part_of[0] in data:
            column = data[feature.part_of[0]]
            column = (column if isinstance(column, jax.Array) else np.asarray(column))[
                :, feature.part_of[1]
            ]
        else:
            raise MissingInputError(f"The data lacks the feature {feature.name!r}.")
        try:
            parts.append(_columns(feature, column, knows_categories))
        except (TypeError, ValueError) as error:
            raise InputTypeError(f"The feature {feature.name!r} cannot be read: {error}.") from None
    if len(lengths := {part.shape[0] for part in parts}) > 1:
        raise InputError(f"The features have unequal numbers of rows: {lengths}.")
    if any(map(is_traced, parts)):
        # Each becomes a float first, because JAX would cut a NumPy int64 to 32 bits.
        dtype = jax.dtypes.canonicalize_dtype(np.float64)
        return jnp.concatenate([part.astype(dtype) for part in parts], 1)
    return np.concatenate(parts, 1, dtype=np.result_type(np.float32, *{p.dtype for p in parts}))
