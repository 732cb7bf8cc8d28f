import numpy as np
import tensorflow as tf

from tests.ops.kernels import SIGNED
from tests.ops.sample import (
    INF,
    NAN,
    complex_normal,
    const,
    f32,
    graph,
    i32,
    normal,
    sample,
    uniform,
)
from tests.ops.together import pairs, together

EDGES = pairs(0, 1, -1, 2, -2.5, 0.5, INF, -INF, NAN)
COMPLEX = complex_normal(2, 3), complex_normal(3)
NEGATIVE = (SIGNED, "an integer has no negative power")
GENERAL = (
    "Add AddV2 Sub Mul MulNoNan SquaredDifference Maximum Minimum Xlogy Xlog1py Atan2 NextAfter"
)


def masked_product(x, y):
    return tf.where(tf.math.is_finite(x), tf.math.multiply_no_nan(x, y), 0.0)


SAMPLES = [
    together(GENERAL, *EDGES),
    sample("Pow", *EDGES, except_in=NEGATIVE, spurious_nans="x ** 0 is constant at 0 too"),
    together(GENERAL, normal(2, 1, 3), uniform(4, 1)),
    together("Mul Pow", *COMPLEX, except_in=NEGATIVE),
    # TensorFlow's own gradients of these leave out a conjugate.
    sample("MulNoNan", *COMPLEX, reference=tf.multiply),
    sample("Xlogy", *COMPLEX, reference=lambda x, y: x * tf.math.log(y)),
    sample("Xlog1py", *COMPLEX, reference=lambda x, y: x * tf.math.log1p(y)),
    sample("SquaredDifference", *COMPLEX, post=tf.math.real),
    together("AddV2 Maximum Pow", normal(0, 1), normal(3)),
    sample("AddV2", normal(2, 3), normal(2), raises=True),
    graph("MulNoNan", masked_product, f32([INF, NAN, 2]), f32([0, 0, 3])),
    sample("Pow", uniform(2, 3, low=0.3), uniform(3)),
    sample("Pow", f32([-2, 0, 3]), const(f32(2))),
    sample("Pow", np.complex64([0, 0]), np.complex64([2, 1 + 1j])),
    sample(
        "Pow",
        i32([[0], [1], [-1], [2], [-3]]),
        i32([0, 1, 5, 31, 64, 65, 1125]),
        except_in=([tf.complex64, tf.complex128], "exp(y * log(x)) overflows or loses digits"),
    ),
    sample("Pow", i32([1, -1, -1, 2, 0]), i32([-1, -2, -3, -1, -2]), raises=True, xla=True),
    sample("ClipByValue", normal(2, 4), f32(-0.5), f32(0.5)),
    sample("ClipByValue", f32([0, 1, NAN, 5, -1]), f32([0, 0, 0, 3, 3]), f32([1, 1, 1, 1, 1])),
    sample("ClipByValue", normal(2, 3), normal(3), f32(1), raises=True),
    sample("AddN", [normal(2, 3), normal(2, 3, seed=1), normal(2, 3, seed=2)]),
    sample("AddN", [normal(2, 3), normal(3)], raises=True),
    graph("AddN", lambda x: tf.zeros(tf.add_n([tf.shape(x), tf.shape(x)])), normal(1, 2)),
    sample("AccumulateNV2", [normal(3), normal(3, seed=1)], shape=[3], reference=tf.add),
    sample("Cross", normal(2, 3), normal(2, 3, seed=1)),
    sample("Cross", normal(2, 2), normal(2, 2), raises=True),
    sample("ClipByValue", f32([-1, 2, 2]), f32([NAN, 0, NAN]), f32([1, NAN, 1])),
    # Left to itself, XLA would turn a product with a mask into a choice, and so 0 * inf into 0.
    graph("Mul", lambda x: tf.cast(x < 2, x.dtype) * x, f32([1, 3, INF])),
]
