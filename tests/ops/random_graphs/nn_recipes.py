"""Recipes for the neural network, image and quantization ops."""

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.draws import need
from tests.ops.random_graphs.recipes import recipe

FLOAT32 = [tf.float32]


@recipe("Relu Relu6", 1.5, exact=True)
@recipe("Elu Selu Softplus Softsign L2Loss", 1.5)
def activation(g, op):
    g.add(op, g.pick(op))


@recipe("LeakyRelu", 0.4)
def leaky_relu(g, op):
    g.add(op, g.pick(op), alpha=g.choice([0.2, 0.0, 1.5, -0.5]))


@recipe("Softmax LogSoftmax", 1.5)
def softmax(g, op):
    g.add(op, g.pick(op, 1))


@recipe("ReluGrad Relu6Grad", 0.2, exact=True)
@recipe("EluGrad SeluGrad SoftplusGrad SoftsignGrad", 0.3)
def activation_gradient(g, op):
    x = g.pick(op)
    g.add(op, g.like(x, x.shape), x)


@recipe("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", 0.6)
def cross_entropy(g, op):
    x = g.pick(op, 2, 2)
    if op.startswith("Sparse"):
        return g.add(op, x, g.indices(x.shape[:1], x.shape[1]))
    g.add(op, x, g.add("Softmax", g.like(x, x.shape)))


@recipe("BiasAdd", 0.8)
def bias_add(g, op):
    x, is_first = g.pick(op, 2), g.flip(0.3)
    bias = g.like(x, [x.shape[1 if is_first else -1]])
    g.add(op, x, bias, data_format="NCHW" if is_first else "NHWC")


def _images(g, op, dtypes=None, rank=4):
    x = g.pick(op, rank, rank, dtypes)
    # Several of these kernels stop the process on an empty image.
    need(all(x.shape[1:]))
    return x


def _window(g, x):
    return [g.randint(1, min(n + g.flip(0.2), 3)) for n in x.shape[1:-1]]


def _steps(g, x):
    return [1, *(g.choice([1, 1, 2]) for _ in x.shape[1:-1]), 1]


def _padding(g, x, window):
    fits = all(n >= size for n, size in zip(x.shape[1:], window, strict=False))
    return g.choice(["SAME", "VALID"]) if fits else "SAME"


@recipe("Conv2D", 1.2)
@recipe("DepthwiseConv2dNative Conv3D", 0.7)
def convolution(g, op):
    x = _images(g, op, rank=4 + (op == "Conv3D"))
    window, strides = _window(g, x), _steps(g, x)
    kernel = g.like(x, [*window, x.shape[-1], g.randint(1, 3)])
    attrs = {"padding": _padding(g, x, window)}
    if op == "DepthwiseConv2dNative":
        strides[2] = strides[1]
    elif op == "Conv2D" and attrs["padding"] == "SAME":
        attrs["dilations"] = _steps(g, x)
    elif op == "Conv2D" and g.flip():
        amounts = [0, 0, *(g.randint(0, 2) for _ in range(4)), 0, 0]
        attrs = {"padding": "EXPLICIT", "explicit_paddings": amounts}
    g.add(op, x, kernel, strides=strides, **attrs)


@recipe("Conv2DBackpropInput", 0.4)
def transposed_convolution(g, op):
    x = _images(g, op)
    strides, depth = _steps(g, x), g.randint(1, 2)
    sizes = [n * step - g.randrange(step) for n, step in zip(x.shape, strides, strict=True)]
    kernel = g.like(x, [g.randint(1, 3), g.randint(1, 3), depth, x.shape[-1]])
    g.add(op, [*sizes[:3], depth], kernel, x, strides=strides, padding="SAME")


@recipe("AvgPool", 0.6)
@recipe("MaxPool", 0.7, exact=True)
def pool(g, op):
    x = _images(g, op)
    window = _window(g, x)
    g.add(op, x, ksize=[1, *window, 1], strides=_steps(g, x), padding=_padding(g, x, window))


@recipe("ExtractImagePatches", 0.2, exact=True)
def patches(g, op):
    x = _images(g, op)
    sizes = [1, *_window(g, x), 1]
    g.add(op, x, ksizes=sizes, strides=_steps(g, x), rates=_steps(g, x), padding="SAME")


@recipe("FusedBatchNormV3", 0.5)
def batch_norm(g, op):
    x = _images(g, op, FLOAT32)
    scale, offset, mean = (g.like(x, x.shape[-1:]) for _ in range(3))
    variance = g.leaf(g.numpy.uniform(0.1, 2, x.shape[-1:]).astype(np.float32))
    g.add(op, x, scale, offset, mean, variance, epsilon=0.01, is_training=g.flip())
    # The other outputs are scratch space.
    del g.nodes[-1].outputs[3:]


@recipe("LRN", 0.15)
def local_response(g, op):
    attrs = {"depth_radius": g.randint(0, 2), "alpha": 0.3, "beta": g.choice([0.5, 0.75, 1.0])}
    x = _images(g, op, FLOAT32)
    # TensorFlow keeps a running sum, which a large element spoils for those after it.
    need(np.all(np.abs(x.value) < 4))
    g.add(op, x, **attrs)


@recipe("ResizeBilinear ResizeBicubic", 0.6)
@recipe("ResizeNearestNeighbor", 0.3, exact=True)
def resize(g, op):
    mode = g.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    # TensorFlow's bicubic resizing drops the gradient of 16-bit floats.
    x = _images(g, op, [tf.float32, tf.float64, tf.uint8] if op == "ResizeBicubic" else None)
    g.add(op, x, [g.randint(1, 6), g.randint(1, 6)], **mode)


@recipe("FakeQuantWithMinMaxArgs", 0.3, exact=True)
def fake_quant(g, op):
    low, high = g.choice([(-1.0, 1.0), (0.0, 6.0), (-0.3, 2.2), (0.5, 1.5)])
    g.add(op, g.pick(op), min=low, max=high, num_bits=g.choice([2, 8]), narrow_range=g.flip())
