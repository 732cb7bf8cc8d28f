import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, sample


def as_in_tensorflow_2_8(x, other, limits, none):
    """That release still has the kernel, which gives 0, 0, 1, 1, 3, 3, 0, 3, 0 for `x` below."""
    below = tf.reduce_sum(tf.cast(limits[None, :-1] < x[:, None], tf.int32), 1)
    return [below, tf.zeros(tf.shape(other)[:1], tf.int32)]


SAMPLES = [
    sample(
        "BoostedTreesBucketize",
        [f32([0, 1, 1.5, 2, 3, 9, NAN, INF, -INF]), f32(range(9))],
        [f32([1, 2, 2, 5]), f32([])],
        reference=as_in_tensorflow_2_8,
    ),
]
