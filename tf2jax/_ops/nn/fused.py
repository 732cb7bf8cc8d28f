"""Matmuls and convolutions that a graph optimizer has fused with their neighbors."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._eval import mixed_precision
from tf2jax._eval.registry import Array, Static, op
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.arrays.padding import mirror_pad
from tf2jax._ops.image.resize import interpolate
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn import activations, windows
from tf2jax._ops.nn.bias import bias_add, channel_axis
from tf2jax._ops.nn.common import check_rank
from tf2jax._ops.nn.convolution import convolve, convolve_depthwise
from tf2jax._ops.nn.normalization import normalize
from tf2jax._ops.nn.windows import Ints
from tf2jax.errors import UnsupportedError

Names = tuple[str, ...]
# What follows the product in a fused op.
FUSED_STEPS = f"{INTERNAL_PREFIX}FusedSteps"
_WHOLE_BATCH = (
    "Each image gives its own result, as in the ops that were fused. By mistake, TensorFlow repeats"
    " the first image's."
)


def _apply_fused(
    y: Array, names: Names, args: list[Array], epsilon: float, alpha: float, data_format: str
) -> Array:
    axis = channel_axis(y, data_format)
    # Each step, with the number of arguments that it takes.
    steps: dict[str, tuple[int, Callable[..., Array]]] = {
        "BiasAdd": (1, functools.partial(bias_add, data_format=data_format)),
        "FusedBatchNorm": (4, functools.partial(normalize, epsilon=epsilon, axis=axis)),
        "Add": (1, jnp.add),
        "Prelu": (1, lambda x, slope: jnp.where(x > 0, x, x * slope)),
        "Relu": (0, activations.relu),
        "Relu6": (0, activations.relu6),
        "Elu": (0, activations.elu),
        "LeakyRelu": (0, functools.partial(activations.leaky_relu, alpha=alpha)),
        "Tanh": (0, lax.tanh),
        "Sigmoid": (0, lax.logistic),
        "GeluApproximate": (0, functools.partial(jax.nn.gelu, approximate=True)),
        "GeluExact": (0, functools.partial(jax.nn.gelu, approximate=False)),
    }
    if unknown := [name for name in names if name not in steps]:
        raise UnsupportedError(f"The fused ops {unknown} are not supported.")
    needed = sum(steps[name][0] for name in names)
    expect(len(args) == needed, f"The fused ops {names} take {needed} arguments, not {len(args)}.")
    y, rest = widened(y), map(widened, args)
    for count, step in (steps[name] for name in names):
        y = step(y, *(next(rest) for _ in range(count)))
    return y


@op(FUSED_STEPS)
def fused_steps(
    y: Array,
    *args: Array,
    fused_ops: Names,
    epsilon: float,
    leakyrelu_alpha: float,
    data_format: str,
) -> Array:
    return _apply_fused(y, fused_ops, list(args), epsilon, leakyrelu_alpha, data_format)


@op("_FusedMatMul", is_heavy=True)
def fused_matmul(
    a: Array,
    b: Array,
    args: list[Array],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Names,
    epsilon: float,
    leakyrelu_alpha: float,
) -> Array:
    check_rank(a, 2, "a")
    check_rank(b, 2, "b")
    y = mixed_precision.product(
        lambda x, w: jnp.matmul(x, w, preferred_element_type=widened(a).dtype),
        a.T if transpose_a else a,
        b.T if transpose_b else b,
    )
    return _apply_fused(y, fused_ops, args, epsilon, leakyrelu_alpha, "NHWC")


@op(
    "_FusedConv2D",
    is_heavy=True,
    ignore=["use_cudnn_on_gpu", "num_args"],
    limits="Not the quantized int8 form.",
)
def fused_conv(
    x: Array,
    kernel: Array,
    args: list[Array],
    host_args: list[Array],
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
    filter_format: str,
    dilations: Ints,
    fused_ops: Names,
    epsilon: float,
    leakyrelu_alpha: float,
) -> Array:
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    if host_args or not is_float or "VECT" in data_format + filter_format:
        raise UnsupportedError("The quantized form of _FusedConv2D is not supported.")
    kernel = kernel.transpose(2, 3, 1, 0) if filter_format == "OIHW" else kernel
    y = convolve(x, kernel, strides, padding, explicit_paddings, data_format, dilations)
    return _apply_fused(y, fused_ops, args, epsilon, leakyrelu_alpha, data_format)


@op("_FusedDepthwiseConv2dNative", is_heavy=True)
def fused_depthwise_conv(
    x: Array,
    kernel: Array,
    args: list[Array],
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    fused_ops: Names,
    epsilon: float,
    leakyrelu_alpha: float,
) -> Array:
    y = convolve_depthwise(x, kernel, strides, padding, (), data_format, dilations)
    return _apply_fused(y, fused_ops, args, epsilon, leakyrelu_alpha, data_format)


@op("FusedPadConv2D", is_heavy=True, limits=_WHOLE_BATCH)
def pad_conv(
    x: Array, paddings: Static, kernel: Array, *, mode: str, strides: Ints, padding: str
) -> Array:
    check_rank(x, 4, "input")
    padded = mirror_pad(x, paddings, mode=mode)
    expect(not paddings[[0, 3]].any(), "Only the height and the width can be padded.")
    check_rank(kernel, 4, "filter")
    steps, window = windows.spatial_part(strides, (1, 2), "strides"), kernel.shape[:2]
    # Unlike Conv2D, this kernel centers its windows where they do not reach the far border.
    pads = windows.centered_pads(padded.shape[1:3], window, steps, padding)
    return convolve(windows.padded(padded, (1, 2), pads), kernel, strides, "VALID")


@op("FusedResizeAndPadConv2D", is_heavy=True, limits=_WHOLE_BATCH)
def resize_pad_conv(
    x: Array,
    size: Static,
    paddings: Static,
    kernel: Array,
    *,
    resize_align_corners: bool,
    mode: str,
    strides: Ints,
    padding: str,
) -> Array:
    resized = interpolate(widened(x), size, resize_align_corners)
    return pad_conv(
        resized.astype(x.dtype), paddings, kernel, mode=mode, strides=strides, padding=padding
    )
