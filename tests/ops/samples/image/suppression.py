import numpy as np

from tests.ops.sample import INF, NAN, f32, normal, sample, uniform

BOXES, SCORES = uniform(30, 4, low=-0.1, high=1.1), uniform(30)
TIED = np.concatenate([np.round(SCORES[3:] * 4) / 4, f32([NAN, INF, -INF])])
# The overlaps of the first box with the next three are exactly 0.5, 1 and 0.
EDGES = f32([[0, 0, 2, 2], [0, 0, 2, 1], [2, 2, 0, 0], [1, 1, 1, 2]])
BROKEN = np.where(BOXES > 1, NAN, np.where(BOXES < -0.05, -INF, BOXES))
OUTSIDE_JIT = {"jit": "the shape depends on the data"}
PADDED = {"pad_to_max_output_size": True}
COMBINED = "CombinedNonMaxSuppression"

SAMPLES = [
    sample("NonMaxSuppression", EDGES, f32([4, 3, 2, 1]), 9, **OUTSIDE_JIT),
    sample("NonMaxSuppressionV2", BOXES, TIED, 2**31 - 1, 0.2, **OUTSIDE_JIT),
    sample(
        "NonMaxSuppressionV3",
        BOXES,
        SCORES,
        5,
        np.float32(0.1),
        0.3,
        **OUTSIDE_JIT,
    ),
    sample("NonMaxSuppressionV3", normal(0, 4), normal(0), 5, 0.5, 0.0, **OUTSIDE_JIT),
    sample("NonMaxSuppressionV3", BOXES, SCORES, 5, 1.5, 0.0, raises=True),
    sample("NonMaxSuppressionV4", BOXES, TIED, 40, 0.2, 0.25, **PADDED),
    sample("NonMaxSuppressionV4", BOXES, SCORES, 40, 0.2, 0.25, **OUTSIDE_JIT),
    sample("NonMaxSuppressionV5", BOXES, SCORES, 25, 0.3, 0.2, np.float32(0.2), **PADDED),
    sample("NonMaxSuppressionV5", BOXES, normal(30), 25, 0.3, -INF, 0.1, **PADDED),
    sample("NonMaxSuppressionV5", BOXES, SCORES, 25, 0.3, 0.2, 0.0, **OUTSIDE_JIT),
    sample("NonMaxSuppressionWithOverlaps", uniform(30, 30), SCORES, 9, 0.7, 0.1, **OUTSIDE_JIT),
    sample(COMBINED, BROKEN.reshape(2, 15, 1, 4), uniform(2, 15, 3), 4, 14, 0.2, 0.5),
    sample(
        COMBINED,
        BOXES.reshape(2, 5, 3, 4),
        uniform(2, 5, 3),
        2,
        9,
        0.1,
        0.3,
        pad_per_class=True,
        clip_boxes=False,
    ),
    sample(COMBINED, BOXES.reshape(2, 15, 1, 4), normal(2, 15, 2) * 2, 20, 25, 0.1, -INF),
    sample(COMBINED, normal(2, 0, 1, 4), normal(2, 0, 3), 4, 5, 0.2, 0.5),
    sample("NonMaxSuppressionV5", BROKEN, SCORES, 30, 0.2, -INF, 0.0, **PADDED),
]
