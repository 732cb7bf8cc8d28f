import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, complex_normal, f32, graph, normal, sample, uniform
from tests.ops.together import pairs, together

EDGES = f32([0, -0.0, 1, -1, 0.5, -0.5, 1.5, -2.5, 0.3, -0.9, 3, -4, 1e-5, INF, -INF, NAN])
ANALYTIC = (
    "Neg Square Inv Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan"
    " Sinh Cosh Tanh Asinh Acosh Atanh"
)
PIECEWISE = "Abs Sign Floor Ceil Rint Round IsFinite IsInf IsNan"
GRADIENTS = "InvGrad ReciprocalGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad"


def unused_poles(x):
    return [tf.where(x > 0, f(x), 0.0) for f in (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal)]


SAMPLES = [
    together(ANALYTIC, EDGES),
    together(PIECEWISE, EDGES),
    together(f"{ANALYTIC} {PIECEWISE}", normal(len(EDGES)) / 2),
    together(ANALYTIC, complex_normal(6)),
    together("Exp Sqrt Sign", normal(0, 2)),
    together("Expm1 Sigmoid", f32(-30)),
    graph("Sqrt", unused_poles, f32([0, -1, 4])),
    together(GRADIENTS, uniform(7, low=0.2), normal(7)),
    together(GRADIENTS, *pairs(0, -2, INF, NAN)),
    sample("TanhGrad", normal(2, 3), normal(3), raises=True),
    sample(
        "_UnaryOpsComposition",
        normal(7),
        op_names=["Abs", "Sqrt", "Tanh", "Relu", "Neg"],
    ),
    sample("Abs", np.int8([-128, -3, 0])),
    together(GRADIENTS, f32([2, -0.5]), f32([0, -0.0])),
    together("Asinh", f32([1e20, -1e30]), tolerance=(2, "the slope is the exponential of 70")),
    together("Asin Acos Acosh Atanh", np.conj(np.complex64([2, -2, 0.5]))),
    sample("Rsqrt", np.conj(np.complex64([-4, 4]))),
]
