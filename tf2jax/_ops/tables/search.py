"""Finding keys in a table: by a dict on the host, or by bisection on the device."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._values.tables import frozen
from tf2jax._values.tensors import to_device

_indexes: dict[tuple[int, Any], Any] = {}


def _kept(keys: np.ndarray, kind: Any, build: Callable[[], Any]) -> Any:
    """An index of a table's keys, which lasts as long as they do."""
    if keys.flags.writeable or isinstance(keys.base, np.ndarray):
        return build()
    if (entry := (id(keys), kind)) not in _indexes:
        _indexes[entry] = build()
        weakref.finalize(keys, _indexes.pop, entry, None)
    return _indexes[entry]


def rows_on_host(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted key, or -1."""
    index = _kept(keys, dict, lambda: {key: row for row, key in enumerate(keys.tolist())})
    rows = map(index.get, wanted.ravel().tolist(), itertools.repeat(-1))
    return np.fromiter(rows, np.int64, wanted.size).reshape(wanted.shape)


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.argsort(keys)
    return frozen(keys[rows]), frozen(rows.astype(np.int32))


def rows_on_device(keys: Any, wanted: jax.Array) -> jax.Array:
    if isinstance(keys, np.ndarray):
        ordered, rows = map(to_device, _kept(keys, sorted, lambda: _sorted(keys)))
    else:
        rows = jnp.argsort(keys)
        ordered = keys[rows]
    if not len(rows):
        return jnp.full(wanted.shape, -1)
    places = jnp.searchsorted(ordered, wanted, method="scan_unrolled").clip(max=len(rows) - 1)
    return jnp.where(ordered[places] == wanted, rows[places], -1)


def as_set(keys: np.ndarray) -> tuple[set[bytes], int]:
    """Keys that are strings, and the length of the longest."""
    return _kept(keys, set, lambda: (set(keys), max(map(len, keys), default=0)))


def copy_of(keys: np.ndarray, values: np.ndarray, build: Callable[[], Any]) -> Any:
    """A table in another form, which is built once if both of its arrays are read-only."""
    is_lasting = (token := _kept(keys, object, object)) is _kept(keys, object, object)
    return _kept(values, token, build) if is_lasting else build()
