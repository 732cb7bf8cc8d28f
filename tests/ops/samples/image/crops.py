import tensorflow as tf

from tests.ops.sample import NAN, f32, graph, i32, normal, sample, uniform

IMAGES = normal(2, 6, 8, 2)
BOXES = f32([[0, 0, 1, 1], [0.1, 0.3, 0.7, 1], [0.9, 0.8, 0.2, 0.1], [-0.2, 0.5, 0.6, 1.3]])
OWNERS = i32([1, 0, 0, 1])
GRAD = normal(4, 4, 7, 2)
ZEROS = {"uniform_noise": False, "noise": "zero"}


def glimpses(op):
    def function(images, offsets):
        return [
            op(
                input=images,
                size=[3, 4],
                offsets=offsets * (1 if normalized else 5),
                centered=centered,
                normalized=normalized,
                **ZEROS,
            )
            for centered in (False, True)
            for normalized in (False, True)
        ]

    return function


def noise_is_in_range(noise):
    def function(images):
        glimpse = tf.raw_ops.ExtractGlimpseV2(
            input=images,
            size=[5, 5],
            offsets=[[-2, -2]] * 2,
            centered=False,
            normalized=False,
            uniform_noise=False,
            noise=noise,
        )
        is_in_range = (glimpse >= tf.reduce_min(images)) & (glimpse <= tf.reduce_max(images))
        return (
            glimpse[:, 2:, 2:],
            is_in_range,
            tf.reduce_max(glimpse[:, :2]) > tf.reduce_min(glimpse[:, :2]),
        )

    return function


SAMPLES = [
    sample(
        "CropAndResize",
        IMAGES,
        BOXES,
        OWNERS,
        [4, 7],
        extrapolation_value=9.0,
    ),
    sample("CropAndResize", IMAGES, BOXES, OWNERS, [1, 3], method="nearest"),
    # Rounding decides whether the last line of each of these boxes lies inside the image.
    sample(
        "CropAndResize",
        normal(1, 14, 12, 1),
        uniform(200, 4) * f32([1, 1, 0, 0]) + f32([0, 0, 1, 1]),
        i32([0] * 200),
        [4, 7],
    ),
    sample("CropAndResize", IMAGES, normal(0, 4), i32([]), [2, 2]),
    sample("CropAndResize", IMAGES, BOXES, OWNERS + 1, [2, 2], raises=True),
    sample("CropAndResize", IMAGES, BOXES * NAN, OWNERS, [2, 2], raises=True),
    sample("CropAndResizeGradImage", GRAD, BOXES, OWNERS, [2, 6, 8, 2], T=tf.float32),
    sample("CropAndResizeGradBoxes", GRAD, IMAGES, BOXES, OWNERS),
    *(
        graph(name, glimpses(getattr(tf.raw_ops, name)), IMAGES, f32([[0.3, 0.45], [-0.5, 0.9]]))
        for name in ("ExtractGlimpse", "ExtractGlimpseV2")
    ),
    *(
        graph("ExtractGlimpseV2", noise_is_in_range(noise), IMAGES + 9)
        for noise in ("uniform", "gaussian")
    ),
    sample("CropAndResize", IMAGES[:0], normal(0, 4), i32([]), [2, 2]),
    sample("CropAndResize", IMAGES[:, :1], BOXES, OWNERS, [3, 1]),
    sample(
        "CropAndResizeGradImage", GRAD, BOXES, OWNERS, [2, 6, 8, 2], T=tf.float16, method="nearest"
    ),
]
