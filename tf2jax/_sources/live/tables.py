"""Reading the contents of a live lookup table."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._graph.ir import Table
from tf2jax._values.tables import frozen
from tf2jax.errors import UnsupportedError

_KEY_DTYPES = (tf.string, tf.int64, tf.int32)
_VALUE_DTYPES = (*_KEY_DTYPES, tf.float32, tf.float64, tf.bool)


def _can_search(handle: Any, keys: np.ndarray, default: Any) -> bool:
    try:
        tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=default)
    except tf.errors.InvalidArgumentError:
        return False
    return True


def _usable(handle: Any, keys: np.ndarray, default: Any) -> np.ndarray:
    """Which of a dense table's keys are not the markers that it refuses to look up."""
    if (is_usable := _can_search(handle, keys, default)) or len(keys) == 1:
        return np.full(len(keys), is_usable)
    return np.concatenate([_usable(handle, half, default) for half in np.array_split(keys, 2)])


def _has_dtypes(handle: Any, key: Any, value: Any) -> bool:
    try:
        keys, default = tf.zeros(0, key), tf.zeros((), value)
        tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=default)
    except tf.errors.InvalidArgumentError as error:
        return "Signature mismatch" not in error.message
    except tf.errors.FailedPreconditionError:
        pass  # Nothing has filled it.
    return True


def _is_static(handle: Any, no_keys: Any, no_values: Any) -> bool:
    try:
        tf.raw_ops.LookupTableInsertV2(table_handle=handle, keys=no_keys, values=no_values)
    except tf.errors.OpError as error:
        return isinstance(error, tf.errors.UnimplementedError)
    return False


def _export(handle: Any) -> tuple[Any, ...] | None:
    """Whether the table is static, its keys and its values."""
    try:
        size = tf.raw_ops.LookupTableSizeV2(table_handle=handle)
    except tf.errors.OpError:
        return None
    # A handle does not tell its dtypes, and an export with the wrong ones ends the process.
    for key, value in itertools.product(_KEY_DTYPES, _VALUE_DTYPES):
        if _has_dtypes(handle, key, value):
            empty = [tf.zeros(0, dtype) for dtype in (key, value)]
            is_static = _is_static(handle, *empty)
            if is_static and not size:
                return is_static, *(tensor.numpy() for tensor in empty)
            exported = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
            return is_static, *(tensor.numpy() for tensor in exported)
    return None


def live_table(name: str, handle: Any) -> Table | None:
    """The table behind a handle as it is now, or None if it is not a table's."""
    if (exported := _export(handle)) is None:
        return None
    is_static, keys, values = exported
    reserved = ()
    if keys.ndim == 2:
        # A dense table gives its buckets, and scalar values as vectors.
        if keys.shape[1] > 1:
            raise UnsupportedError("A table whose keys are vectors is not supported.")
        rows = list({key: row for row, key in enumerate(keys.ravel().tolist())}.values())
        keys, values = keys.ravel()[rows], values[rows]
        if values.shape[1] == 1 and _can_search(handle, keys[:0], values[0, 0]):
            values = values[:, 0]
        is_entry = _usable(handle, keys, values[0])
        keys, values, reserved = keys[is_entry], values[is_entry], tuple(keys[~is_entry].tolist())
    return Table(name, (), (frozen(keys), frozen(values)), reserved, is_static)
