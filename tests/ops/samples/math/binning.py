import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, const, f32, graph, i32, i64, integers, normal, sample

VALUES = f32([[-INF, -1, -0.0, 0, 0.1, 2], [2.5, 3, 9, INF, NAN, 1]])
ROWS = f32([[0, 0, 2, 3], [1, 3, 3, 8]])
BINS = integers(2, 7, high=6)
NO_WEIGHTS = f32([])


def around(edges):
    return np.concatenate([edges, np.nextafter(edges, -INF), np.nextafter(edges, INF)])


SAMPLES = [
    sample("Bucketize", VALUES, boundaries=[0, 0.1, 2, 2, 3]),
    sample("Bucketize", VALUES, boundaries=np.linspace(-2, 8, 41).tolist()),
    sample("Bucketize", VALUES, boundaries=[]),
    sample("Bucketize", VALUES, boundaries=[1, 0], raises=True),
    sample("LowerBound", ROWS, VALUES),
    sample("UpperBound", ROWS, VALUES, out_type=tf.int64),
    sample("UpperBound", normal(2, 0), VALUES),
    sample("LowerBound", ROWS[:1], VALUES, raises=True),
    sample("Bincount", BINS, 4, normal(2, 7)),
    sample("Bincount", BINS, 8, i32([])),
    sample("Bincount", i32([1, -1]), 3, NO_WEIGHTS, raises=True),
    sample("DenseBincount", BINS, 4, normal(2, 7)),
    sample("DenseBincount", i64(BINS[0]), 7, NO_WEIGHTS),
    sample("DenseBincount", BINS, 5, normal(2, 7), binary_output=True),
    sample("DenseBincount", BINS, 0, NO_WEIGHTS),
    sample("DenseBincount", BINS, 5, normal(7), raises=True),
    sample("HistogramFixedWidth", around(f32(np.arange(11) / 10)), const(f32([0, 1])), 10),
    sample(
        "HistogramFixedWidth", around(f32(np.linspace(-0.3, 2.2, 51))), const(f32([-0.3, 2.2])), 50
    ),
    sample("HistogramFixedWidth", np.arange(-9, 40, dtype=np.int32), const(i32([-3, 30])), 9),
    sample("HistogramFixedWidth", f32([[-INF, 0.3], [1.3, INF]]), f32([0, 2]), 5),
    sample("HistogramFixedWidth", VALUES, f32([0, 2]), 5, raises=True),
    sample("HistogramFixedWidth", ROWS, f32([2, 2]), 5, raises=True),
    # The counts of constants are known at trace time.
    graph(
        "HistogramFixedWidth",
        lambda x: tf.tile(x, tf.histogram_fixed_width([2, 1, 1], [0, 4], 2)),
        normal(2, 2),
    ),
]
