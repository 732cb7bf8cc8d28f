"""Matrix products and convolutions, with XLA's dimension numbers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._eval import mixed_precision
from tf2jax._stablehlo.semantics.indexing import Numbers
from tf2jax._stablehlo.semantics.reductions import Window
from tf2jax.errors import UnsupportedError


def precision_of(names: Sequence[str]) -> Any:
    """None for the default, so that `jax.default_matmul_precision` applies."""
    if unknown := set(names) - {"DEFAULT", "HIGH", "HIGHEST"}:
        raise UnsupportedError(f"The precision {min(unknown)} is not supported.")
    if set(names) <= {"DEFAULT"}:
        return None
    return lax.Precision[names[0]], lax.Precision[names[-1]]


def dot_dimensions(numbers: Numbers) -> Any:
    return tuple(
        tuple(tuple(numbers.get(f"{side}_{role}_dimensions", ())) for side in ("lhs", "rhs"))
        for role in ("contracting", "batching")
    )


def _preferred(dtype: np.dtype, *operands: jax.Array) -> np.dtype | None:
    """`lax` gives no result that is narrower than its operands."""
    return dtype if all(x.dtype.itemsize <= dtype.itemsize for x in operands) else None


def dot(a: jax.Array, b: jax.Array, numbers: Numbers, precision: Any, dtype: np.dtype) -> jax.Array:
    def multiply(a: jax.Array, b: jax.Array) -> jax.Array:
        return lax.dot_general(a, b, dot_dimensions(numbers), precision, _preferred(dtype, a, b))

    return mixed_precision.product(multiply, a, b).astype(dtype)


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    numbers: Numbers,
    window: Window,
    groups: tuple[int, int],
    precision: Any,
    dtype: np.dtype,
) -> jax.Array:
    """`groups` counts those of the features and those of the batch."""

    def axes(name: str, first: str, second: str) -> tuple[int, ...]:
        leading = (numbers.get(f"{name}_{role}_dimension", 0) for role in (first, second))
        return (*leading, *numbers.get(f"{name}_spatial_dimensions", ()))

    dims = lax.ConvDimensionNumbers(
        axes("input", "batch", "feature"),
        axes("kernel", "output_feature", "input_feature"),
        axes("output", "batch", "feature"),
    )
    if x.dtype != kernel.dtype:
        x, kernel = x.astype(dtype), kernel.astype(dtype)
    if any(map(jax.export.is_symbolic_dim, itertools.chain(*window.padding))):
        # `lax` takes symbolic padding only by a name such as "SAME".
        spatial = zip(dims.lhs_spec[2:], window.padding, window.base_dilations, strict=True)
        sizes = {axis: (*pair, dilation - 1) for axis, pair, dilation in spatial}
        x = lax.pad(x, np.zeros((), x.dtype), [sizes.get(i, (0, 0, 0)) for i in range(x.ndim)])
        window = Window.of(window.sizes, window.strides, dilations=window.dilations)
    layout = window.strides, window.padding, window.base_dilations, window.dilations
    wider = None if dtype == x.dtype else _preferred(dtype, x)

    def multiply(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(x, kernel, *layout, dims, *groups, precision, wider)

    return mixed_precision.product(multiply, x, kernel).astype(dtype)
