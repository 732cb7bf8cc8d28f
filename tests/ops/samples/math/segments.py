import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, complex_normal, const, f32, i32, i64, normal, sample

KINDS = ["Sum", "Prod", "Max", "Min"]
LOWEST = np.finfo(np.float32).min
# Ties, one zero and two zeros in a segment; segment 2 is empty.
DATA = f32([[2, 0], [2, 3], [-1, 4], [0, 5], [0, 1], [3, 5]])
SORTED = [0, 0, 0, 1, 1, 3]
EDGES = f32([NAN, 1, 1, NAN, -INF, INF, LOWEST, LOWEST])
EDGE_IDS = [0, 0, 1, 1, 2, 3, 4, 4]

SAMPLES = [
    *(sample(f"UnsortedSegment{kind}", DATA, i32([1, 1, -1, 3, 3, 1]), 5) for kind in KINDS),
    *(sample(f"Segment{kind}", DATA, SORTED) for kind in [*KINDS, "Mean"]),
    *(sample(f"Segment{kind}V2", DATA, i32(SORTED), 5, xla=True) for kind in KINDS),
    *(sample(f"UnsortedSegment{kind}", EDGES, i32(EDGE_IDS), 6) for kind in ("Max", "Min")),
    *(sample(f"Segment{kind}", EDGES, EDGE_IDS) for kind in ("Max", "Min")),
    sample("UnsortedSegmentSum", normal(2, 2, 3), i64([[0, 2], [2, 2]]), 3),
    sample("UnsortedSegmentMax", normal(3), i32(1), 2),
    sample("UnsortedSegmentProd", normal(0, 2), i32([]), 2),
    sample("UnsortedSegmentSum", complex_normal(2), i32([-1, -1]), 0, grad="TF's gathers row 0"),
    sample("UnsortedSegmentSum", DATA, i32(SORTED), 3, raises=True, xla=True),
    sample("UnsortedSegmentSum", DATA, i32([0]), 3, raises=True),
    sample("SegmentMean", normal(0, 2), const(i32([]))),
    sample("SegmentSum", normal(3), i32([0, 2, 1]), raises=True),
    sample("SegmentSum", normal(2), i32([-1, 0]), raises=True),
    sample("UnsortedSegmentProd", normal(2), i32(-1), 0, grad="TF's gathers row 0"),
    # An infinite gradient reaches only the chosen row.
    sample("SegmentMax", f32([0, -1]), [0, 0], post=tf.sqrt),
]
