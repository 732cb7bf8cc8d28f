import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, graph, normal, sample
from tests.ops.samples.nn.convolution import shapeless

IMAGE, POOLED = normal(2, 5, 6, 4), normal(2, 3, 3, 4)
VOLUME, POOLED_3D = normal(1, 3, 4, 5, 2), normal(1, 3, 2, 3, 2)
TIES = np.sign(IMAGE)
KSIZE, STRIDES = [1, 2, 3, 1], [1, 2, 2, 1]
SAME = {"ksize": KSIZE, "strides": STRIDES, "padding": "SAME"}
SAME_3D = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
# These windows leave the far border unread.
SPARSE_3D = {"ksize": [1] * 5, "strides": [1, 3, 4, 5, 1], "padding": "SAME"}
NCHW = {"ksize": [1, 1, 2, 3], "strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW"}
EXPLICIT = SAME | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
ACROSS_DEPTH = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
SPECIAL = f32([NAN, 1, 1, NAN, -INF, -INF, INF, 0]).reshape(1, 1, 8, 1)
PAIRS = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "VALID"}
PAIRS_3D = {"ksize": [1, 1, 1, 2, 1], "strides": [1, 1, 1, 2, 1], "padding": "VALID"}
UNORDERED = f32([NAN, NAN, -INF, -INF]).reshape(1, 1, 1, 4)
raw = tf.raw_ops


def after(pool, op, attrs):
    """An op that needs the true pooled values, and may take dtypes that `pool` does not."""

    def function(x, grad):
        pooled = pool(input=tf.cast(x, tf.int64) if x.dtype.is_integer else x, **attrs)
        return op(orig_input=x, orig_output=tf.cast(pooled, x.dtype), grad=grad, **attrs)

    return function


def with_argmax(op, include_batch):
    def function(x, grad):
        attrs = SAME | {"include_batch_in_index": include_batch}
        return op(input=x, grad=grad, argmax=raw.MaxPoolWithArgmax(input=x, **attrs)[1], **attrs)

    return function


def too_wide(x):
    return raw.AvgPool(value=shapeless(x), **PAIRS), raw.MaxPool(input=shapeless(x), **PAIRS)


def pooled_in_lanes(x):
    lanes = [
        tf.nn.max_pool2d(tf.transpose(lane, [0, 2, 3, 1]), [2, 3], 2, "SAME")
        for lane in tf.unstack(x, axis=4)
    ]
    return tf.transpose(tf.stack(lanes, 4), [0, 3, 1, 2, 4])


SAMPLES = [
    sample("AvgPool", IMAGE, **SAME),
    sample("AvgPool", IMAGE, **NCHW, xla=True),
    sample("AvgPool", normal(0, 5, 6, 4), **SAME),
    sample("AvgPool", IMAGE, **ACROSS_DEPTH, raises=True),
    sample("AvgPool3D", VOLUME, **SAME_3D),
    sample("AvgPoolGrad", [2, 5, 6, 4], POOLED, **SAME),
    sample("AvgPool3DGrad", [1, 3, 4, 5, 2], POOLED_3D, **SAME_3D),
    sample("MaxPool", IMAGE, **SAME),
    sample("MaxPool", TIES, **SAME),
    sample("MaxPool", IMAGE, **EXPLICIT),
    sample("MaxPool", IMAGE, **NCHW, xla=True),
    sample(
        "MaxPool",
        normal(1, 2, 5, 6, 4),
        **NCHW | {"data_format": "NCHW_VECT_C"},
        reference=pooled_in_lanes,
    ),
    sample("MaxPool", IMAGE, **ACROSS_DEPTH, grad="TF's gradient kernel refuses the depth"),
    sample(
        "MaxPool",
        SPECIAL,
        **PAIRS,
        grad="TF's goes to the NaN that leads a window",
    ),
    sample("MaxPool", f32([NAN, NAN, 1, NAN, -INF, -INF]).reshape(1, 1, 6, 1), **PAIRS),
    sample("MaxPool", UNORDERED, **ACROSS_DEPTH, grad="TF's gradient kernel refuses the depth"),
    sample("MaxPool3D", UNORDERED[..., None], **PAIRS_3D),
    sample("MaxPoolV2", IMAGE, KSIZE, STRIDES, padding="SAME"),
    sample("MaxPool3D", VOLUME, **SAME_3D),
    sample("MaxPool3D", np.sign(VOLUME), **SAME_3D),
    sample("MaxPool3D", VOLUME * 1e-5, **SAME_3D),
    graph("MaxPoolGrad", after(raw.MaxPool, raw.MaxPoolGrad, SAME), TIES, POOLED),
    graph(
        "MaxPoolGrad",
        after(raw.MaxPool, raw.MaxPoolGrad, EXPLICIT),
        IMAGE,
        normal(2, 3, 4, 4),
        grad="TF has no second gradient with explicit padding",
    ),
    graph("MaxPoolGradV2", after(raw.MaxPoolV2, raw.MaxPoolGradV2, SAME), TIES, POOLED),
    graph("MaxPool3DGrad", after(raw.MaxPool3D, raw.MaxPool3DGrad, SAME_3D), VOLUME, POOLED_3D),
    graph("MaxPoolGradGrad", after(raw.MaxPool, raw.MaxPoolGradGrad, SAME), TIES, IMAGE),
    graph("MaxPoolGradGradV2", after(raw.MaxPoolV2, raw.MaxPoolGradGradV2, SAME), TIES, IMAGE),
    graph(
        "MaxPool3DGradGrad",
        after(raw.MaxPool3D, raw.MaxPool3DGradGrad, SAME_3D),
        VOLUME,
        normal(1, 3, 4, 5, 2, seed=1),
    ),
    sample("MaxPoolWithArgmax", TIES, **SAME),
    sample("MaxPoolWithArgmax", IMAGE, **SAME, include_batch_in_index=True),
    graph("MaxPoolGradWithArgmax", with_argmax(raw.MaxPoolGradWithArgmax, True), IMAGE, POOLED),
    sample("MaxPoolWithArgmax", SPECIAL, **PAIRS),
    graph(
        "MaxPoolGradGradWithArgmax",
        with_argmax(raw.MaxPoolGradGradWithArgmax, False),
        TIES,
        IMAGE,
        reference=after(raw.MaxPool, raw.MaxPoolGradGrad, SAME),
    ),
    *(sample(name, VOLUME, **SPARSE_3D, xla=True) for name in ("AvgPool3D", "MaxPool3D")),
    graph(["MaxPool", "AvgPool"], too_wide, normal(1, 1, 1, 2), grad="the result is empty"),
]
