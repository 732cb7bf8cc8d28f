import tensorflow as tf

from tests.ops.sample import NAN, const, f32, graph, i32, i64, normal, sample

X, IMAGE = normal(3, 4), normal(2, 4, 6, 4)


def _block_op(op, data_format):
    return lambda x: op(input=x, block_size=2, data_format=data_format)


def _through_nhwc(op, data_format):
    """The same op on other layouts, for which TensorFlow has no CPU kernel."""

    def nchw(x):
        return tf.transpose(op(input=tf.transpose(x, [0, 2, 3, 1]), block_size=2), [0, 3, 1, 2])

    def vect_c(x):
        batch, _, height, width, _ = x.shape
        y = nchw(tf.reshape(tf.transpose(x, [0, 1, 4, 2, 3]), [batch, -1, height, width]))
        return tf.transpose(tf.reshape(y, [batch, -1, 4, *y.shape[2:]]), [0, 1, 3, 4, 2])

    return nchw if data_format == "NCHW" else vect_c


SAMPLES = [
    sample("Pad", X, [[1, 0], [2, 3]]),
    sample("Pad", normal(0, 2), const(i64([[1, 1], [0, 0]]))),
    sample("Pad", normal(), const(i32([]).reshape(0, 2))),
    sample("Pad", X, i32([[-1, 0], [0, 0]]), raises=True),
    sample("PadV2", X, [[0, 2], [1, 1]], f32(NAN)),
    sample("PadV2", X, [[0, 2], [1, 1]], f32([1, 2]), raises=True),
    sample("MirrorPad", X, [[2, 0], [1, 3]], mode="REFLECT"),
    sample("MirrorPad", X, [[3, 1], [0, 4]], mode="SYMMETRIC"),
    sample("MirrorPad", X, [[3, 0], [0, 0]], mode="REFLECT", raises=True),
    sample("MirrorPadGrad", normal(6, 7), [[2, 1], [0, 3]], mode="REFLECT"),
    sample("MirrorPadGrad", normal(6, 7), [[2, 2], [0, 3]], mode="SYMMETRIC"),
    sample("SpaceToBatchND", IMAGE, [3, 2], [[1, 1], [0, 2]]),
    sample("SpaceToBatchND", X, [2], [[0, 0]]),
    sample("SpaceToBatchND", X, [3], [[0, 0]], raises=True),
    sample("BatchToSpaceND", normal(12, 2, 3, 2), [3, 2], [[1, 2], [0, 1]]),
    sample("BatchToSpaceND", normal(4, 2), [2], [[2, 2]]),
    sample("BatchToSpaceND", normal(3, 2), [2], [[0, 0]], raises=True),
    sample("SpaceToBatch", IMAGE, [[1, 1], [0, 2]], block_size=2),
    sample("BatchToSpace", normal(8, 2, 3, 1), [[1, 0], [2, 1]], block_size=2),
    sample("SpaceToDepth", IMAGE, block_size=2),
    sample("SpaceToDepth", IMAGE, block_size=4, raises=True),
    sample("DepthToSpace", normal(2, 2, 3, 18), block_size=3),
    sample("DepthToSpace", IMAGE, block_size=3, raises=True),
    *(
        graph(name, _block_op(op, layout), x, reference=_through_nhwc(op, layout))
        for name in ("SpaceToDepth", "DepthToSpace")
        for op in [getattr(tf.raw_ops, name)]
        for layout, x in (("NCHW", normal(2, 8, 2, 4)), ("NCHW_VECT_C", normal(1, 8, 2, 4, 4)))
    ),
    sample("PadV2", const(i32([5, 8])), [[1, 0]], i32(-2)),
]
