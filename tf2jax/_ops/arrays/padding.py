"""Padding, and moving blocks between the spatial axes and the batch or depth."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import as_pairs, as_vector, expect, is_negative
from tf2jax.errors import UnsupportedError


@op("Pad", "PadV2", moves_data=True)
def pad(x: Array, paddings: Static, value: Array | None = None) -> Array:
    filler = np.zeros((), x.dtype) if value is None else lax.stop_gradient(value)
    return lax.pad(x, filler, [(low, high, 0) for low, high in as_pairs(paddings, x.ndim)])


@op("MirrorPad", moves_data=True)
def mirror_pad(x: Array, paddings: Static, *, mode: str) -> Array:
    edge = {"REFLECT": 1, "SYMMETRIC": 0}[mode]
    for axis, (before, after) in enumerate(as_pairs(paddings, x.ndim)):
        if before == after == 0:
            continue
        end = x.shape[axis] - edge
        expect(
            not is_negative(end - before) and not is_negative(end - after),
            f"{mode} padding of ({before}, {after}) does not fit an axis of size {x.shape[axis]}.",
        )
        head = lax.rev(lax.slice_in_dim(x, edge, edge + before, axis=axis), [axis])
        tail = lax.rev(lax.slice_in_dim(x, end - after, end, axis=axis), [axis])
        x = lax.concatenate([head, x, tail], axis)
    return x


@op("MirrorPadGrad")
def mirror_pad_grad(grad: Array, paddings: Static, *, mode: str) -> Array:
    pairs = zip(grad.shape, as_pairs(paddings, grad.ndim), strict=True)
    unpadded = jax.ShapeDtypeStruct(tuple(size - sum(pair) for size, pair in pairs), grad.dtype)
    return jax.linear_transpose(lambda x: mirror_pad(x, paddings, mode=mode), unpadded)(grad)[0]


def _as_block(block_shape: np.ndarray, rank: int) -> tuple[int, ...]:
    block = as_vector(block_shape)
    expect(len(block) < rank, f"The block {block} has too many axes for rank {rank}.")
    expect(all(size > 0 for size in block), f"The sizes of the block {block} must be positive.")
    return block


@op("SpaceToBatchND", moves_data=True)
def space_to_batch_nd(x: Array, block_shape: Static, paddings: Static) -> Array:
    block = _as_block(block_shape, x.ndim)
    count = len(block)
    batch, rest = x.shape[0], x.shape[count + 1 :]
    x = jnp.pad(x, [(0, 0), *as_pairs(paddings, count), *[(0, 0)] * len(rest)])
    outer = [size // step for size, step in zip(x.shape[1:], block, strict=False)]
    expect(
        all(not isinstance(n, int) or n % b == 0 for n, b in zip(x.shape[1:], block, strict=False)),
        f"The padded shape {x.shape} is not a whole number of blocks {block}.",
    )
    x = x.reshape(batch, *sum(zip(outer, block, strict=True), ()), *rest)
    end = 2 * count + 1
    x = x.transpose(*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.ndim))
    return x.reshape(batch * math.prod(block), *outer, *rest)


@op("BatchToSpaceND", moves_data=True)
def batch_to_space_nd(x: Array, block_shape: Static, crops: Static) -> Array:
    block = _as_block(block_shape, x.ndim)
    count = len(block)
    batch, outer, rest = (
        x.shape[0] // math.prod(block),
        x.shape[1 : count + 1],
        x.shape[count + 1 :],
    )
    expect(
        batch * math.prod(block) == x.shape[0],
        f"A batch of {x.shape[0]} is not a whole number of blocks {block}.",
    )
    x = x.reshape(*block, batch, *outer, *rest)
    interleaved = [axis for i in range(count) for axis in (count + 1 + i, i)]
    x = x.transpose(count, *interleaved, *range(2 * count + 1, x.ndim))
    x = x.reshape(batch, *(size * step for size, step in zip(outer, block, strict=True)), *rest)
    pairs = [(0, 0), *as_pairs(crops, count), *[(0, 0)] * len(rest)]
    limits = [size - after for size, (_, after) in zip(x.shape, pairs, strict=True)]
    return lax.slice(x, [before for before, _ in pairs], limits)


@op("SpaceToBatch", moves_data=True)
def space_to_batch(x: Array, paddings: Static, *, block_size: int) -> Array:
    return space_to_batch_nd(x, np.full(2, block_size), paddings)


@op("BatchToSpace", moves_data=True)
def batch_to_space(x: Array, crops: Static, *, block_size: int) -> Array:
    return batch_to_space_nd(x, np.full(2, block_size), crops)


def _to_nhwc(x: Array, data_format: str) -> Array:
    if data_format == "NCHW_VECT_C":
        batch, groups, height, width, lanes = x.shape
        return x.transpose(0, 2, 3, 1, 4).reshape(batch, height, width, groups * lanes)
    if data_format not in ("NHWC", "NCHW"):
        raise UnsupportedError(f"The data format {data_format!r} is not supported.")
    return x if data_format == "NHWC" else x.transpose(0, 2, 3, 1)


def _from_nhwc(x: Array, data_format: str) -> Array:
    if data_format == "NCHW_VECT_C":
        return x.reshape(*x.shape[:3], x.shape[3] // 4, 4).transpose(0, 3, 1, 2, 4)
    return x if data_format == "NHWC" else x.transpose(0, 3, 1, 2)


@op("SpaceToDepth", moves_data=True)
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    x = _to_nhwc(x, data_format)
    batch, height, width, depth = x.shape
    rows, columns = height // block_size, width // block_size
    x = x.reshape(batch, rows, block_size, columns, block_size, depth).swapaxes(2, 3)
    return _from_nhwc(x.reshape(batch, rows, columns, depth * block_size**2), data_format)


@op("DepthToSpace", moves_data=True)
def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    x = _to_nhwc(x, data_format)
    batch, rows, columns, depth = *x.shape[:3], x.shape[3] // block_size**2
    x = x.reshape(batch, rows, columns, block_size, block_size, depth).swapaxes(2, 3)
    return _from_nhwc(x.reshape(batch, rows * block_size, columns * block_size, depth), data_format)
