"""Gathering and scattering, with XLA's dimension numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._stablehlo.semantics import terms
from tf2jax._stablehlo.semantics.reductions import Window
from tf2jax._stablehlo.semantics.terms import Computation
from tf2jax._values.precision import kind_of
from tf2jax._values.tensors import to_device

# The fields of XLA's message by name. Those that are empty or zero may be missing.
Numbers = Mapping[str, Any]

_SCATTERS: dict[Any, Any] = {
    terms.second: lax.scatter,
    lax.add: lax.scatter_add,
    lax.sub: lax.scatter_sub,
    lax.mul: lax.scatter_mul,
    lax.max: lax.scatter_max,
    lax.min: lax.scatter_min,
}
_BOOL_SCATTERS: dict[Any, Any] = {
    terms.second: lax.scatter,
    lax.bitwise_or: lax.scatter_max,
    lax.bitwise_and: lax.scatter_min,
}


def _vectors_last(
    indices: jax.Array, numbers: Numbers, *fields: str
) -> tuple[jax.Array, list[tuple[int, ...]]]:
    """Indices as `lax` wants them, and the fields, the last of which names axes of the indices."""
    axis = numbers.get("index_vector_dim", 0)
    *others, batching = (tuple(numbers.get(field, ())) for field in fields)
    indices = indices[..., None] if axis == indices.ndim else jnp.moveaxis(indices, axis, -1)
    return indices, [*others, tuple(dim - (dim > axis) for dim in batching)]


def gather(
    x: jax.Array, indices: jax.Array, numbers: Numbers, sizes: Sequence[Any], is_sorted: bool
) -> jax.Array:
    indices, fields = _vectors_last(
        indices, numbers, "offset_dims", "collapsed_slice_dims", "start_index_map",
        "operand_batching_dims", "start_indices_batching_dims",
    )  # fmt: skip
    dims = lax.GatherDimensionNumbers(*fields)
    return lax.gather(x, indices, dims, sizes, indices_are_sorted=is_sorted, mode="clip")


def _update_in_turn(
    arrays: Sequence[Any], targets: jax.Array, updates: Sequence[Any], computation: Computation
) -> list[jax.Array]:
    """Apply the updates one by one at their flat positions; one past the end is dropped."""

    def step(flat: list[jax.Array], entry: Any) -> tuple[list[jax.Array], None]:
        target, *new = entry
        values = computation(*(x.at[target].get(mode="clip") for x in flat), *new)
        return [x.at[target].set(v, mode="drop") for x, v in zip(flat, values, strict=True)], None

    if arrays[0].size == 0:
        return list(arrays)
    entries = [x.ravel() for x in (targets, *updates)]
    flat, _ = lax.scan(step, [x.ravel() for x in arrays], entries)
    return [x.reshape(arrays[0].shape) for x in flat]


def _flat_positions(shape: Sequence[Any]) -> jax.Array:
    return lax.iota(np.int32, math.prod(shape)).reshape(shape)


def scatter(
    arrays: Sequence[jax.Array],
    indices: jax.Array,
    updates: Sequence[jax.Array],
    computation: Computation,
    numbers: Numbers,
    is_sorted: bool,
    is_unique: bool = False,
) -> list[jax.Array]:
    indices, fields = _vectors_last(
        indices, numbers, "update_window_dims", "inserted_window_dims",
        "scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims",
    )  # fmt: skip
    x, dims = arrays[0], lax.ScatterDimensionNumbers(*fields)
    simple = _BOOL_SCATTERS if x.dtype == bool else _SCATTERS
    if len(arrays) == 1 and (function := simple.get(terms.binary_function(computation, x.dtype))):
        hints = {"indices_are_sorted": is_sorted, "unique_indices": is_unique}
        return [function(x, indices, updates[0], dims, **hints, mode="drop")]
    if x.size == 0:
        return list(arrays)
    window = (updates[0].shape[axis] for axis in dims.update_window_dims)
    single = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    sizes = [1 if axis in single else next(window) for axis in range(x.ndim)]
    places = _flat_positions(x.shape), indices, lax.GatherDimensionNumbers(*fields), sizes
    targets = lax.gather(*places, mode="fill", fill_value=-1)
    targets = jnp.where(targets < 0, x.size, targets)
    return _update_in_turn(arrays, targets, updates, computation)


def _selected_positions(x: jax.Array, select: Computation, window: Window) -> jax.Array:
    def choose(first: Any, second: Any) -> tuple[Any, ...]:
        keeps = (second[1] < 0) | ((first[1] >= 0) & select(first[0], second[0])[0])
        return tuple(lax.select(keeps, a, b) for a, b in zip(first, second, strict=True))

    operands = lax.stop_gradient(x), _flat_positions(x.shape)
    nothing = np.zeros((), x.dtype), np.int32(-1)
    layout = window.sizes, window.strides, window.padding
    positions = lax.reduce_window(operands, nothing, choose, *layout)[1]
    return jnp.where(positions < 0, x.size, positions)


def select_and_scatter(
    x: jax.Array,
    source: jax.Array,
    initial: Any,
    select: Computation,
    combine: Computation,
    window: Window,
) -> jax.Array:
    test = terms.binary_function(select, x.dtype)
    is_sum = terms.binary_function(combine, source.dtype) is lax.add
    if not (is_sum and test in (lax.ge, lax.le) and kind_of(x.dtype) == "f"):
        start = jnp.full(x.shape, to_device(initial))
        targets = _selected_positions(x, select, window)
        return _update_in_turn([start], targets, [source], combine)[0]
    # This is the gradient of a pooling, and JAX has the operation only as that.
    function, worst = (lax.max, -np.inf) if test is lax.ge else (lax.min, np.inf)
    layout = np.array(worst, x.dtype), function, window.sizes, window.strides, window.padding
    (scattered,) = jax.vjp(lambda x: lax.reduce_window(x, *layout), x)[1](source)
    is_zero = isinstance(initial, np.ndarray) and initial == 0
    return scattered if is_zero else scattered + to_device(initial)
