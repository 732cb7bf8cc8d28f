"""These compare the state as int64, so they need x64. See test_generator.py for the rest."""

import numpy as np
import tensorflow as tf

from tests.ops.kernels import ALL, FLOATS
from tests.ops.retired import retired
from tests.ops.sample import const, f32, graph, i32, i64, sample, variable

STATE = variable(i64([-300, 2**32 - 1, -(2**60)]))


def _oldest_normal(dtype):
    def after_the_tag(state):
        state.assign_add(i64([0, 3 * 256, 0, 0]))
        stream = {"key": np.uint64([7]), "counter": np.uint64([5, 6]), "alg": 1}
        return tf.raw_ops.StatelessRandomNormalV2(shape=[3], **stream, dtype=dtype)

    options = {"dtype": dtype, "x64": True, "except_in": (FLOATS, "each has its own reference")}
    old = sample("StatefulStandardNormal", variable(i64([1, 5, 6, 7])), [3], **options)
    return retired(old, after_the_tag)


def _binomial(dtype):
    def function(state, probs):
        # TensorFlow's kernel loses its update unless the state has a buffer of its own.
        tf.random.Generator(state=state, alg="philox").skip(1)
        counts = tf.constant(50, probs.dtype)
        return tf.raw_ops.StatefulRandomBinomial(
            resource=state.handle,
            algorithm=1,
            shape=[5, 2],
            counts=counts,
            probs=probs,
            dtype=dtype,
        )

    return function


SAMPLES = [
    sample("RngReadAndSkip", STATE, 1, np.array(2**40 + 3, np.uint64), x64=True),
    sample("RngReadAndSkip", variable(i64([-300, 9])), 2, const(np.uint64(5)), x64=True, xla=True),
    sample("RngReadAndSkip", variable(i64([1, 2])), 1, const(np.uint64(5)), x64=True, raises=True),
    sample("RngSkip", STATE, 1, i64(5), x64=True),
    sample("StatefulUniform", STATE, 1, [2, 3], dtype=tf.float32, exact=True, x64=True),
    sample("StatefulStandardNormalV2", STATE, 1, [5], dtype=tf.float64, x64=True),
    sample("StatefulTruncatedNormal", STATE, 1, [9], dtype=tf.float32, x64=True),
    sample("StatefulUniformFullInt", STATE, 1, [3], dtype=tf.uint64, x64=True),
    sample("StatefulUniformInt", STATE, 1, [5], i32(-3), i32(40), x64=True),
    graph("StatefulRandomBinomial", _binomial(tf.int32), STATE, f32([0.1, 0.6]), x64=True),
    *map(_oldest_normal, FLOATS),
    *(
        graph(
            "StatefulRandomBinomial",
            _binomial(dtype),
            STATE,
            f32([0.1, 0.6]),
            x64=True,
            except_in=(ALL, "the first has them"),
        )
        for dtype in (tf.int64, tf.float16, tf.float32, tf.float64)
    ),
]
