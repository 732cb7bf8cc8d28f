import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, sample, uniform
from tests.ops.together import pairs, together

X = f32([1e-3, 0.3, 0.5, 1, 1.5, 2, 2.01, 3.9, 4.1, 30, -0.3, -4.5, 0, -2, INF, NAN])
A, B, T = (x.ravel() for x in np.meshgrid(*[f32([0, -1, 0.5, 3])] * 2, f32([0, 1, 0.3, 0.9, 2])))

SAMPLES = [
    together("Lgamma Digamma", X),
    together(
        "Zeta Polygamma",
        f32([[0], [1], [2], [3], [2.5], [-1]]),
        f32([0, -2, 0.4, 1, 7, -0.3, -1.25, NAN]),
    ),
    # In float32 TF's own sum stops too soon for such a negative argument.
    together("Lgamma Digamma", f32(-9.25), grad="that sum is the slope"),
    together(
        "Zeta Polygamma",
        np.float64([2, 3]),
        np.float64(-12.25),
        tolerance=(20, "the terms cancel"),
        except_in=([tf.float32], "TF's sum stops too soon"),
    ),
    together("Igamma Igammac IgammaGradA RandomGammaGrad", *pairs(0, -1, 0.2, 1, 3, 6, NAN)),
    together("Igamma", np.float64([[0.7], [4]]), np.float64([0.5, 9, INF])),
    sample(
        "Betainc",
        A,
        B,
        T,
        tolerance=(4, "both sides exponentiate a sum of lgammas"),
    ),
    sample("Betainc", f32(2), uniform(3, low=0.5), uniform(3)),
    sample("Betainc", uniform(2, 1), uniform(3), uniform(3), raises=True),
    sample("Polygamma", f32(1), f32(-1e-6)),
    together("Zeta Polygamma", f32([2, 3]), f32(INF)),
    together("Igamma Igammac IgammaGradA", f32(INF), f32([0.5, 2, 100])),
    sample("Zeta", f32([[1e30], [INF]]), f32([0.5, 1, 2])),
]
