import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, sample
from tests.ops.together import together

X = f32([0, 1e-4, 0.2, 0.5, 0.9, 1, 1.9, 2.1, 3.5, -0.4, -1, -3, NAN])
ALL = "Erf Erfc Erfinv Ndtri Dawsn Expint FresnelSin FresnelCos Spence"

SAMPLES = [
    together(ALL, X),
    together("Dawsn Expint Spence", f32([6, 11.9, 12.1, 30, 80]), grad="cancels"),
    together(ALL.removeprefix("Erf "), f32([INF, -INF])),
    sample("Erf", f32([INF, -INF]), except_in=([tf.float64], "by mistake, TF gives NaN")),
]
