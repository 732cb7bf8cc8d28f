"""The gradient of a 16-bit element that is used many times must not be summed in 16 bits."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.ops.conformance import assert_same
from tests.ops.sample import uniform

ROWS = 6000
FIRST = np.zeros(ROWS, np.int32)
USES = {
    **{
        name: lambda x, b, name=name: getattr(tf.raw_ops, name)(x=x, y=b)
        for name in (
            *("Add", "AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "MulNoNan", "FloorMod", "Pow"),
            *("Maximum", "Minimum", "SquaredDifference", "Xlogy", "Xlog1py", "Xdivy", "Atan2"),
        )
    },
    "BiasAdd": tf.nn.bias_add,
    "SelectV2": lambda x, b: tf.where(x > 1, x, b),
    "ClipByValue": lambda x, b: tf.raw_ops.ClipByValue(
        t=x, clip_value_min=b[0], clip_value_max=b[1]
    ),
    "BroadcastTo": lambda x, b: tf.broadcast_to(b, x.shape),
    "Tile": lambda x, b: tf.tile(b[None], [ROWS, 1]),
    "Fill": lambda x, b: tf.fill(x.shape, b[0]),
    "GatherV2": lambda x, b: tf.gather(b[None], FIRST),
    "GatherNd": lambda x, b: tf.gather_nd(b[None], FIRST[:, None]),
    "SparseSegmentSum": lambda x, b: tf.sparse.segment_sum(b[None], FIRST, np.arange(ROWS)),
    "BatchMatMulV2": lambda x, b: tf.matmul(b[None, None], tf.tile(x[..., None], [1, 1, 2]))[:, 0],
}


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda dtype: dtype.name)
def test_the_sum_is_that_of_float32(dtype):
    x = uniform(ROWS, 2, low=0.5, high=2).astype(dtype.as_numpy_dtype)
    b = np.array([0.875, 1.25], x.dtype)

    def every_use(x, copies):
        return [use(x, b) for use, b in zip(USES.values(), copies, strict=True)]

    copies = [b] * len(USES)
    fn = tf2jax.convert_functional(tf.function(every_use, autograph=False), x, copies)
    total = lambda copies: sum(y.astype(np.float32).sum() for y in fn(x, copies))  # noqa: E731
    gradients = jax.jit(jax.grad(total))(copies)

    wide = [tf.constant(np.float32(b)) for _ in USES]
    with tf.GradientTape() as tape:
        tape.watch(wide)
        outputs = every_use(tf.constant(np.float32(x)), wide)
    for name, ours, theirs in zip(USES, gradients, tape.gradient(outputs, wide), strict=True):
        assert_same([ours], [tf.cast(tf.convert_to_tensor(theirs), dtype)], name)
