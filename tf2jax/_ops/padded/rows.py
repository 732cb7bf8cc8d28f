"""Ops that treat each row of a padded tensor on its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, elementwise, is_padded, takes_padded
from tf2jax._values import sizes
from tf2jax._values.checks import require
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import host_tensor, to_device


@takes_padded("Equal NotEqual")
def comparison(call: PaddedCall) -> list[Any]:
    # It may give a scalar for shapes that do not fit, so these must be sure to.
    if not call.node.attrs["incompatible_shape_error"]:
        others = (x for x in call.inputs if not (is_padded(x) and x.size == call.first.size))
        call.expect(all(not is_padded(x) and set(x.shape) <= {1} for x in others))
    return elementwise(call)


@takes_padded("Select")
def select(call: PaddedCall) -> list[Any]:
    """Its condition may be a scalar, or a vector for the first axis."""
    axis, rank = call.first.axis, len(call.inputs[0].shape)
    return call.row_by_row(dict.fromkeys((0, 1, 2) if rank > axis else (1, 2), axis))


@takes_padded(
    """Identity IdentityN Snapshot DeepCopy PlaceholderWithDefault Print Assert Rank
    PartitionedCall StatefulPartitionedCall If StatelessIf Case StatelessCase While
    StatelessWhile"""
)
def passed_on(call: PaddedCall) -> list[Any]:
    is_choice = call.node.op.endswith(("If", "Case"))
    call.expect(not (is_choice and is_padded(call.inputs[0])))
    return call.run(*call.inputs)


@takes_padded("BiasAdd BiasAddV1")
def bias_add(call: PaddedCall) -> list[Any]:
    is_channels_first = call.node.attrs.get("data_format") == b"NCHW"
    call.expect(call.first.axis != (1 if is_channels_first else len(call.first.shape) - 1))
    return call.row_by_row({0: call.first.axis})


@takes_padded(
    """AdjustContrastv2 AdjustHue AdjustSaturation AvgPool AvgPool3D Conv Conv2D Conv3D
    DepthToSpace DepthwiseConv2dNative Dilation2D ExtractImagePatches HSVToRGB LRN MaxPool
    MaxPool3D MaxPoolV2 RGBToHSV ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor
    ScaleAndTranslate SpaceToDepth _FusedConv2D _FusedDepthwiseConv2dNative tf2jax.CpuConvolution"""
)
def over_a_batch(call: PaddedCall) -> list[Any]:
    is_colour = call.node.op.startswith(("Adjust", "HSV", "RGB"))
    call.expect(not is_colour or len(call.first.shape) >= 4)
    return call.row_by_row({0: 0})


@takes_padded("Conv2DBackpropInput Conv3DBackpropInputV2")
def transposed_convolution(call: PaddedCall) -> Any:
    call.only(2)
    x, (batch, *rest) = call.first, sizes.sizes_in(call.inputs[0])
    call.expect(x.axis == 0 and len(rest) == len(x.shape) - 1 and all(map(is_number, rest)))
    require(sizes.value_of(batch) == x.length, "The batch sizes of the input and output differ.")
    shape = host_tensor([x.bound, *rest], np.int64)
    return x.like(*call.run(shape, call.inputs[1], x.harmless()))


@takes_padded("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(call: PaddedCall) -> list[Any]:
    call.expect(not call.node.attrs["is_training"])
    return call.row_by_row({0: 0})


@takes_padded("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2")
def per_example(call: PaddedCall) -> list[Any]:
    broadcasts = call.node.op == "SoftmaxCrossEntropyWithLogits"
    return call.row_by_row({0: 0, 1: 0}, broadcasts=broadcasts)


@takes_padded("CropAndResize")
def crop_and_resize(call: PaddedCall) -> list[Any]:
    return call.row_by_row({1: 0, 2: 0})


@takes_padded("ExpandDims Transpose OneHot")
def moving_axes(call: PaddedCall) -> list[Any]:
    return call.row_by_row({0: call.first.axis})


@takes_padded("Bitcast")
def bitcast(call: PaddedCall) -> list[Any]:
    x = call.first
    is_joined = x.axis == len(x.shape) - 1 and call.node.attrs["type"].itemsize > x.dtype.itemsize
    call.expect(not is_joined)
    return call.row_by_row({0: x.axis})


@takes_padded("Pack")
def pack(call: PaddedCall) -> list[Any]:
    return call.row_by_row(dict.fromkeys(range(len(call.inputs)), call.first.axis))


@takes_padded("Squeeze")
def squeeze(call: PaddedCall) -> Any:
    x = call.first
    axes = [axis % len(x.shape) for axis in call.node.attrs["squeeze_dims"]]
    # With no axes given, the rank of the result would depend on the data.
    call.expect(axes)
    return call.run(call.fixed(x, 1)) if x.axis in axes else call.row_by_row({0: x.axis})


@takes_padded("Unpack")
def unpack(call: PaddedCall) -> list[Any]:
    x = call.first
    if call.node.attrs["axis"] % len(x.shape) == x.axis:
        return call.run(call.fixed(x, call.node.attrs["num"]))
    return call.row_by_row({0: x.axis})


@takes_padded("Split SplitV")
def split(call: PaddedCall) -> list[Any]:
    x, (data, axis) = call.first, (1, 0) if call.node.op == "Split" else (0, 2)
    call.expect(call.axes(axis, len(x.shape)) != [x.axis])
    return call.row_by_row({data: x.axis})


@takes_padded("EnsureShape")
def ensure_shape(call: PaddedCall) -> Any:
    x, shape = call.first, call.node.attrs["shape"]
    if shape is not None and len(shape) == len(x.shape) and shape[x.axis] is not None:
        return call.run(call.fixed(x, shape[x.axis]))
    return x.like(to_device(*call.run(x.array)))
