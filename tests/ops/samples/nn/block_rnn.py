import numpy as np
import tensorflow as tf

from tests.ops.sample import normal, sample, uniform

STATE = [normal(2, 3, seed=1), normal(2, 3, seed=2)]
WEIGHTS = [normal(7, 12) / 2, *(normal(3, seed=seed) for seed in range(3)), normal(12)]
X, SEQUENCE = normal(2, 4), normal(4, 2, 4)
GRU = [X, STATE[0], normal(7, 6), normal(7, 3), normal(6), normal(3)]


def saved(count, *shape):
    return [uniform(*shape, seed=seed) for seed in range(count)]


def states(i, cs, f, o, ci, co, h):
    """TF leaves the other outputs unset after `seq_len_max`."""
    return cs, h


def in_first_layout(x, cs_prev, h_prev, w, wci, wcf, wco, b):
    """TF's gradient of the second version mistakes its order of gates for the first's."""
    order = np.arange(12).reshape(4, 3)[[0, 2, 1, 3]].ravel()
    w, b = tf.gather(w, order, axis=1), tf.gather(b, order)
    return tf.raw_ops.BlockLSTM(
        seq_len_max=4,
        x=x,
        cs_prev=cs_prev,
        h_prev=h_prev,
        w=w,
        wci=wci,
        wcf=wcf,
        wco=wco,
        b=b,
        forget_bias=0,
        cell_clip=0,
    )


SAMPLES = [
    sample("LSTMBlockCell", X, *STATE, *WEIGHTS, cell_clip=0.5, use_peephole=True),
    sample("LSTMBlockCell", X, *STATE, *WEIGHTS, forget_bias=0.3, cell_clip=-1.0),
    sample("LSTMBlockCell", X, *STATE, *WEIGHTS[:4], normal(1), raises=True),
    *(
        sample("LSTMBlockCellGrad", X, *STATE, *WEIGHTS, *saved(8, 2, 3), use_peephole=peephole)
        for peephole in (False, True)
    ),
    sample("BlockLSTM", 4, SEQUENCE, *STATE, *WEIGHTS, cell_clip=0.5, use_peephole=True),
    sample(
        "BlockLSTM",
        np.int64(3),
        SEQUENCE,
        *STATE,
        *WEIGHTS,
        post=states,
        grad="TF leaves the gradient of x unset after seq_len_max",
    ),
    sample(
        "BlockLSTMV2",
        4,
        SEQUENCE,
        *STATE,
        *WEIGHTS,
        use_peephole=True,
        grad="the next sample has it",
    ),
    sample("BlockLSTMV2", 4, SEQUENCE, *STATE, *WEIGHTS, reference=in_first_layout),
    sample("BlockLSTMGrad", 4, SEQUENCE, *STATE, *WEIGHTS, *saved(9, 4, 2, 3), use_peephole=True),
    sample(
        "BlockLSTMGradV2",
        np.int64(3),
        SEQUENCE,
        *STATE,
        *WEIGHTS,
        *saved(9, 4, 2, 3),
        use_peephole=False,
    ),
    sample("GRUBlockCell", *GRU),
    sample("GRUBlockCellGrad", *GRU, *saved(4, 2, 3)),
]
