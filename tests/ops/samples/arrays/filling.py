import numpy as np
import tensorflow as tf

from tests.ops.sample import INF, NAN, const, f32, graph, i32, i64, normal, sample

LABELS = i32([[0, 2, -1], [3, 1, 1]])


def sum_of_optionals(x):
    optional = tf.raw_ops.OptionalFromValue(components=[x, x[0]])
    total = tf.raw_ops.AddN(inputs=[optional, tf.raw_ops.ZerosLike(x=optional), optional])
    types = {"output_types": [x.dtype] * 2, "output_shapes": [None] * 2}
    return tf.raw_ops.OptionalGetValue(optional=total, **types)


SAMPLES = [
    sample("Fill", [2, 3], f32(1.5)),
    sample("Fill", const(i64([])), f32(NAN)),
    sample("Fill", [200, 0], f32(1)),
    sample("Fill", [2], f32([1, 2]), raises=True),
    sample("Empty", [2, 3], dtype=tf.int64, init=True),
    sample("ZerosLike", f32([NAN, INF, 1])),
    sample("OnesLike", f32([NAN, INF, 0])),
    graph(
        ["ZerosLike", "OnesLike"],
        lambda x: [tf.raw_ops.ZerosLike(x=x), tf.raw_ops.OnesLike(x=x)],
        normal(130, 130),
    ),
    sample("OneHot", LABELS, 3, f32(2), f32(-1), axis=-1),
    sample("OneHot", LABELS, 4, f32(INF), f32(NAN), axis=1),
    sample("OneHot", np.array([255, 3], np.uint8), 300, i32(1), i32(0), axis=0),
    sample("OneHot", i64(1), 0, f32(1), f32(0), axis=-1),
    sample("OneHot", LABELS, i32(-1), f32(1), f32(0), axis=-1, raises=True),
    graph(["ZerosLike", "AddN"], sum_of_optionals, normal(2, 3)),
]
