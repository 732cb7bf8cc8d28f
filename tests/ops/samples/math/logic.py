import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, graph, i32, i64, integers, normal, sample
from tests.ops.together import pairs, together

COMPARISONS = "Less LessEqual Greater GreaterEqual Equal NotEqual"
X, Y = normal(3, 2), normal(3, 2, seed=1)
MASK = np.array([True, False, True])

SAMPLES = [
    together(COMPARISONS, *pairs(0, -0.0, 1, INF, -INF, NAN)),
    together(COMPARISONS, f32([[1], [-2]]), f32([1, 0, -2, 3])),
    sample("Equal", normal(2), normal(3), raises=True),
    sample("Equal", normal(2), normal(3), incompatible_shape_error=False),
    sample("NotEqual", normal(2), normal(3), incompatible_shape_error=False),
    sample("NotEqual", i32([[1], [2]]), i32([1, 3]), incompatible_shape_error=False),
    graph(
        "ApproximateEqual",
        lambda x, y: tf.raw_ops.ApproximateEqual(x=x, y=y, tolerance=0.5),
        *pairs(0, 0.25, 0.5, 1, INF, NAN),
    ),
    together("LogicalAnd LogicalOr", MASK[:, None], MASK),
    sample("LogicalNot", MASK),
    sample("Select", MASK, X, Y),
    sample("Select", X > 0, X, Y),
    sample("Select", np.array(False), X, Y),
    sample("Select", MASK[:2], X, Y, raises=True),
    sample("SelectV2", MASK[:, None], X[0], f32(NAN)),
    *(sample("ToBool", x) for x in (f32(NAN), i32(0), f32([0]), normal(2, 0))),
    together(
        "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift",
        i32([[-77], [5], [127]]),
        i32([-1, 0, 3, 7, 8, 31, 32, 63, 100]),
    ),
    together("Invert PopulationCount", integers(9, low=-99, high=99)),
    sample("PopulationCount", i64([-1, -8, 7])),
    sample("RightShift", i64([-8, 2**30]), i64([40, 35])),
]
