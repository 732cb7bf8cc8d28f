import numpy as np

from tests.ops.sample import INF, NAN, f32, normal, sample

IMAGE, KERNEL, GRAD = normal(2, 5, 6, 2), normal(2, 3, 2), normal(2, 3, 6, 2)
TIES = (np.sign(IMAGE), np.sign(KERNEL))
SAME = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
VALID = {"strides": [1, 1, 2, 1], "rates": [1, 2, 1, 1], "padding": "VALID"}

SAMPLES = [
    sample("Dilation2D", IMAGE, KERNEL, **VALID),
    sample("Dilation2D", *TIES, **SAME),
    sample(
        "Dilation2D",
        f32([NAN, -INF, 1, INF]).reshape(1, 4, 1, 1),
        normal(1, 1, 1),
        strides=[1] * 4,
        rates=[1] * 4,
        padding="SAME",
    ),
    sample("Dilation2D", IMAGE, normal(2, 3, 1), **SAME, raises=True),
    sample("Dilation2DBackpropInput", *TIES, GRAD, **SAME),
    sample("Dilation2DBackpropFilter", *TIES, GRAD, **SAME),
    sample("Dilation2D", IMAGE[:0], KERNEL, **SAME),
    # Both taps of the filter fall outside the image.
    sample("Dilation2D", normal(1, 1, 1, 2), normal(2, 1, 2), **SAME | {"rates": [1, 3, 1, 1]}),
]
