import tensorflow as tf

from tests.ops.sample import normal, sample, uniform

A, B, BIAS = normal(3, 4), normal(4, 5), normal(5)
IMAGE, KERNEL = normal(2, 5, 6, 3), normal(2, 3, 3, 5)
STATISTICS = [*(normal(5, seed=seed) for seed in range(3)), uniform(5)]
SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}
PADDINGS = [[0, 0], [2, 1], [0, 2], [0, 0]]
ACTIVATIONS = {
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "GeluExact": tf.nn.gelu,
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
}


def conv(args, fused_ops, **settings):
    return sample(
        "_FusedConv2D",
        IMAGE,
        KERNEL,
        args,
        [],
        num_args=len(args),
        fused_ops=fused_ops,
        **SAME | settings,
    )


def with_prelu(x, kernel, bias, slope):
    y = tf.nn.conv2d(x, kernel, **SAME) + bias
    return tf.where(y > 0, y, y * slope)


SAMPLES = [
    sample("_FusedMatMul", A, B, [BIAS], fused_ops=["BiasAdd", "Relu"]),
    sample(
        "_FusedMatMul",
        A.T,
        B.T,
        [BIAS],
        transpose_a=True,
        transpose_b=True,
        fused_ops=["BiasAdd", "LeakyRelu"],
        leakyrelu_alpha=0.3,
    ),
    *(
        sample(
            "_FusedMatMul",
            A,
            B,
            [BIAS],
            fused_ops=["BiasAdd", name],
            reference=lambda a, b, bias, f=function: f(a @ b + bias),
        )
        for name, function in ACTIVATIONS.items()
    ),
    conv([BIAS], ["BiasAdd", "Relu6"]),
    conv(STATISTICS, ["FusedBatchNorm", "Elu"], epsilon=0.1),
    conv([BIAS, normal(1, 1, 5)], ["BiasAdd", "Prelu"], reference=with_prelu),
    conv(
        [BIAS, normal(2, 3, 3, 5)],
        ["BiasAdd", "Add"],
        reference=lambda x, w, bias, y: tf.nn.conv2d(x, w, **SAME) + bias + y,
    ),
    conv([BIAS, BIAS], ["BiasAdd"], raises=True),
    sample(
        "_FusedDepthwiseConv2dNative",
        IMAGE,
        normal(2, 2, 3, 2),
        [normal(6)],
        fused_ops=["BiasAdd", "Relu"],
        **SAME,
        reference=lambda x, w, bias: tf.nn.relu(tf.nn.depthwise_conv2d(x, w, **SAME) + bias),
    ),
    # TF reuses the rows of the first image for the rest of a batch.
    sample(
        "FusedPadConv2D",
        normal(1, 8, 8, 3),
        PADDINGS,
        KERNEL,
        mode="SYMMETRIC",
        strides=[1, 5, 4, 1],
        padding="VALID",
    ),
    sample(
        "FusedPadConv2D",
        normal(1, 7, 8, 3),
        PADDINGS,
        KERNEL,
        mode="SYMMETRIC",
        strides=[1, 5, 5, 1],
        padding="SAME",
    ),
    sample("FusedPadConv2D", IMAGE[:1], PADDINGS, KERNEL, mode="REFLECT", **SAME),
    sample(
        "FusedResizeAndPadConv2D",
        IMAGE[:1],
        [7, 4],
        PADDINGS,
        KERNEL,
        mode="SYMMETRIC",
        resize_align_corners=True,
        **SAME,
    ),
    sample(
        "FusedResizeAndPadConv2D",
        IMAGE[:1],
        [8, 9],
        PADDINGS,
        KERNEL,
        mode="REFLECT",
        strides=[1] * 4,
        padding="VALID",
    ),
    sample(
        "FusedPadConv2D",
        IMAGE,
        PADDINGS,
        KERNEL,
        mode="REFLECT",
        **SAME,
        reference=lambda x, w: tf.nn.conv2d(tf.pad(x, PADDINGS, "REFLECT"), w, **SAME),
    ),
]
