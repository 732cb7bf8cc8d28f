import numpy as np

from tests.ops.sample import INF, NAN, f32, i32, i64, normal, sample, uniform

LOGITS = normal(3, 5) * 4
SPECIAL = f32([[-INF, 0, 1], [-INF, -INF, -INF], [INF, 0, 1], [NAN, 0, 1], [1e4, 0, -1e4]])
SPARSE = "SparseSoftmaxCrossEntropyWithLogits"

SAMPLES = [
    *(sample(name, normal(2, 3, 5)) for name in ("Softmax", "LogSoftmax")),
    *(sample(name, SPECIAL) for name in ("Softmax", "LogSoftmax")),
    sample("Softmax", normal(2, 0)),
    sample("Softmax", np.float32(1), raises=True),
    sample("SoftmaxCrossEntropyWithLogits", LOGITS, uniform(3, 5)),
    sample(
        "SoftmaxCrossEntropyWithLogits",
        LOGITS,
        uniform(1, 5),
        grad="TF does not sum the labels' gradient over the broadcast",
    ),
    sample(SPARSE, LOGITS, i32([0, 4, 2])),
    sample(SPARSE, f32([[-INF, 0, 1], [1e4, 0, -1e4]]), i64([1, 2])),
    sample(SPARSE, LOGITS, i32([0, 5, -1]), raises=True, xla=True),
    sample("L2Loss", LOGITS),
    sample("L2Loss", normal(0, 2)),
]
