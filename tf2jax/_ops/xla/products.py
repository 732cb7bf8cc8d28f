"""Products, convolutions and decompositions."""

from __future__ import annotations

import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.linalg import spectral
from tf2jax._ops.linalg.einsum import einsum
from tf2jax._ops.linalg.matrices import adjoint_of
from tf2jax._ops.math.common import widened
from tf2jax._ops.xla import messages
from tf2jax._stablehlo.semantics import products
from tf2jax._stablehlo.semantics.reductions import Window
from tf2jax.errors import UnsupportedError

_CONVERGED = (
    "Only with max_iter of at least 15 and epsilon of at most 1e-5. A vector may have another sign"
    " than TensorFlow's."
)


@op("XlaDot", "XlaDotV2")
def dot(
    a: Array,
    b: Array,
    *,
    dimension_numbers: bytes,
    precision_config: bytes,
    preferred_element_type: np.dtype | None = None,
) -> Array:
    numbers = messages.decode("DotDimensionNumbers", dimension_numbers)
    dtype = a.dtype if preferred_element_type is None else preferred_element_type
    return products.dot(a, b, numbers, messages.precision(precision_config), dtype)


@op("XlaConv", "XlaConvV2", is_heavy=True)
def convolve(
    x: Array,
    kernel: Array,
    strides: Static,
    padding: Static,
    lhs_dilation: Static,
    rhs_dilation: Static,
    feature_group_count: Static,
    *,
    dimension_numbers: bytes,
    precision_config: bytes,
    preferred_element_type: np.dtype | None = None,
    batch_group_count: int = 1,
) -> Array:
    return products.convolve(
        x,
        kernel,
        messages.decode("ConvolutionDimensionNumbers", dimension_numbers),
        Window.of(kernel.shape[2:], strides, padding, lhs_dilation, rhs_dilation),
        (feature_group_count.item(), batch_group_count),
        messages.precision(precision_config),
        x.dtype if preferred_element_type is None else preferred_element_type,
    )


@op("XlaEinsum", is_heavy=True)
def xla_einsum(a: Array, b: Array, *, equation: str) -> Array:
    return einsum([a, b], equation=equation)


def _check_converges(max_iter: int, epsilon: float) -> None:
    if max_iter < 15 or epsilon > 1e-5:
        raise UnsupportedError(
            f"With max_iter={max_iter} and epsilon={epsilon:g}, TensorFlow may stop before it"
            " converges, and such a result cannot be repeated."
        )


@op("XlaSelfAdjointEig", limits=_CONVERGED)
def self_adjoint_eig(
    x: Array, *, lower: bool, max_iter: int, epsilon: float
) -> tuple[Array, Array]:
    _check_converges(max_iter, epsilon)
    vectors, values = lax.linalg.eigh(
        widened(x if lower else adjoint_of(x)), symmetrize_input=False
    )
    return values.astype(x.dtype), vectors


@op("XlaSvd", ignore=["precision_config"], limits=_CONVERGED)
def svd(x: Array, *, max_iter: int, epsilon: float) -> tuple[Array, ...]:
    _check_converges(max_iter, epsilon)
    return spectral.svd(widened(x), compute_uv=True, full_matrices=True)
