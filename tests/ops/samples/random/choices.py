import numpy as np
import tensorflow as tf

from tests.ops.sample import const, i32, i64, integers, sample
from tests.ops.samples.random.stateless import as_words

SEED = i32([1, -2, 3])

SAMPLES = [
    sample("RandomIndexShuffle", np.arange(40, dtype=np.int32), SEED, i32(39)),
    sample("RandomIndexShuffle", i64(0), np.uint32([7, 8, 9]), i64(0)),
    sample(
        "RandomIndexShuffle", i32(5), integers(3, 3), i32([2**16, 2**16 + 1, 2**31 - 1]), rounds=8
    ),
    sample(
        "RandomIndexShuffle",
        const(i64([3, 2**40])),
        SEED,
        const(i64([2**34, 2**63 - 1])),
        post=as_words,
        except_in=([tf.int32, tf.uint32], "the numbers do not fit"),
    ),
    sample("RandomIndexShuffle", i32(5), SEED, i32(4), raises=True),
]
