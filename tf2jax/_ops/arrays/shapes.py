"""Changing an array's shape, and the order or direction of its axes."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_axis, as_shape, as_vector, expect, is_negative, replaced
from tf2jax._ops.math.half_sums import broadcast, repeated
from tf2jax._values.checks import require


@op("Reshape", moves_data=True)
def reshape(x: Array, shape: Static) -> Array:
    sizes = as_vector(shape)
    open_sizes = [size for size in sizes if is_negative(size)]
    expect(open_sizes in ([], [-1]), f"Only one size of {sizes} may be negative, and only -1.")
    if open_sizes and 0 in sizes:
        # TensorFlow finds the open size from the sizes that are not zero.
        given = math.prod(size for size in sizes if size not in (0, -1))
        missing = math.prod(size for size in x.shape if size != 0) // given
        sizes = replaced(sizes, sizes.index(-1), missing)
    return x.reshape(sizes)


@op("ExpandDims", moves_data=True)
def expand_dims(x: Array, axis: Static) -> Array:
    return lax.expand_dims(x, [as_axis(axis, x.ndim + 1)])


@op("Squeeze", moves_data=True)
def squeeze(x: Array, *, squeeze_dims: tuple[int, ...]) -> Array:
    if not squeeze_dims:
        return jnp.squeeze(x)
    return lax.squeeze(x, sorted({as_axis(axis, x.ndim) for axis in squeeze_dims}))


@op("Transpose", moves_data=True)
def transpose(x: Array, perm: Static) -> Array:
    return lax.transpose(x, [as_axis(axis, x.ndim) for axis in as_vector(perm)])


@op("ConjugateTranspose", moves_data=True)
def conjugate_transpose(x: Array, perm: Static) -> Array:
    return transpose(jnp.conj(x), perm)


@op("Tile", moves_data=True)
def tile(x: Array, multiples: Static) -> Array:
    counts = as_shape(multiples)
    expect(len(counts) == x.ndim, f"{x.ndim} multiples are needed, not {counts}.")
    pairs = list(zip(counts, x.shape, strict=True))
    copies = repeated(lambda x: lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2)), x)
    return copies.reshape([count * size for count, size in pairs])


@op("TileGrad")
def tile_grad(grad: Array, multiples: Static) -> Array:
    pairs = zip(as_shape(multiples), grad.shape, strict=True)
    tiles = grad.reshape([n for count, size in pairs for n in (count, size // count)])
    return jnp.sum(tiles, tuple(range(0, tiles.ndim, 2)), dtype=grad.dtype)


@op("BroadcastTo", moves_data=True)
def broadcast_to(x: Array, shape: Static) -> Array:
    return broadcast(x, as_shape(shape))


@op("BroadcastArgs")
def broadcast_args(first: Array, second: Array) -> Array:
    rank = max(len(first), len(second))
    a, b = (lax.pad(x, np.ones((), x.dtype), [(rank - len(x), 0, 0)]) for x in (first, second))
    require((a == b) | (a == 1) | (b == 1), "The shapes cannot be broadcast together.")
    # Unlike a choice by `a == 1`, this can be worked out for symbolic sizes.
    return jnp.maximum(a, b) * jnp.minimum(jnp.minimum(a, b), 1)


@op("BroadcastGradientArgs")
def broadcast_gradient_args(first: Static, second: Static) -> list[np.ndarray]:
    shapes = as_vector(first), as_vector(second)
    if shapes[0] == shapes[1]:
        return [np.zeros(0, np.int32)] * 2
    rank = len(lax.broadcast_shapes(*shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return [np.flatnonzero([size == 1 for size in shape]) for shape in padded]


@op("Reverse", moves_data=True)
def reverse(x: Array, dims: Static) -> Array:
    if x.ndim == 0:
        return x
    expect(dims.shape == (x.ndim,), f"{x.ndim} flags are needed, not the shape {dims.shape}.")
    return lax.rev(x, np.flatnonzero(dims).tolist())


@op("ReverseV2", moves_data=True)
def reverse_v2(x: Array, axes: Static) -> Array:
    if x.ndim == 0 or x.size == 0:
        return x
    return lax.rev(x, [as_axis(axis, x.ndim) for axis in as_vector(axes)])


@op("ReverseSequence", moves_data=True)
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    expect(
        seq_dim != batch_dim and 0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim,
        f"seq_dim={seq_dim} and batch_dim={batch_dim} must be two of the {x.ndim} axes.",
    )
    rows = jnp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    batch, steps = rows.shape[:2]
    expect(lengths.shape == (batch,), f"{batch} lengths are needed, not {lengths.shape}.")
    require((lengths >= 0) & (lengths <= steps), f"A sequence length is not in [0, {steps}].")
    step, length = lax.broadcasted_iota(lengths.dtype, (batch, steps), 1), lengths[:, None]
    source = jnp.where(step < length, length - 1 - step, step)
    rows = jnp.take_along_axis(rows, lax.expand_dims(source, range(2, x.ndim)), 1, mode="clip")
    return jnp.moveaxis(rows, (0, 1), (batch_dim, seq_dim))
