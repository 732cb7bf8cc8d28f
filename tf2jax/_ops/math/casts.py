"""Converting a tensor's values, or reinterpreting its bits, as another dtype."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import is_complex, is_inexact, with_tangents
from tf2jax._values import bfloat16
from tf2jax._values.precision import kind_of
from tf2jax._values.tensors import to_device
from tf2jax.errors import UnsupportedError


def _storage(dtype: np.dtype) -> np.dtype:
    """The integer type behind a quantized one."""
    return dtype[0] if dtype.names else dtype


def _drop_low_bits(x: Array, count: int) -> Array:
    if is_complex(x):
        return lax.complex(_drop_low_bits(x.real, count), _drop_low_bits(x.imag, count))
    bits = x.view(f"uint{8 * x.dtype.itemsize}")
    return jnp.where(jnp.isnan(x), x, (bits >> count << count).view(x.dtype))


def _truncated(x: Array, source: np.dtype, target: np.dtype) -> Array:
    """Round toward zero to the target's precision."""
    if source == np.float64 and target == np.complex64:
        raise UnsupportedError("Truncate is not supported from float64 to complex64.")
    count = jnp.finfo(x.dtype).nmant - jnp.finfo(target).nmant
    # TensorFlow truncates to bfloat16 from float32 only.
    if count <= 0 or (target == jnp.bfloat16 and source != np.float32):
        return x
    return with_tangents(lambda x: _drop_low_bits(x, count), lambda t, *_: t)(x)


@op(
    "Cast",
    elementwise=True,
    limits="No `Truncate` from float64 to complex64.",
)
def cast(x: Array, *, SrcT: np.dtype, DstT: np.dtype, Truncate: bool) -> Array:
    target = _storage(DstT)
    if kind_of(target) not in "bifc":
        raise UnsupportedError(f"A cast to {target} is not supported.")
    if is_complex(x) and target.kind != "c":
        x = x.real
    if x.dtype == bool and kind_of(target) in "fc":
        # XLA would turn a product with this mask into a choice, and so 0 * inf into 0.
        return jnp.where(x, np.ones((), target), np.zeros((), target))
    if Truncate and is_inexact(x) and kind_of(target) in "fc":
        x = _truncated(x, SrcT, target)
    if x.dtype == jnp.bfloat16 and SrcT != jnp.bfloat16 and bfloat16.stands_in_for(target):
        return x
    if SrcT == jnp.bfloat16 != target:
        # XLA would hand on the unrounded float32 in which it computed the value.
        x = lax.reduce_precision(x.astype(np.float32), exponent_bits=8, mantissa_bits=7)
    return lax.convert_element_type(x, target)


def _bitcast_shape(shape: tuple[Any, ...], source: np.dtype, target: np.dtype) -> tuple[Any, ...]:
    if source.itemsize >= target.itemsize:
        count = source.itemsize // target.itemsize
        return shape if count == 1 else (*shape, count)
    count = target.itemsize // source.itemsize
    expect(
        shape[-1:] == (count,),
        f"To make {target} from {source} the shape must end in {count}, and it is {shape}.",
    )
    return shape[:-1]


def _reinterpreted(x: Array, target: Any, shape: tuple[Any, ...]) -> Array:
    """The bits of `x`, in order, as a tensor of this dtype and shape."""
    if is_complex(x):
        x = jnp.stack([x.real, x.imag], -1)
    if np.dtype(target).kind == "c":
        parts = _reinterpreted(x, jnp.finfo(target).dtype, (*shape, 2))
        return lax.complex(parts[..., 0], parts[..., 1])
    count = np.dtype(target).itemsize // x.dtype.itemsize
    grouped = x.reshape(*shape, count) if count > 1 else x
    if count == 1:
        return lax.bitcast_convert_type(grouped, target).reshape(shape)
    # XLA merges two bitcasts in a row, and fails if both change the width.
    bits = lax.bitcast_convert_type(lax.optimization_barrier(grouped), target)
    return lax.optimization_barrier(bits).reshape(shape)


@op("Bitcast")
def bitcast(x: Value, *, T: np.dtype, type: np.dtype) -> Any:
    source, target = _storage(T), _storage(type)
    shape = _bitcast_shape(x.shape, source, target)
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x, source).reshape(-1).view(target).reshape(shape)
    if source == target:
        return x
    return _reinterpreted(to_device(x).astype(source), target, shape)
