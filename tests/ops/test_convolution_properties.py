"""Convolutions with random shapes and attributes, against TensorFlow."""

import hypothesis
import hypothesis.strategies as st

from tests.ops import conformance
from tests.ops.sample import normal, sample

QUICK = hypothesis.settings(max_examples=12, derandomize=True, database=None, deadline=None)


@st.composite
def geometries(draw, rank=2, equal_strides=False, dilate=True):
    """An input's spatial shape, a window, the output's spatial shape, and the attributes."""
    padding = draw(st.sampled_from(["SAME", "VALID", "EXPLICIT"][: 3 if rank == 2 else 2]))
    shared = draw(st.integers(1, 3))
    axes = []
    for _ in range(rank):
        window, rate = draw(st.integers(1, 4)), draw(st.integers(1, 3 if dilate else 1))
        stride = shared if equal_strides else draw(st.integers(1, 4))
        pads = [draw(st.integers(0, 3)) * (padding == "EXPLICIT") for _ in range(2)]
        extent = (window - 1) * rate + 1
        size = draw(st.integers(0, 5)) + (1 if padding == "SAME" else max(extent - sum(pads), 1))
        count = (size - 1 if padding == "SAME" else size + sum(pads) - extent) // stride + 1
        axes.append((size, window, count, stride, rate, *pads))
    sizes, window, counts, strides, rates, *_ = zip(*axes, strict=True)
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *rates, 1], "padding": padding}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *axes[0][-2:], *axes[1][-2:], 0, 0]
    return sizes, window, counts, attrs


def is_shifted(geometry):
    """Whether TF's 3D CPU kernels move the windows, unlike their gradients and its XLA kernels."""
    *axes, attrs = geometry
    return attrs["padding"] == "SAME" and any(
        size - (count - 1) * stride - window >= 2
        for size, window, count, stride in zip(*axes, attrs["strides"][1:-1], strict=True)
    )


@QUICK
@hypothesis.given(geometries(), st.integers(1, 3))
def test_conv2d(geometry, groups):
    sizes, window, _, attrs = geometry
    x, kernel = normal(2, *sizes, 2 * groups), normal(*window, 2, 3 * groups)
    # Only TF's XLA kernels have the gradients of groups and of dilation.
    xla = groups > 1 or max(attrs["dilations"]) > 1
    conformance.check_values(sample("Conv2D", x, kernel, **attrs, xla=xla))


@QUICK
@hypothesis.given(geometries(dilate=False))
def test_transposed_conv2d(geometry):
    sizes, window, counts, attrs = geometry
    inputs = [2, *sizes, 2], normal(*window, 2, 3), normal(2, *counts, 3)
    conformance.check_values(sample("Conv2DBackpropInput", *inputs, **attrs))


@QUICK
@hypothesis.given(geometries(equal_strides=True, dilate=False), st.integers(1, 3))
def test_depthwise_conv2d(geometry, multiplier):
    sizes, window, _, attrs = geometry
    x, kernel = normal(2, *sizes, 3), normal(*window, 3, multiplier)
    conformance.check_values(sample("DepthwiseConv2dNative", x, kernel, **attrs))


@hypothesis.settings(QUICK, max_examples=6)
@hypothesis.given(geometries(rank=3, dilate=False))
def test_conv3d(geometry):
    sizes, window, _, attrs = geometry
    x, kernel = normal(1, *sizes, 2), normal(*window, 2, 2)
    conformance.check_values(sample("Conv3D", x, kernel, **attrs, xla=is_shifted(geometry)))
