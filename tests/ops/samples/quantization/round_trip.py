import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, NAN, f32, normal, sample

X = normal(4, 3, 5) * 2
TIES = f32(np.arange(-300, 301) * 1.3 / 254)
LOWS, HIGHS = f32([-1, 0, -3]), f32([2, 0.5, 1])
GIVEN = {"range_given": True, "exact": True}

SAMPLES = [
    retired(
        sample("QuantizeAndDequantize", TIES, input_min=-1.0, input_max=1.3, **GIVEN),
        lambda x: tf.raw_ops.QuantizeAndDequantizeV2(
            input=x, input_min=-1.0, input_max=float(f32(1.3)), range_given=True
        ),
    ),
    sample(
        "QuantizeAndDequantizeV2",
        TIES,
        f32(-1),
        f32(1.3),
        round_mode="HALF_UP",
        **GIVEN,
    ),
    sample("QuantizeAndDequantizeV2", X, 0.0, 0.0, signed_input=False, num_bits=4, exact=True),
    sample("QuantizeAndDequantizeV2", X * 0, 0.0, 0.0, exact=True),
    sample("QuantizeAndDequantizeV2", X, LOWS, HIGHS, axis=1, narrow_range=True, exact=True),
    sample("QuantizeAndDequantizeV2", X, f32(1), f32(0), range_given=True, raises=True),
    sample("QuantizeAndDequantizeV3", X, LOWS, HIGHS, np.int32(5), axis=1, **GIVEN),
    sample("QuantizeAndDequantizeV3", X, f32(-1), f32(1), np.int32(0), raises=True),
    sample("QuantizeAndDequantizeV4", X, LOWS, HIGHS, axis=1, num_bits=16, exact=True),
    sample("QuantizeAndDequantizeV4", X, f32(-1), f32(1), **GIVEN),
    sample(
        "QuantizeAndDequantizeV4Grad",
        normal(4, 3, 5, seed=1),
        X,
        LOWS,
        HIGHS,
        axis=1,
        grad="TF's gradient of this op fails",
    ),
    sample("QuantizeAndDequantizeV2", f32([NAN, INF, -INF, 0.3]), -1.0, 1.0, **GIVEN),
    sample("QuantizeAndDequantizeV2", X, 0.0, 2.0, signed_input=False, narrow_range=True, **GIVEN),
    sample("QuantizeAndDequantizeV2", X, -1.0, 2.0, num_bits=1, **GIVEN),
]
