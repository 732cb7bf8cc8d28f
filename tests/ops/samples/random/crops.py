import tensorflow as tf

from tests.ops.sample import f32, graph, i32, integers, normal, sample

SIZE, BOXES = i32([97, 120, 3]), f32([[[0.1, 0.2, 0.5, 0.4], [0.6, 0.6, 0.9, 1]]])
NO_BOXES, SEED = normal(1, 0, 4), i32([1, 2])
STATELESS = "StatelessSampleDistortedBoundingBox"


def _several_crops(size, boxes, seeds):
    crop = tf.image.stateless_sample_distorted_bounding_box
    return [crop(size, boxes, seed, min_object_covered=0.9) for seed in tf.unstack(seeds)]


def _area_is_in_range(begin, size, box):
    area = tf.reduce_prod(tf.cast(size[:2], tf.int32))
    return (area >= 97 * 120 // 5) & (area <= 97 * 120 // 2), tf.shape(begin), tf.shape(box)


SAMPLES = [
    graph(STATELESS, _several_crops, SIZE, BOXES, integers(3, 2, high=1000)),
    sample(
        STATELESS,
        SIZE,
        NO_BOXES,
        f32(0.1),
        SEED,
        aspect_ratio_range=[2, 3],
        use_image_if_no_bounding_boxes=True,
    ),
    sample(STATELESS, SIZE, BOXES, f32(1), SEED, area_range=[0.001, 0.002], max_attempts=3),
    sample(STATELESS, SIZE, NO_BOXES, f32(0.1), SEED, raises=True),
    sample(
        "SampleDistortedBoundingBox", SIZE, BOXES, area_range=[0.2, 0.5], post=_area_is_in_range
    ),
    sample(
        "SampleDistortedBoundingBoxV2",
        SIZE,
        BOXES,
        f32(0.2),
        area_range=[0.2, 0.5],
        post=_area_is_in_range,
    ),
]
