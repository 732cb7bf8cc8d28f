import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, graph, normal, sample

IMAGE, GRAD = normal(2, 5, 7, 2), normal(2, 9, 4, 2)
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
NAMES = ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor")
SPECIAL = np.where(IMAGE > 1.5, INF, np.where(IMAGE < -2, NAN, IMAGE))


def scaled_by_gradient(grad):
    return tf.raw_ops.ResizeBilinearGrad(grads=grad, original_image=IMAGE) * grad[0, 0, 0]


def in_every_way(x):
    methods = ("bilinear", "bicubic", "nearest", "area")
    return [tf.image.resize(x, size, way) for way in methods for size in ([5, 7], [5, 10])]


SAMPLES = [
    *(sample(name, IMAGE, [9, 4], **MODES[2]) for name in NAMES),
    *(sample(name, IMAGE, [1, 13], **MODES[1]) for name in NAMES),
    *(sample(name, IMAGE, [10, 7]) for name in NAMES),
    sample("ResizeBilinear", normal(0, 2, 2, 1), [3, 3]),
    sample("ResizeBilinear", IMAGE, [0, 3], raises=True),
    sample("ResizeBilinear", IMAGE, [3, 3], **MODES[1] | MODES[2], raises=True),
    sample("ResizeBilinearGrad", GRAD, IMAGE, **MODES[2], except_in=([tf.float64], "see the next")),
    sample(
        "ResizeBilinearGrad",
        GRAD,
        np.float64(IMAGE),
        **MODES[2],
        tolerance=(2e7, "for float64 images too, TF sums in float32"),
        except_in=([tf.float16, tf.bfloat16, tf.float32], "see the last"),
    ),
    sample("ResizeBicubicGrad", GRAD, IMAGE, **MODES[1]),
    sample("ResizeNearestNeighborGrad", GRAD, [5, 7]),
    sample("ResizeNearestNeighborGrad", np.int32(GRAD * 9), [3, 2]),
    sample("ResizeArea", IMAGE, [9, 4]),
    sample("ResizeArea", normal(1, 40, 3, 1), [3, 5], **MODES[1]),
    *(sample(name, IMAGE[:, :1], [3, 4], **MODES[1]) for name in ("ResizeArea", "ResizeBicubic")),
    graph("ResizeBilinearGrad", scaled_by_gradient, GRAD),
    graph([*NAMES, "ResizeArea"], in_every_way, SPECIAL),
]
