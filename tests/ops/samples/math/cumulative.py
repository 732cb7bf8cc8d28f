import itertools

import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, graph, normal, sample


def every_mode(op, x, axis, **options):
    def function(*xs):
        modes = itertools.product([False, True], repeat=2)
        return [
            getattr(tf.raw_ops, op)(x=x, axis=axis, exclusive=exclusive, reverse=reverse)
            for x, (exclusive, reverse) in zip(xs, modes, strict=True)
        ]

    return graph(op, function, *[x] * 4, **options)


OPS = ["Cumsum", "Cumprod", "CumulativeLogsumexp"]

SAMPLES = [
    *(sample(op, normal(3, 2) / 2, 0) for op in OPS),
    every_mode("Cumsum", f32([[1, INF, -INF, 2], [1, 2, NAN, 3], [4, 3, 2, 1]]), -1),
    every_mode("Cumprod", f32([[2, 0, 3, 4], [2, 0, 3, 0], [1, -2, 3, 4]]), 1),
    every_mode(
        "CumulativeLogsumexp",
        f32([[-INF, -INF, 1, 2], [9, -90, 0, 9], [0, INF, 1, INF]]),
        1,
        spurious_nans="an exclusive sum never reads its last element",
    ),
    sample("Cumsum", normal(2, 0), 1, exclusive=True),
    sample("Cumprod", normal(1), 0, exclusive=True),
    sample("Cumsum", normal(2), 1, raises=True),
    sample("Cumprod", f32([2, 3, NAN]), 0, exclusive=True, spurious_nans="TF divides by the input"),
]
