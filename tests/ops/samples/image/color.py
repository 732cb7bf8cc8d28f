import itertools

import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import f32, sample, uniform

# Every order of the channels, with ties, black, grays and negative values.
COLORS = f32(list(itertools.product([-0.5, 0, 0.25, 0.9], repeat=3))).reshape(2, 4, 8, 3)
IMAGES = uniform(2, 3, 4, 3)


def clipped_contrast(images):
    return tf.clip_by_value(tf.image.adjust_contrast(tf.cast(images, tf.float32), 2.0), 10.0, 200.0)


SAMPLES = [
    sample("RGBToHSV", COLORS),
    sample("RGBToHSV", uniform(3)),
    sample("RGBToHSV", uniform(2, 4), raises=True),
    sample("HSVToRGB", COLORS),
    sample(
        "HSVToRGB",
        IMAGES,
        tolerance=(2, "TF rounds six times the hue to 16 bits"),
    ),
    *(sample("AdjustHue", COLORS, np.float32(delta)) for delta in (0.3, -1.45)),
    *(sample("AdjustSaturation", COLORS, np.float32(scale)) for scale in (0.4, 3, -1)),
    sample("AdjustContrastv2", IMAGES, np.float32(-1.5)),
    sample("AdjustContrastv2", IMAGES[0], 0.5),
    retired(sample("AdjustContrast", np.uint8(IMAGES * 255), 2.0, 10.0, 200.0), clipped_contrast),
    sample("AdjustSaturation", IMAGES[:0], 2.0),
]
