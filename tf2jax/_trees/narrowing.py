"""When features that `jit` may have narrowed to 32 bits could reach another leaf."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._trees.conditions import take
from tf2jax._trees.forest import Categories, Forest
from tf2jax._trees.keys import to_keys
from tf2jax._values.checks import require
from tf2jax._values.precision import LARGEST_EXACT_FLOAT32
from tf2jax._values.tensors import is_traced
from tf2jax.errors import PrecisionError

_WHAT_WORKS = (
    "Pass the features through fn.encode before `jit`; or set JAX_ENABLE_X64=1; or, if they are"
    " 32-bit from the start, set the option assume_32_bit_inputs=True."
)
_TIE = "A feature equals a threshold only once both are rounded to float32, and this model compares"


def rounded_thresholds(forest: Forest) -> np.ndarray:
    """For each feature, the sorted keys of the float32s on which rounding hides the answer."""
    is_plain = ~forest.is_leaf & ~np.isnan(forest.threshold)
    is_plain[list(forest.special)] = False
    features, values = [forest.feature[is_plain]], [forest.threshold[is_plain]]
    with np.errstate(over="ignore", under="ignore"):
        for node, test in forest.special.items():
            if isinstance(test, Categories):
                is_rounded = test.listed.astype(np.float32) != test.listed
                values.append(test.listed[is_rounded | (abs(test.listed) >= LARGEST_EXACT_FLOAT32)])
                features.append(np.full(len(values[-1]), forest.feature[node]))
        keys, _ = to_keys(np.concatenate(values).astype(np.float32))
    rows, keys = np.unique([np.concatenate(features), keys], axis=1)
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    table = np.full((forest.reading.features, places.max(initial=0) + 2), 2**31 - 1, np.int32)
    table[rows, places] = keys
    return table


def check_uncut(data: Any, x: Any, thresholds: np.ndarray | None) -> None:
    """Check the caller's `data`, and the matrix `x` if it is compared in float64."""
    for column in jax.tree.leaves(data):
        if is_traced(column) and column.dtype in (np.int32, np.uint32):
            is_small = jnp.abs(column.astype(np.float32)) < LARGEST_EXACT_FLOAT32
            message = f"A feature has large integers, which JAX may have cut. {_WHAT_WORKS}"
            require(is_small, message, PrecisionError)
    if thresholds is None:
        return

    def is_clear(row: Any, keys: jax.Array) -> jax.Array:
        return take(row, jnp.searchsorted(row, keys, method="scan_unrolled")) != keys

    keys, is_nan = to_keys(x.T.astype(np.float32))
    message = f"{_TIE} float64 features. {_WHAT_WORKS}"
    require(jax.vmap(is_clear)(thresholds, keys) | is_nan, message, PrecisionError)
