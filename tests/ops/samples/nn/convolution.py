import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, f32, graph, normal, sample

IMAGE, KERNEL = normal(2, 5, 6, 4), normal(2, 3, 4, 3)
VOLUME, KERNEL_3D = normal(1, 3, 4, 5, 2), normal(2, 2, 3, 2, 3)
DEPTHWISE = normal(2, 3, 4, 2)
SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}
SAME_3D = {"strides": [1, 1, 2, 3, 1], "padding": "SAME"}
# These windows leave the far border unread.
SPARSE_3D = {"strides": [1, 4, 5, 3, 1], "padding": "SAME"}
EXPLICIT = {
    "strides": [1, 1, 1, 1],
    "padding": "EXPLICIT",
    "explicit_paddings": [0, 0, 2, 0, 1, 3, 0, 0],
}
GRAD, GRAD_3D, GRAD_DEPTHWISE = normal(2, 3, 3, 3), normal(1, 3, 2, 2, 3), normal(2, 3, 3, 8)


def shapeless(x):
    """TF refuses a window that is too large while it traces, but not always when it runs."""
    return tf.compat.v1.placeholder_with_default(x, [None] * len(x.shape))


SAMPLES = [
    sample("Conv2D", IMAGE, KERNEL, **SAME),
    sample("Conv2D", IMAGE, KERNEL, **EXPLICIT, dilations=[1, 2, 3, 1], grad="only XLA has it"),
    sample("Conv2D", IMAGE, KERNEL, **EXPLICIT, dilations=[1, 2, 3, 1], xla=True),
    sample("Conv2D", IMAGE, normal(2, 2, 2, 6), **SAME, xla=True),
    sample(
        "Conv2D",
        normal(2, 4, 5, 6),
        KERNEL,
        strides=[1, 1, 2, 1],
        padding="SAME",
        data_format="NCHW",
        xla=True,
    ),
    sample("Conv2D", normal(0, 5, 6, 4), KERNEL, **SAME),
    sample("Conv2D", normal(1, 1, 6, 4), KERNEL, strides=[1] * 4, padding="SAME"),
    sample("Conv2D", normal(1, 5, 1, 4), KERNEL, strides=[1] * 4, padding="VALID", raises=True),
    sample("Conv2D", normal(1, 5, 6, 3), KERNEL, **SAME, raises=True),
    sample("Conv2D", IMAGE, KERNEL, strides=[2, 1, 1, 1], padding="SAME", raises=True),
    sample("Conv2DBackpropInput", [2, 5, 6, 4], KERNEL, GRAD, **SAME),
    sample("Conv2DBackpropInput", [5, 6], KERNEL, GRAD, **SAME),
    sample("Conv2DBackpropInput", [2, 7, 6, 4], KERNEL, GRAD, **SAME, raises=True),
    sample("Conv2DBackpropFilter", IMAGE, [2, 3, 4, 3], normal(2, 6, 8, 3), **EXPLICIT),
    sample(
        "Conv2DBackpropInputV2",
        IMAGE,
        KERNEL,
        GRAD,
        **SAME,
        reference=lambda x, w, g: tf.nn.conv2d_transpose(g, w, x.shape, 2),
    ),
    sample(
        "Conv2DBackpropFilterV2",
        IMAGE,
        KERNEL,
        GRAD,
        **SAME,
        reference=lambda x, w, g: tf.compat.v1.nn.conv2d_backprop_filter(x, w.shape, g, **SAME),
    ),
    sample("Conv3D", VOLUME, KERNEL_3D, **SAME_3D),
    sample(
        "Conv3D",
        normal(1, 2, 3, 4, 5),
        KERNEL_3D,
        strides=[1] * 5,
        padding="SAME",
        data_format="NCDHW",
        dilations=[1, 1, 2, 1, 2],
        xla=True,
    ),
    sample("Conv3DBackpropInputV2", [1, 3, 4, 5, 2], KERNEL_3D, GRAD_3D, **SAME_3D),
    sample("Conv3DBackpropFilterV2", VOLUME, [2, 2, 3, 2, 3], GRAD_3D, **SAME_3D),
    retired(
        sample("Conv3DBackpropInput", VOLUME, KERNEL_3D, GRAD_3D, **SAME_3D),
        lambda x, w, g: tf.nn.conv3d_transpose(g, w, x.shape, **SAME_3D),
    ),
    retired(
        sample("Conv3DBackpropFilter", VOLUME, KERNEL_3D, GRAD_3D, **SAME_3D),
        lambda x, w, g: tf.compat.v1.nn.conv3d_backprop_filter(x, w.shape, g, **SAME_3D),
    ),
    sample("DepthwiseConv2dNative", IMAGE, DEPTHWISE, **SAME),
    sample("DepthwiseConv2dNative", IMAGE, DEPTHWISE, **EXPLICIT, dilations=[1, 2, 2, 1], xla=True),
    sample("DepthwiseConv2dNative", normal(1, 5, 6, 8), DEPTHWISE, **SAME, raises=True),
    sample("DepthwiseConv2dNativeBackpropInput", [2, 5, 6, 4], DEPTHWISE, GRAD_DEPTHWISE, **SAME),
    sample("DepthwiseConv2dNativeBackpropFilter", IMAGE, [2, 3, 4, 2], GRAD_DEPTHWISE, **SAME),
    sample("Conv", IMAGE, KERNEL, **SAME),
    sample(
        "Conv", normal(2, 2, 5, 6, 4), normal(2, 2, 2, 6), **SAME, batch_dims=2, groups=2, xla=True
    ),
    sample("Conv", VOLUME, KERNEL_3D, **SAME_3D),
    sample(
        "Conv",
        normal(2, 4, 5, 6),
        KERNEL,
        strides=[1, 1, 2, 1],
        padding="SAME",
        data_format="CHANNELS_FIRST",
        xla=True,
    ),
    graph(
        "Conv2D",
        lambda x: tf.nn.conv2d(shapeless(x), KERNEL, 1, "VALID"),
        normal(1, 5, 2, 4),
        grad="the result is empty",
    ),
    sample("Conv2DBackpropInput", [0, 5, 6, 4], KERNEL, GRAD[:0], **SAME),
    sample("Conv2DBackpropFilter", IMAGE[:0], [2, 3, 4, 3], GRAD[:0], **SAME),
    sample("Conv3D", normal(1, 4, 5, 6, 2), KERNEL_3D[:1, :1, :1], **SPARSE_3D, xla=True),
    sample(
        "DepthwiseConv2dNative",
        normal(2, 4, 5, 6),
        DEPTHWISE,
        strides=[1, 1, 2, 2],
        padding="SAME",
        data_format="NCHW",
        xla=True,
    ),
    sample(
        "Conv3D",
        normal(1, 1, 1, 5, 1),
        f32([INF, 1]).reshape(1, 1, 2, 1, 1),
        strides=[1, 1, 1, 3, 1],
        padding="VALID",
        spurious_nans="TF multiplies the filter by zeros for the lines that no window reads",
    ),
]
