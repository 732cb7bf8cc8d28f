import numpy as np
import tensorflow as tf

from tests.ops.kernels import FLOATS
from tests.ops.sample import const, f32, graph, i32, i64, sample


def ends(*numbers, kind=i32):
    return [const(kind(number)) for number in numbers]


TRACED = (FLOATS, "rounding decides the size, which is then padded")

SAMPLES = [
    sample("Range", *ends(1, 9, 2)),
    sample("Range", *ends(1, 2, 0.3, kind=np.float64), x64=True),
    sample("Range", *ends(5, -6, -3)),
    sample("Range", *ends(2, 2, 1)),
    sample("Range", *ends(70000, -3, -2, kind=i64)),
    sample("Range", *ends(0.1, 90, 0.1, kind=f32), exact=True),
    sample("Range", *ends(0, -2.1, -0.7, kind=f32), exact=True),
    sample("Range", i32(3), i32(0), i32(1), raises=True),
    sample("Range", i32(0), i32(3), i32(0), raises=True),
    graph("Range", lambda i: tf.range(i + 1, i + 6, 2), i32(4), except_in=TRACED),
    graph("Range", lambda i: tf.range(i, i - 3, -1), i64(4), except_in=TRACED),
    sample("LinSpace", f32(-1), f32(0.7), 7),
    sample("LinSpace", np.float32(3), f32(5), 1),
    sample("LinSpace", f32(3), f32(5), i32(0), raises=True),
    sample(
        "Range", f32(1), f32(40), f32(0.7), jit="the values decide the size", grad="TF has none"
    ),
]
