import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import graph, normal, sample, uniform

X, GRAD = normal(2, 3, 4, 3) * 2 + 1, normal(2, 3, 4, 3, seed=1)
SCALE, OFFSET, MEAN = (normal(3, seed=seed) for seed in range(3))
VARIANCE = uniform(3, low=0.5, high=2)
STATISTICS = (SCALE, OFFSET, MEAN, VARIANCE)
LRN = {"depth_radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
raw = tf.raw_ops


def declared(*outputs):
    """The outputs that are not scratch space."""
    return outputs[:3]


def backward(forward, op, is_training, **attrs):
    def function(grad, x, scale):
        attrs["is_training"], scale = is_training, tf.cast(scale, tf.float32)
        saved = forward(x=x, scale=scale, offset=OFFSET, mean=MEAN, variance=VARIANCE, **attrs)[3:]
        saved = saved if is_training else (MEAN, VARIANCE)
        spaces = {f"reserve_space_{i + 1}": space for i, space in enumerate(saved)}
        return op(y_backprop=grad, x=x, scale=scale, **spaces, **attrs)[:3]

    return function


def with_side_input(x, scale, offset, mean, variance, side):
    outputs = raw.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=mean, variance=variance)
    return [tf.nn.relu(outputs[0] + side), *outputs[1:]]


def global_norm(scaled):
    return lambda x, mean, variance, beta, gamma: tf.nn.batch_normalization(
        x, mean, variance, beta, gamma if scaled else None, float(np.float32(0.01))
    )


def global_norm_grad(x, mean, variance, gamma, grad):
    sources = [x, mean, variance, tf.zeros_like(gamma), gamma]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        y = global_norm(True)(*sources)
    return tape.gradient(y, sources, grad)


SAMPLES = [
    sample("FusedBatchNorm", X, *STATISTICS),
    sample("FusedBatchNorm", X, SCALE, OFFSET, normal(0), normal(0)),
    sample("FusedBatchNormV2", X, *STATISTICS, is_training=False, post=declared),
    sample(
        "FusedBatchNormV3",
        X,
        *STATISTICS,
        exponential_avg_factor=0.25,
        epsilon=1e-7,
        post=declared,
    ),
    sample(
        "FusedBatchNormV3", X, *STATISTICS, data_format="NCHW", is_training=False, post=declared
    ),
    sample(
        "FusedBatchNormV3", normal(2, 3, 2, 2, 4), *STATISTICS, data_format="NCDHW", post=declared
    ),
    sample("FusedBatchNormV3", normal(1, 1, 1, 3), *STATISTICS, post=declared),
    sample(
        "FusedBatchNormV3",
        normal(0, 2, 2, 3),
        *STATISTICS,
        post=declared,
        grad="TF leaves the gradients of an empty batch unset",
    ),
    sample("FusedBatchNormV3", X, np.ones(1, np.float32), *STATISTICS[1:], raises=True),
    sample(
        "_FusedBatchNormEx",
        # This op takes its channels in fours.
        normal(2, 3, 2, 4),
        *(uniform(4, seed=seed) for seed in range(4)),
        [normal(2, 3, 2, 4, seed=1)],
        activation_mode="Relu",
        reference=with_side_input,
        post=declared,
    ),
    graph(
        "FusedBatchNormGrad",
        backward(raw.FusedBatchNorm, raw.FusedBatchNormGrad, True),
        GRAD,
        X,
        SCALE,
    ),
    graph(
        "FusedBatchNormGradV2",
        backward(raw.FusedBatchNormV2, raw.FusedBatchNormGradV2, False),
        GRAD,
        X,
        SCALE,
    ),
    graph(
        "FusedBatchNormGradV3",
        backward(raw.FusedBatchNormV3, raw.FusedBatchNormGradV3, True, data_format="NCHW"),
        GRAD,
        X,
        SCALE,
    ),
    *(
        retired(
            sample(
                "BatchNormWithGlobalNormalization",
                X,
                MEAN,
                VARIANCE,
                OFFSET,
                SCALE,
                variance_epsilon=0.01,
                scale_after_normalization=scaled,
            ),
            global_norm(scaled),
        )
        for scaled in (False, True)
    ),
    retired(
        sample(
            "BatchNormWithGlobalNormalizationGrad",
            X,
            MEAN,
            VARIANCE,
            SCALE,
            GRAD,
            variance_epsilon=0.01,
            scale_after_normalization=True,
        ),
        global_norm_grad,
    ),
    sample("LRN", normal(1, 2, 2, 7), **LRN),
    sample("LRN", X),
    graph(
        "LRNGrad",
        lambda grad, x: raw.LRNGrad(
            input_grads=grad, input_image=x, output_image=tf.nn.lrn(x, **LRN), **LRN
        ),
        GRAD,
        X,
    ),
]
