"""Translating axes and per-axis vectors from one data format to another."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect


def _check_formats(source: str, target: str) -> None:
    expect(
        len(source) in (4, 5) and sorted(source) == sorted(target) == sorted(set(source)),
        f"The formats {source!r} and {target!r} must order the same 4 or 5 axes.",
    )


@op("DataFormatDimMap")
def dim_map(x: Array, *, src_format: str, dst_format: str) -> Array:
    _check_formats(src_format, dst_format)
    axes, result = x % len(src_format), jnp.zeros_like(x)
    for axis, name in enumerate(src_format):
        result = jnp.where(axes == axis, np.array(dst_format.index(name), x.dtype), result)
    return result


@op("DataFormatVecPermute", moves_data=True)
def vec_permute(x: Array, *, src_format: str, dst_format: str) -> Array:
    _check_formats(src_format, dst_format)
    expect(x.ndim >= 1 and x.shape[1:] in ((), (2,)), f"x must be a vector or pairs: {x.shape}.")
    source, target = list(src_format), list(dst_format)
    if len(x) == len(source) - 2:
        source, target = ([name for name in names if name in "DHW"] for names in (source, target))
    expect(len(x) == len(source), f"x of shape {x.shape} does not fit the format {src_format!r}.")
    return lax.concatenate([lax.index_in_dim(x, source.index(name)) for name in target], 0)
