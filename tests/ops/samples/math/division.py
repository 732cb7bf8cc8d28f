import numpy as np
import tensorflow as tf

from tests.ops.kernels import INTEGERS
from tests.ops.sample import INF, NAN, complex_normal, const, f32, i32, normal, sample
from tests.ops.together import pairs, together

INTEGRAL = "Div FloorDiv TruncateDiv Mod FloorMod TruncateMod"
ALL = f"{INTEGRAL} RealDiv DivNoNan Xdivy"
WHOLE = np.arange(1, 128, dtype=np.float32)

SAMPLES = [
    together(
        ALL,
        *pairs(0, 1, -1, 6, 0.2, -2.5, 0.1, INF, -INF, NAN),
        except_in=(INTEGERS, "they cannot be divided by zero"),
    ),
    together(ALL, normal(3, 1, 2) * 3, normal(4, 1)),
    together(
        INTEGRAL,
        *pairs(7, -7, 2, -2, 1, -1, 2**31 - 1, -(2**31), dtype=np.int32),
        except_in=((tf.int8, tf.int16, tf.uint8, tf.uint16), "the last divisor becomes zero"),
    ),
    together("RealDiv DivNoNan", complex_normal(2, 3), complex_normal(3)),
    # TensorFlow's own gradient leaves out a conjugate.
    sample("Xdivy", complex_normal(2, 3), complex_normal(3), reference=lambda x, y: x / y),
    together("DivNoNan", *pairs(0, 1j, 2, dtype=np.complex64)),
    together("RealDiv DivNoNan", f32([1e-25, 0]), f32([1e-25, 1e-25])),
    *(sample(op, i32([3, -3]), i32([0, 1]), raises=True) for op in INTEGRAL.split()),
    # A product with the divisor's reciprocal would fall just short of these quotients.
    sample("FloorDiv", WHOLE, const(WHOLE), exact=True),
    sample("FloorDiv", WHOLE * 41, const(f32(41)), exact=True),
    sample("TruncateDiv", WHOLE * 41, f32(41), exact=True),
    together("Div Mod FloorDiv FloorMod", i32([]).reshape(0, 1), i32([0, 2])),
]
