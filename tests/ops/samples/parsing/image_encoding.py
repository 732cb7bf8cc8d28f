import numpy as np
import tensorflow as tf

from tests.ops.sample import i32, integers
from tests.ops.samples.host import on_host
from tests.ops.samples.parsing.images import PIXELS


def decoded_by_tensorflow(dtype):
    """Of all the files that hold these pixels, TensorFlow and we choose different ones."""
    return lambda files: tf.io.decode_png(tf.reshape(files, [-1])[-1], dtype=dtype)


SAMPLES = [
    *(
        on_host("EncodeJpeg", PIXELS[..., :channels], **options)
        for channels in (1, 3)
        for options in (
            {},
            {"quality": 0, "progressive": True, "xmp_metadata": "<x/>"},
            {"optimize_size": True, "chroma_downsampling": False},
            {"density_unit": "cm", "x_density": 7, "y_density": 1000},
        )
    ),
    on_host("EncodeJpeg", PIXELS, raises=True),
    on_host("EncodeJpeg", PIXELS[..., :3], format="grayscale", raises=True),
    on_host("EncodeJpegVariableQuality", PIXELS[..., :3], i32(40)),
    on_host("EncodeJpegVariableQuality", PIXELS[..., :3], i32(101), raises=True),
    *(
        on_host("EncodePng", image, compression=level, post=decoded_by_tensorflow(image.dtype))
        for image, level in (
            *((PIXELS[..., :channels], -1) for channels in (1, 2, 3, 4)),
            (PIXELS.reshape(37, 2, 3, 7, 4), 0),
            (integers(5, 4, 1, high=2**16, dtype=np.uint16), 9),
        )
    ),
    on_host("EncodePng", PIXELS.reshape(37, 21, 8), raises=True),
]
