"""Recipes for the ops that slice, join, index and reshape."""

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.draws import need
from tests.ops.random_graphs.recipes import recipe


def _with(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@recipe("Shape Size", 1.5, exact=True)
def shape(g, op):
    g.add(op, g.pick("Identity"), out_type=g.choice([tf.int32, tf.int64]))


@recipe("Rank Squeeze Diag MatrixDiag MatrixDiagPart", exact=True)
def plain(g, op):
    x = g.pick("Identity")
    need(x.value.size < 100 or op not in ("Diag", "MatrixDiag"))
    g.add(op, x)


@recipe("Reshape", 3, exact=True)
def reshape(g, op):
    x = g.pick(op)
    sizes = g.factors(x.value.size, g.randint(0, 4))
    g.add(op, x, _with(sizes, g.axis(len(sizes)), -1) if sizes and g.flip() else sizes)


@recipe("ExpandDims", exact=True)
def expand_dims(g, op):
    x = g.pick(op)
    g.add(op, x, g.axis(x.ndim + 1))


@recipe("Transpose ConjugateTranspose", 1.5, exact=True)
def transpose(g, op):
    x = g.pick(op)
    g.add(op, x, g.sample(range(x.ndim), x.ndim))


@recipe("Tile", exact=True)
def tile(g, op):
    x = g.pick(op)
    g.add(op, x, [g.choice([1, 1, 2, g.size()]) for _ in x.shape])


@recipe("BroadcastTo", exact=True)
def broadcast_to(g, op):
    x = g.pick(op)
    g.add(op, x, [*g.shape(0, 1), *(g.size() if n == 1 else n for n in x.shape)])


@recipe("Fill", 0.7, exact=True)
def fill(g, op):
    g.add(op, g.shape(), g.like(g.pick("Identity"), ()))


@recipe("Pack", 1.5, exact=True)
def pack(g, op):
    x = g.pick(op)
    others = [g.like(x, x.shape) for _ in range(g.randint(0, 2))]
    g.add(op, (*others, x), axis=g.axis(x.ndim + 1))


@recipe("Unpack", 0.7, exact=True)
def unpack(g, op):
    x = g.pick(op, 1)
    axis = g.axis(x.ndim)
    need(0 < x.shape[axis] <= 5)
    g.add(op, x, num=x.shape[axis], axis=axis)


@recipe("ConcatV2", 2, exact=True)
def concat(g, op):
    x = g.pick(op, 1)
    axis = g.axis(x.ndim)
    parts = [x, *(g.like(x, _with(x.shape, axis, g.size())) for _ in range(g.randint(1, 2)))]
    g.add(op, tuple(g.sample(parts, len(parts))), axis)


@recipe("Split SplitV", exact=True)
def split(g, op):
    x = g.pick("Identity", 1)
    axis = g.axis(x.ndim)
    if op == "Split":
        return g.add(op, axis, x, num_split=g.randint(1, 3))
    first = g.randint(0, x.shape[axis])
    g.add(op, x, [first, g.choice([-1, x.shape[axis] - first])], axis, num_split=2)


@recipe("ReverseV2", 0.6, exact=True)
def reverse(g, op):
    x = g.pick(op)
    g.add(op, x, g.axes(x.ndim))


@recipe("ReverseSequence", 0.3, exact=True)
def reverse_sequence(g, op):
    x = g.pick(op, 2)
    batch, steps = g.sample(range(x.ndim), 2)
    g.add(op, x, g.indices([x.shape[batch]], x.shape[steps] + 1), seq_dim=steps, batch_dim=batch)


@recipe("Roll", 0.5, exact=True)
def roll(g, op):
    x = g.pick(op, 1)
    axes = [g.axis(x.ndim) for _ in range(g.randint(1, 2))]
    g.add(op, x, g.leaf(g.values([len(axes)], g.choice([tf.int32, tf.int64]))), axes)


@recipe("Slice", 1.5, exact=True)
def slice_(g, op):
    x = g.pick(op, 1)
    begin = [g.randint(0, n) for n in x.shape]
    sizes = [n - b - (n > b and g.flip(0.3)) for n, b in zip(x.shape, begin, strict=True)]
    if g.flip(0.3):
        dtype = g.choice([tf.int32, tf.int64])
        return g.add(op, x, g.index_leaf(np.array(begin, dtype.name)), g.static(sizes, dtype))
    g.add(op, x, begin, [g.choice([size, -1]) for size in sizes])


@recipe("StridedSlice", 3, exact=True)
@recipe("TensorStridedSliceUpdate", 0.4, exact=True)
def strided_slice(g, op):
    x = g.pick(op, 1)
    count = g.randint(1, x.ndim + 1)
    begin, end = ([g.randint(-4, 4) for _ in range(count)] for _ in range(2))
    bounds = begin, end, [g.choice([1, 1, 1, 2, -1, -2]) for _ in range(count)]
    chances = {"begin": 0.5, "end": 0.6, "ellipsis": 0.1, "new_axis": 0.15, "shrink_axis": 0.2}
    masks = {
        f"{name}_mask": sum(g.flip(chance) << i for i in range(count))
        for name, chance in chances.items()
    }
    part = g.add("StridedSlice", x, *bounds, **masks)
    if op != "StridedSlice":
        g.add(op, x, *bounds, g.like(x, part.shape), **masks)


@recipe("Pad PadV2 MirrorPad", 1.5, exact=True)
def pad(g, op):
    x = g.pick(op, 1)
    paddings = [[g.choice([0, 0, 1, 2]) for _ in range(2)] for _ in x.shape]
    if op == "MirrorPad":
        return g.add(op, x, paddings, mode=g.choice(["REFLECT", "SYMMETRIC"]))
    g.add(op, x, paddings, *[g.like(x, ())] if op == "PadV2" else [])


@recipe("GatherV2", 2, exact=True)
def gather(g, op):
    x = g.pick(op, 1)
    axis = g.axis(x.ndim)
    batch = g.choice([0, g.randint(0, axis % x.ndim)])
    indices = g.indices([*x.shape[:batch], *g.shape(0, 2)], x.shape[axis])
    g.add(op, x, indices, axis, batch_dims=batch)


def _index_vectors(g, x):
    limits = x.shape[: g.randint(1, x.ndim)]
    need(all(limits))
    vectors = g.numpy.integers(0, limits, [*g.shape(1, 2), len(limits)])
    return g.index_leaf(vectors.astype(g.choice([np.int32, np.int64])))


@recipe("GatherNd", 0.8, exact=True)
def gather_nd(g, op):
    x = g.pick(op, 1)
    g.add(op, x, _index_vectors(g, x))


@recipe("TensorScatterUpdate TensorScatterMin TensorScatterMax", exact=True)
@recipe("TensorScatterAdd TensorScatterSub ScatterNd")
def scatter(g, op):
    x = g.pick("TensorScatterAdd", 1)
    indices = _index_vectors(g, x)
    updates = g.like(x, indices.shape[:-1] + x.shape[indices.shape[-1] :])
    if op == "ScatterNd":
        return g.add(op, indices, updates, g.static(x.shape, tf.as_dtype(indices.dtype)))
    g.add(op, x, indices, updates)


@recipe("SparseToDense", 0.3, exact=True)
def sparse_to_dense(g, op):
    values, shape = g.pick("TensorScatterAdd", 1, 1), g.shape(1, 3)
    need(all(shape))
    indices = g.index_leaf(g.numpy.integers(0, shape, [*values.shape, len(shape)]))
    default = g.leaf(g.values((), values.dtype), True)
    g.add(op, indices, g.static(shape, tf.int64), values, default, validate_indices=g.flip())


@recipe("OneHot", 0.8, exact=True)
def one_hot(g, op):
    indices, like = g.pick(op, 0, 3, [tf.int32, tf.int64, tf.uint8]), g.pick("Identity")
    g.add(
        op, indices, g.size(), g.like(like, ()), g.like(like, ()), axis=g.randint(-1, indices.ndim)
    )


@recipe("MatrixBandPart", 0.5, exact=True)
def band_part(g, op):
    x, dtype = g.pick(op, 2), g.choice([np.int32, np.int64])
    g.add(op, x, *(g.indices((), n + 1, -1, dtype) for n in x.shape[-2:]))


@recipe("MatrixDiagPartV3 MatrixSetDiagV3 MatrixDiagV3", 0.7, exact=True)
def diagonals(g, op):
    x, k = g.pick(op, 2), sorted(g.randint(-2, 2) for _ in range(g.randint(1, 2)))
    align = g.choice(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
    packed = g.add("MatrixDiagPartV3", x, k, g.like(x, ()), align=align)
    if op == "MatrixSetDiagV3":
        g.add(op, x, g.like(x, packed.shape), k, align=align)
    elif op == "MatrixDiagV3":
        need(x.value.size < 1000)
        g.add(op, packed, k, *(g.choice([n, -1]) for n in x.shape[-2:]), g.like(x, ()), align=align)


@recipe("SpaceToDepth DepthToSpace", 0.6, exact=True)
def depth_blocks(g, op):
    x = g.pick(op, 4, 4)
    repeats = [1, 2, 2, 1] if op == "SpaceToDepth" else [1, 1, 1, 4]
    g.add(op, g.add("Tile", x, repeats), block_size=2)


@recipe("SpaceToBatchND BatchToSpaceND", 0.5, exact=True)
def batch_blocks(g, op):
    x = g.pick(op, 2)
    block = [g.randint(1, 2) for _ in range(g.randint(1, x.ndim - 1))]
    g.add(op, x, block, [[g.randint(0, 1), g.randint(0, 1)] for _ in block])


@recipe("DynamicPartition DynamicStitch", 0.5, exact=True)
def partition(g, op):
    x = g.pick("Identity", 1)
    rows = x.shape[0]
    if op == "DynamicPartition":
        return g.add(op, x, [g.randrange(2) for _ in range(rows)], num_partitions=2)
    orders = [g.static(g.sample(range(rows), rows), tf.int32) for _ in range(2)]
    g.add(op, tuple(orders), (x, g.like(x, x.shape)))


@recipe("Where Unique UniqueWithCounts", 0.6, exact=True)
def of_known_values(g, op):
    x = g.pick(op, 0, 4) if op == "Where" else g.pick(op, 1, 1)
    g.add(op, x if x.is_static or g.pads else g.leaf(x.value, True))


@recipe("Index", 0.8, exact=True)
def index(g, _):
    x = g.pick("Identity", 1)
    place = g.add("Pack", (g.indices((), x.shape[0], -x.shape[0]),))
    one = g.leaf(np.ones(1, place.dtype), True)
    end = g.add("AddV2", place, one)
    place.role = end.role = "index"
    g.add("StridedSlice", x, place, end, one, shrink_axis_mask=1)


@recipe("UnravelIndex", 0.2, exact=True)
def unravel_index(g, op):
    dims = np.array(g.shape(1, 3), g.choice([np.int32, np.int64]))
    g.add(op, g.indices(g.shape(0, 1), dims.prod(), dtype=dims.dtype), g.leaf(dims))


@recipe("InvertPermutation", 0.2, exact=True)
def invert_permutation(g, op):
    g.add(op, g.index_leaf(g.numpy.permutation(g.size()).astype(g.choice([np.int32, np.int64]))))
