"""Convolutions and their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import mixed_precision
from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn import windows
from tf2jax._ops.nn.common import check_rank, check_shape, is_fixed, transposed
from tf2jax._ops.nn.windows import Ints


class Geometry(NamedTuple):
    # The spatial axes; each of the next three has an entry for each of them.
    axes: Ints
    strides: Ints
    pads: windows.Pads
    rates: Ints
    groups: int


def lower_convolution(
    x: Array, kernel: Array, axes: Ints, strides: Ints, pads: windows.Pads, rates: Ints, groups: int
) -> Array:
    """The kernel is [*window, in, out]."""
    if not is_fixed(*(width for pad in pads for width in pad)):
        # JAX's convolution takes no symbolic padding.
        x, pads = windows.padded(x, axes, pads), [(0, 0)] * len(axes)
    numbers = windows.dimension_numbers(axes)
    # XLA sums bfloat16 products in float32 by itself, but on a CPU not those of float16.
    dtype = np.float32 if x.dtype == np.float16 else x.dtype
    return mixed_precision.product(
        lambda x, w: lax.conv_general_dilated(x, w, strides, pads, None, rates, numbers, groups),
        x.astype(dtype),
        kernel.astype(dtype),
    ).astype(x.dtype)


def geometry(
    shape: Sequence[Any],
    kernel_shape: Sequence[Any],
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (),
) -> Geometry:
    """Of a convolution of any rank, in as many groups as the kernel's depth implies."""
    axes = windows.spatial_axes(len(shape), data_format)
    steps = windows.spatial_part(strides, axes, "strides")
    rates = windows.spatial_part(dilations or (1,) * len(shape), axes, "dilations")
    *window, kernel_depth, out_depth = kernel_shape
    depth = shape[1 if axes[0] == 2 else -1]
    expect(0 not in (*window, kernel_depth, depth), "The filter and the depth must not be empty.")
    expect(
        depth % kernel_depth == 0 and out_depth % (depth // kernel_depth) == 0,
        f"A filter of shape {kernel_shape} does not fit an input of depth {depth}.",
    )
    extent = windows.dilated(window, rates)
    pads = windows.window_pads(shape, axes, extent, steps, padding, explicit_paddings)
    return Geometry(axes, steps, pads, rates, depth // kernel_depth)


def convolve(x: Array, kernel: Array, strides: Ints, *attrs: Any) -> Array:
    """The attributes are those of `geometry`."""
    check_rank(x, len(strides), "input")
    check_rank(kernel, len(strides), "filter")
    return lower_convolution(x, kernel, *geometry(x.shape, kernel.shape, strides, *attrs))


def grouped_shape(depthwise: Sequence[Any]) -> tuple[Any, ...]:
    """The shape of a depthwise kernel as that of a convolution with a group for each channel."""
    height, width, depth, multiplier = depthwise
    return height, width, 1, depth * multiplier


def convolve_depthwise(
    x: Array,
    kernel: Array,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (),
) -> Array:
    check_rank(kernel, 4, "filter")
    expect(
        x.shape[data_format.index("C")] == kernel.shape[2],
        f"A filter of shape {kernel.shape} does not fit an input of shape {x.shape}.",
    )
    grouped = kernel.reshape(grouped_shape(kernel.shape))
    return convolve(x, grouped, strides, padding, explicit_paddings, data_format, dilations)


def _input_shape(sizes: Static, kernel: Array, grad: Array, data_format: str) -> Sequence[Any]:
    """Conv2DBackpropInput may be given the height and the width alone."""
    shape = sizes.tolist()
    if len(shape) == 2:
        shape = [grad.shape[0], *shape]
        shape.insert(data_format.index("C"), kernel.shape[2])
    return shape


def _integer_backprop_input(shape: Sequence[Any], kernel: Array, grad: Array, *attrs: Any) -> Array:
    """JAX does not transpose a convolution of integers, so spread the gradient out by hand."""
    x = jax.ShapeDtypeStruct(tuple(shape), grad.dtype)
    check_shape(
        grad, jax.eval_shape(lambda x: convolve(x, kernel, *attrs), x).shape, "out_backprop"
    )
    strides, padding, explicit_paddings, data_format, dilations = attrs
    expect(shape[data_format.index("C")] == kernel.shape[2], "Integers take no groups.")
    axes = windows.spatial_axes(4, data_format)
    steps, rates = (tuple(values[axis] for axis in axes) for values in (strides, dilations))
    extent = windows.dilated(kernel.shape[:2], rates)
    pads = windows.window_pads(shape, axes, extent, steps, padding, explicit_paddings)
    spread = [(0, 0, 0)] * 4
    for axis, size, step, (before, _) in zip(axes, extent, steps, pads, strict=True):
        after = shape[axis] + before - 1 - (grad.shape[axis] - 1) * step
        spread[axis] = (size - 1 - before, after, step - 1)
    grad, flipped = lax.pad(grad, np.zeros((), grad.dtype), spread), kernel[::-1, ::-1].mT
    return lower_convolution(grad, flipped, axes, (1, 1), [(0, 0)] * 2, rates, 1)


def _backprop_input(
    function: Callable[..., Array], shape: Sequence[Any], kernel: Array, grad: Array, *attrs: Any
) -> Array:
    if jnp.issubdtype(grad.dtype, jnp.integer):
        return _integer_backprop_input(shape, kernel, grad, *attrs)
    return transposed(lambda x: function(x, kernel, *attrs), shape, grad)


def _register(
    function: Callable[..., Array], forward: str, of_input: str, of_filter: str, limits: str = ""
) -> None:
    """Register a convolution, and its gradients for the input and the filter, given sizes."""
    register = functools.partial(op, is_heavy=True, ignore=["use_cudnn_on_gpu"], limits=limits)

    @register(forward)
    def conv(
        x: Array,
        kernel: Array,
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        explicit_paddings: Ints = (),
    ) -> Array:
        return function(x, kernel, strides, padding, explicit_paddings, data_format, dilations)

    @register(of_input)
    def backprop_input(
        input_sizes: Static,
        kernel: Array,
        grad: Array,
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        explicit_paddings: Ints = (),
    ) -> Array:
        attrs = (strides, padding, explicit_paddings, data_format, dilations)
        shape = _input_shape(input_sizes, kernel, grad, data_format)
        return _backprop_input(function, shape, kernel, grad, *attrs)

    @register(of_filter)
    def backprop_filter(
        x: Array,
        filter_sizes: Static,
        grad: Array,
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        explicit_paddings: Ints = (),
    ) -> Array:
        attrs = (strides, padding, explicit_paddings, data_format, dilations)
        return transposed(lambda kernel: function(x, kernel, *attrs), filter_sizes.tolist(), grad)


_register(convolve, "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
_register(
    convolve,
    "Conv3D",
    "Conv3DBackpropInputV2",
    "Conv3DBackpropFilterV2",
    windows.FIRST_WINDOW_LIMIT,
)
_register(
    convolve_depthwise,
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
)


@op("Conv2DBackpropInputV2", "Conv3DBackpropInput", is_heavy=True, ignore=["use_cudnn_on_gpu"])
def backprop_input_like(
    like: Array,
    kernel: Array,
    grad: Array,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
    data_format: str = "NDHWC",
) -> Array:
    attrs = (strides, padding, explicit_paddings, data_format, dilations)
    return _backprop_input(convolve, like.shape, kernel, grad, *attrs)


@op("Conv2DBackpropFilterV2", "Conv3DBackpropFilter", is_heavy=True, ignore=["use_cudnn_on_gpu"])
def backprop_filter_like(
    x: Array,
    like: Array,
    grad: Array,
    *,
    strides: Ints,
    padding: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
    data_format: str = "NDHWC",
) -> Array:
    attrs = (strides, padding, explicit_paddings, data_format, dilations)
    return transposed(lambda kernel: convolve(x, kernel, *attrs), like.shape, grad)


@op("Conv", is_heavy=True)
def conv_with_batch_dims(
    x: Array,
    kernel: Array,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
    dilations: Ints,
    batch_dims: int,
    groups: int,
) -> Array:
    expect(batch_dims >= 0, f"batch_dims must not be negative, but is {batch_dims}.")
    batch = x.shape[:batch_dims]
    x = x.reshape(math.prod(batch), *x.shape[batch_dims:])
    depth = x.shape[1 if data_format == "CHANNELS_FIRST" else -1]
    expect(
        depth == groups * kernel.shape[-2],
        f"A filter of shape {kernel.shape} does not fit {groups} groups in a depth of {depth}.",
    )
    y = convolve(x, kernel, strides, padding, explicit_paddings, data_format, dilations)
    return y.reshape(*batch, *y.shape[1:])
