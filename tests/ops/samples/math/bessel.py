import numpy as np

from tests.ops.sample import INF, NAN, f32
from tests.ops.together import together

POSITIVE = f32([1e-4, 0.3, 1, 1.99, 2, 2.01, 3, 3.99, 4, 4.01, 5.5, 7.9, 8.1, 12, 40])
WAVES = "BesselJ0 BesselJ1 BesselY0 BesselY1"
MODIFIED = "BesselI0 BesselI1 BesselI0e BesselI1e BesselK0 BesselK1 BesselK0e BesselK1e"

SAMPLES = [
    together(
        f"{WAVES} {MODIFIED}",
        np.concatenate([POSITIVE, -POSITIVE[::3], f32([NAN])]),
    ),
    together(f"{WAVES} {MODIFIED}", f32([0, INF, -INF])),
    together(MODIFIED, f32(40), grad="above", vmap="above"),
]
