from tests.ops.sample import NAN, f32, normal, sample

SAMPLES = [
    sample("IsotonicRegression", normal(3, 20)),
    sample("IsotonicRegression", f32([[3, 3, 1, 2, 1.5, 0, 0], [1, 2, 3, 4, 5, 6, 7]])),
    sample("IsotonicRegression", f32([[1, 2, NAN, 0, 4]]), grad="a NaN has none"),
    sample("IsotonicRegression", normal(2, 2, 5), grad="TF's takes only matrices"),
]
