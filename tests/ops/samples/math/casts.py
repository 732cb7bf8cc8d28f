import numpy as np
import tensorflow as tf

from tests.ops.kernels import ALL, COMPLEX, FLOATS, UNSIGNED
from tests.ops.sample import (
    INF,
    NAN,
    cast_array,
    complex_normal,
    const,
    cpu_dtypes,
    f32,
    graph,
    i32,
    i64,
    integers,
    normal,
    sample,
    uniform,
)

DTYPES = cpu_dtypes("Cast", "SrcT")
WIDE_FLOATS = [tf.float32, tf.float64, tf.complex128]


def casts(targets, truncate=False):
    return lambda *xs: [
        tf.raw_ops.Cast(x=x, DstT=to, Truncate=truncate) for x in xs for to in targets
    ]


def bitcasts(*targets):
    return lambda x: [tf.bitcast(x, to) for to in targets]


def through_int64(x):
    # The reversal keeps TF from merging the two bitcasts.
    return tf.bitcast(tf.reverse(tf.bitcast(x, tf.int64), [0]), tf.int16)


def around_the_dtypes(*xs):
    """Each dtype to a few others, so that all kinds meet."""
    return [
        tf.cast(x, DTYPES[(i + step) % len(DTYPES)])
        for i, x in enumerate(xs)
        for step in (2, 7, 11)
    ]


def halves(x):
    return tf.bitcast(x, tf.uint32)


UNDEFINED = "a float outside of an integer type's range has no defined value"
BITS = "the bits of a float are not linear in it"

SAMPLES = [
    graph(
        "Cast",
        around_the_dtypes,
        *(cast_array(uniform(3, high=9), dtype) for dtype in DTYPES),
        grad="sums in half precision",
        exact=True,
        except_in=(ALL, "it has them all"),
    ),
    graph(
        "Cast", casts([tf.float32, tf.complex64]), complex_normal(3), normal(3), np.float16([1, 2])
    ),
    graph("Cast", casts([tf.int32, tf.int64, tf.bool]), f32([-1.9, -0.0, 0.1, 2.9])),
    graph("Cast", casts([tf.bool, tf.float16]), f32([NAN, INF, 1e9]), np.complex64([3j, 1])),
    graph(
        "Cast",
        casts([tf.uint8, tf.int8, tf.uint16, tf.uint32]),
        i32([-1, 200, 70000]),
        except_in=(FLOATS + COMPLEX, UNDEFINED),
    ),
    # The CPU's result is undefined here, and differs even between the elements of one tensor.
    graph("Cast", casts([tf.int32, tf.uint8]), f32([NAN, INF, -3e9, 300]), xla=True),
    graph(
        "Cast",
        casts([tf.float16, tf.bfloat16, tf.float32], truncate=True),
        *(cast_array(np.append(normal(20), NAN) / np.float64(3), dtype) for dtype in WIDE_FLOATS),
        grad="sums in half precision",
        exact=True,
    ),
    sample(
        "Cast",
        normal(9),
        DstT=tf.bfloat16,
        Truncate=True,
        exact=True,
        except_in=(UNSIGNED, UNDEFINED),
    ),
    graph(
        "Cast",
        lambda x: halves(tf.cast(x, tf.int64)),
        np.uint32([7, 2**32 - 1]),
        except_in=([tf.float16], UNDEFINED),
    ),
    graph(
        "Cast",
        lambda x: halves(tf.cast(x, tf.uint64)),
        i32([7, -2]),
        except_in=(FLOATS + COMPLEX, UNDEFINED),
    ),
    graph("Bitcast", bitcasts(tf.int32, tf.uint8, tf.float16), normal(2, 3), grad=BITS),
    graph("Bitcast", bitcasts(tf.float32, tf.uint16), complex_normal(3), grad=BITS),
    graph(
        "Bitcast", bitcasts(tf.int64, tf.float64, tf.complex64), normal(3, 2), grad=BITS, x64=True
    ),
    graph("Bitcast", through_int64, integers(3, 2, low=-9)),
    graph("Bitcast", halves, i64([-5, 7])),
    sample("Bitcast", const(i64([2**40 + 3, -1])), type=tf.uint32),
    sample("Bitcast", np.uint8([1, 2, 3]), type=tf.int32, raises=True),
    graph(
        "Cast",
        lambda x: tf.cast(1 / x, tf.float32),
        cast_array(normal(9), tf.bfloat16),
        exact=True,
        grad="rounds in half precision",
    ),
    graph(
        "Cast",
        lambda x: halves(tf.cast(tf.reverse(tf.cast(x, tf.uint64), [0]), tf.int64)),
        np.uint32([7, 2**32 - 1]),
        except_in=([tf.float16], UNDEFINED),
    ),
    graph("Bitcast", lambda x: tf.bitcast(x, tf.uint8), cast_array(normal(3), tf.int8)),
    graph(
        "Bitcast",
        lambda x: tf.bitcast(tf.bitcast(x, tf.float32), tf.int8),
        np.int16([[1, -2]]),
        reference=lambda x: tf.bitcast(tf.roll(tf.bitcast(x, tf.float32), 1, 0), tf.int8),
    ),
]
