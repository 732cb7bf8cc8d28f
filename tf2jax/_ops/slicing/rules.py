"""The slicing ops."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from tf2jax._eval.context import Context
from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Bounds, Indices, Static, Value, op
from tf2jax._ops.arrays.arguments import Dims, as_shape, as_vector, expect
from tf2jax._ops.slicing import windows
from tf2jax._ops.slicing.strided import Masks, select
from tf2jax._ops.slicing.windows import Span
from tf2jax._ops.variables import moved
from tf2jax._values import symbolic_ints
from tf2jax._values.checks import require
from tf2jax._values.resources import Resource
from tf2jax.errors import DynamicShapeError

_CROSSING = (
    "A slice of fixed length at a traced place, as `x[i:i + 3]`, raises if it crosses an edge."
)
_TRACED_BOUNDS = f"Under `jit`, traced bounds must be a fixed distance apart. {_CROSSING}"


def _slice_span(start: Any, size: Any, dim: Any, axis: int) -> Span:
    message = f"The slice does not fit in axis {axis} of size {dim}."
    if not isinstance(start, jax.Array):
        size = dim - start if size == -1 else size
        faults = [symbolic_ints.less(n, 0) for n in (start, size, dim - start - size)]
        expect(True not in faults, f"{message} It has start {start} and size {size}.")
    elif size == -1:
        raise DynamicShapeError("A slice from a traced start to the end has no fixed size.")
    else:
        expect(True not in (symbolic_ints.less(size, 0), symbolic_ints.less(dim, size)), message)
        require((start >= 0) & (start <= dim - size), message)
    return Span(start, size)


@op("Slice", moves_data=True)
def slice_(x: Array, begin: Indices, size: Static) -> Array:
    expect(
        isinstance(begin, tuple) and len(begin) == x.ndim and size.shape == (x.ndim,),
        f"begin and size must each have one entry for each axis of {x.shape}.",
    )
    axes = zip(begin, as_vector(size), x.shape, range(x.ndim), strict=True)
    return windows.read(x, [_slice_span(*axis) for axis in axes])


@op("StridedSlice", moves_data=True, limits=f"{PADDED_UNDER_JIT} {_CROSSING}")
def strided_slice(
    x: Array, begin: Bounds, end: Bounds, strides: Static, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    part = select(x.shape, begin, end, strides, masks)
    return windows.read(x, part.spans).reshape(part.shape)


@op("StridedSliceGrad", moves_data=True, limits=_TRACED_BOUNDS)
def strided_slice_grad(
    shape: Static, begin: Bounds, end: Bounds, strides: Static, dy: Array, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    zeros = jnp.zeros(as_shape(shape), dy.dtype)
    part = select(zeros.shape, begin, end, strides, masks)
    expect(dy.shape == tuple(part.shape), f"The gradient has shape {dy.shape}, not {part.shape}.")
    return windows.write(zeros, part.spans, dy)


def _broadcast(value: Array, shape: Dims) -> Array:
    """As NumPy does on assignment, where leading axes of size 1 may be left over."""
    extra = max(0, value.ndim - len(shape))
    expect(set(value.shape[:extra]) <= {1}, f"The value {value.shape} does not fit {shape}.")
    return jnp.broadcast_to(value.reshape(value.shape[extra:]), shape)


@op("TensorStridedSliceUpdate", moves_data=True, limits=_TRACED_BOUNDS)
def strided_slice_update(
    x: Array, begin: Bounds, end: Bounds, strides: Static, value: Array, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    part = select(x.shape, begin, end, strides, masks)
    return (
        x if 0 in part.shape else windows.write(x, part.spans, _broadcast(value, tuple(part.shape)))
    )


def _assigning(returns_handle: bool) -> Any:
    def assign(
        ctx: Context, variable: Resource, begin: Bounds, end: Bounds, strides: Static, value: Value,
        *, begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int,
        shrink_axis_mask: int,
    ) -> Resource | None:  # fmt: skip
        def updated(old: Array, value: Array) -> Array:
            return strided_slice_update(
                old, begin, end, strides, value,
                begin_mask=begin_mask, end_mask=end_mask, ellipsis_mask=ellipsis_mask,
                new_axis_mask=new_axis_mask, shrink_axis_mask=shrink_axis_mask,
            )  # fmt: skip

        ctx.write(variable, moved(ctx, updated, variable, value))
        return variable if returns_handle else None

    return assign


op("StridedSliceAssign", limits=_TRACED_BOUNDS)(_assigning(returns_handle=True))
op("ResourceStridedSliceAssign", limits=_TRACED_BOUNDS)(_assigning(returns_handle=False))
