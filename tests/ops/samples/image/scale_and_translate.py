import tensorflow as tf

from tests.ops.sample import f32, graph, normal, sample

IMAGE = normal(2, 6, 9, 2)
KERNELS = (
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
)


def resized_by_every_kernel(x):
    return [
        tf.raw_ops.ScaleAndTranslate(
            images=x, size=[10, 4], scale=[1.5, 0.4], translation=[0.7, -0.3], kernel_type=kernel
        )
        for kernel in KERNELS
    ]


SAMPLES = [
    graph("ScaleAndTranslate", resized_by_every_kernel, IMAGE),
    graph("ScaleAndTranslate", lambda x: tf.image.resize(x, [4, 3], antialias=True), IMAGE),
    sample(
        "ScaleAndTranslate",
        IMAGE,
        [10, 4],
        f32([1.5, 0.4]),
        f32([2, -1]),
    ),
    sample(
        "ScaleAndTranslate",
        IMAGE,
        [3, 6],
        f32([0.5, 2 / 3]),
        f32([0, 0]),
        kernel_type="box",
        antialias=False,
    ),
    sample("ScaleAndTranslate", IMAGE, [3, 3], f32([0, 1]), f32([0, 0]), raises=True),
    sample("ScaleAndTranslateGrad", normal(2, 10, 2, 2), IMAGE, [1.5, 0.25], [0.5, 0.0]),
]
