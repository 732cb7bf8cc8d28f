"""Joining arrays, splitting them and rolling them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Indices, Static, op
from tf2jax._ops.arrays.arguments import as_axis, as_vector, expect, is_negative, replaced
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import wrapped


@op("Pack", moves_data=True)
def pack(values: list[Array], *, axis: int) -> Array:
    return jnp.stack(values, as_axis(axis, values[0].ndim + 1))


@op("Unpack", moves_data=True)
def unpack(x: Array, *, num: int, axis: int) -> Sequence[Array]:
    axis = as_axis(axis, x.ndim)
    expect(x.shape[axis] == num, f"Axis {axis} of the shape {x.shape} must have size {num}.")
    return jnp.unstack(x, axis=axis) if num else []


@op("ConcatV2", moves_data=True)
def concat_v2(values: list[Array], axis: Static) -> Array:
    return lax.concatenate(values, as_axis(axis, values[0].ndim))


@op("Concat", moves_data=True)
def concat(axis: Static, values: list[Array]) -> Array:
    return concat_v2(values, axis)


@op("ParallelConcat", ignore=["shape"], moves_data=True)
def parallel_concat(values: list[Array]) -> Array:
    return lax.concatenate(values, 0)


@op("ConcatOffset")
def concat_offset(axis: Static, shapes: list[Array]) -> list[Array]:
    rank = len(shapes[0])
    is_joined = lax.iota(jnp.int32, rank) == as_axis(axis, rank)
    for shape in shapes[1:]:
        require(is_joined | (shape == shapes[0]), "The shapes differ beside the joined axis.")
    zeros = jnp.zeros_like(shapes[0])
    steps = [lax.select(is_joined, shape, zeros) for shape in shapes[:-1]]
    return list(itertools.accumulate(steps, initial=zeros))


@op("Split", moves_data=True)
def split(axis: Static, x: Array, *, num_split: int) -> Sequence[Array]:
    position = as_axis(axis, x.ndim)
    size = x.shape[position]
    expect(size % num_split == 0, f"An axis of size {size} has no {num_split} equal parts.")
    return lax.split(x, [size // num_split] * num_split, position)


@op("SplitV", moves_data=True)
def split_v(x: Array, size_splits: Static, axis: Static) -> Sequence[Array]:
    position, sizes = as_axis(axis, x.ndim), as_vector(size_splits)
    open_sizes = [size for size in sizes if is_negative(size)]
    expect(open_sizes in ([], [-1]), f"Only one size of {sizes} may be negative, and only -1.")
    if open_sizes:
        sizes = replaced(sizes, sizes.index(-1), x.shape[position] - sum(sizes) - 1)
    return lax.split(x, sizes, position)


@op("Roll", moves_data=True)
def roll(x: Array, shift: Indices, axis: Static) -> Array:
    shifts: tuple[Any, ...] = shift if isinstance(shift, tuple) else (shift,)
    axes = [as_axis(entry, x.ndim) for entry in as_vector(axis)]
    expect(len(shifts) == len(axes), f"There are {len(shifts)} shifts for {len(axes)} axes.")
    if x.size == 0:
        return x
    totals: dict[int, Any] = {}
    for count, position in zip(shifts, axes, strict=True):
        # TensorFlow adds up the shifts of an axis in an int32.
        total, size = totals.get(position, 0) + wrapped(count, np.int32), x.shape[position]
        total = wrapped(total, np.int32)
        if not (isinstance(total, int) and isinstance(size, int)):
            total = jnp.asarray(total).astype(np.int32)
        totals[position] = total % size
    for position, total in totals.items():
        x = jnp.roll(x, total, position)
    return x
