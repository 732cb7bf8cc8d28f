"""Shapes, dtypes and ranges. The distributions are tested in test_random_statistics.py."""

import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, const, f32, i32, i64, normal, sample


def within(low, high):
    def post(x):
        return (tf.cast(x, tf.float32) >= low) & (tf.cast(x, tf.float32) <= high), tf.zeros_like(x)

    return {"post": post, "grad": "the draws are not TensorFlow's"}


RATES = f32([0.5, 30])

SAMPLES = [
    sample("RandomUniform", [2, 50], dtype=tf.float32, **within(0, 1 - 2**-24)),
    sample("RandomStandardNormal", [2, 50], dtype=tf.float32, **within(-7, 7)),
    sample("TruncatedNormal", [2, 50], dtype=tf.float32, **within(-2, 2)),
    sample("RandomUniformInt", [50], i32(-3), i32(2), **within(-3, 1)),
    sample("RandomUniformInt", [1], i32(2), i32(2), raises=True),
    sample("NonDeterministicInts", [2, 3], dtype=tf.int64, post=tf.zeros_like),
    sample(
        "RandomShuffle",
        i32([[1, 2], [3, 4], [5, 6]]),
        post=lambda x: tf.reduce_sum(x * x[:, :1], 0),
    ),
    sample("RandomShuffle", normal()),
    sample("Multinomial", f32([[-INF, 0, -INF], [-INF, -INF, 3]]), 20),
    sample("RandomGamma", [3, 1], RATES, **within(0, 100)),
    sample("RandomPoissonV2", const(i64([3])), i32([[1, 30]]), dtype=tf.half, **within(0, 100)),
    retired(
        sample("RandomPoisson", [3], RATES, **within(0, 100)),
        lambda rates: tf.random.poisson([3], rates, rates.dtype),
    ),
    sample(
        "ParameterizedTruncatedNormal",
        [2, 3, 4],
        f32([0, 9]),
        *map(f32, (1, [2], 3)),
        **within(2, 3),
    ),
    sample("ParameterizedTruncatedNormal", [2], *map(f32, (0, -1, 2, 3)), raises=True),
]
