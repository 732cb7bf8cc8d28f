"""The greater or the lesser of two sparse tensors, at each place where either has a value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.sparse.moving import KNOWN_STRUCTURE, check_sparse
from tf2jax._ops.sparse.rows import check_order


def _extreme(
    choose: Callable[[Array, Array], Array],
    a_indices: Static, a: Array, a_shape: Static, b_indices: Static, b: Array, b_shape: Static,
) -> list[Any]:  # fmt: skip
    for indices, values, shape in ((a_indices, a, a_shape), (b_indices, b, b_shape)):
        check_sparse(indices, values, shape)
        check_order(indices)
    expect(a_shape.size and np.array_equal(a_shape, b_shape), f"{a_shape} and {b_shape} differ.")
    places, rows = np.unique(np.concatenate([a_indices, b_indices]), axis=0, return_inverse=True)
    zeros, rows = jnp.zeros(len(places), a.dtype), rows.ravel().astype(np.int32)
    a, b = zeros.at[rows[: len(a)]].set(a), zeros.at[rows[len(a) :]].set(b)
    return [places, choose(a, b)]


for _name, _choose in (("Maximum", jnp.maximum), ("Minimum", jnp.minimum)):
    op(f"SparseSparse{_name}", needs_structure=True, limits=KNOWN_STRUCTURE)(
        functools.partial(_extreme, _choose)
    )
