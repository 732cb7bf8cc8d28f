from tests.ops.sample import NAN, const, f32, i64, normal, sample
from tests.ops.samples.sparse.arithmetic import OTHER
from tests.ops.samples.sparse.rearranging import INDICES, NO_GRADIENT, SHAPE

SAMPLES = [
    *(
        sample(f"SparseSparse{name}", INDICES, a, SHAPE, OTHER, b, SHAPE, grad=NO_GRADIENT)
        for name in ("Maximum", "Minimum")
        for a, b in ((normal(5), normal(3)), (f32([NAN, NAN, 1, 2, -3]), f32([NAN, 1, NAN])))
    ),
    sample(
        "SparseSparseMaximum",
        *(INDICES, normal(5), SHAPE, OTHER, normal(3), const(i64([4, 5]))),
        raises=True,
    ),
]
