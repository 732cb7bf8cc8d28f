import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, i32, i64, normal, sample

LOGITS, LENGTHS = normal(6, 3, 4) * 2, i32([6, 4, 3])


def sparse(*rows):
    indices = [(example, time) for example, row in enumerate(rows) for time in range(len(row))]
    return i64(indices), i32([label for row in rows for label in row])


def with_first_blank(logits, indices, labels, lengths):
    loss, gradient = tf.raw_ops.CTCLoss(
        inputs=tf.roll(logits, -1, 2),
        labels_indices=indices,
        labels_values=labels - 1,
        sequence_length=lengths,
    )
    return loss, tf.stop_gradient(tf.roll(gradient, 1, 2))


LABELS = sparse([0, 0, 2, 1], [1, 2, 3], [2])
LOGS = (4, "the gradient is the exponential of a difference between sums of logarithms")
IN_FLOAT32 = {"except_in": ([tf.float64], "the last sample has it, with its own tolerance")}
OUTSIDE_JIT = "the shapes depend on the data"

SAMPLES = [
    sample("CTCLoss", LOGITS, *LABELS, LENGTHS, **IN_FLOAT32),
    sample(
        "CTCLoss", LOGITS, *LABELS, LENGTHS, ctc_merge_repeated=False, tolerance=LOGS, **IN_FLOAT32
    ),
    sample(
        "CTCLoss",
        LOGITS,
        *LABELS,
        LENGTHS,
        preprocess_collapse_repeated=True,
        tolerance=LOGS,
        **IN_FLOAT32,
    ),
    # No path fits the first example, the second is too short, and the third is empty.
    sample("CTCLoss", LOGITS, *LABELS, i32([4, 2, 0]), ignore_longer_outputs_than_inputs=True),
    sample("CTCLoss", LOGITS, *LABELS, i32([6, 2, 3]), raises=True),
    sample("CTCLoss", LOGITS, *sparse([3, 1], [1], [2]), LENGTHS, raises=True),
    sample("CTCLoss", LOGITS, *sparse([1], [], [2]), LENGTHS, raises=True),
    sample(
        "CTCLossV2", LOGITS, *sparse([1, 1, 3], [2, 3], [3]), LENGTHS, reference=with_first_blank
    ),
    sample("CTCGreedyDecoder", np.round(LOGITS), LENGTHS, jit=OUTSIDE_JIT),
    sample(
        "CTCGreedyDecoder",
        LOGITS,
        i32([6, 0, 5]),
        merge_repeated=True,
        blank_index=1,
        jit=OUTSIDE_JIT,
    ),
    sample("CTCGreedyDecoder", np.where(LOGITS > 2, NAN, LOGITS), LENGTHS, jit=OUTSIDE_JIT),
    # A masked class, and a label that ends its sequence.
    sample(
        "CTCLoss",
        np.where(np.arange(4) == 0, -INF, LOGITS),
        *sparse([1, 1], [2, 1], [2, 3]),
        LENGTHS,
        **IN_FLOAT32,
    ),
    sample(
        "CTCLoss",
        np.float64(LOGITS),
        *LABELS,
        LENGTHS,
        tolerance=(2e6, "TF sums float64 logarithms with float32 functions"),
    ),
]
