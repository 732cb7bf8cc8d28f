"""Recipes that aim at the sizes where a single rule changes its way. `thresholds.py` lists them."""

import math

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.recipes import recipe


def _halves(g, shape):
    """Long sums of these are exact, in any order."""
    return g.leaf(np.float32(g.numpy.integers(-4, 5, shape) / 2), g.flip(0.15))


@recipe("ConvolutionAtThreshold", 1.5)
def convolution(g, _):
    batch, depth, filters, window, counts, op = 1, 5, 3, [2, 2], [6, 7], "Conv2D"
    match g.choices(range(9), [4] * 7 + [1, 1])[0]:
        case 0:
            batch = g.near("_FEW_EXAMPLES")
        case 1:
            depth = g.near("_COLOURS")
        case 2:
            filters = g.near("_MANY_CHANNELS")
        case 3:
            counts = g.factors(g.near("_MAX_POSITIONS_FOR_PATCHES"), 2)
        case 4:
            window, counts, depth, filters = g.factors(g.near("_MAX_TAPS"), 2), [2, 2], 2, 1
            op = g.choice([op, "DepthwiseConv2dNative"])
        case 5:
            filters, counts, depth, op = g.near("_MAX_TAPS"), [2, 2], 2, "DepthwiseConv2dNative"
        case 6:
            filters = g.near("_FEW_FILTERS")
        case 7:
            batch, depth, *counts = g.factors(g.near("_LARGE_INPUT"), 4)
            window, filters = [1, 1], 1
        case 8:
            depth = filters = g.near("_MANY_CHANNELS_FOR_WINOGRAD")
            batch, window, counts = 2, [3, 3], [23, 24]
    stride = g.choice([1, 1, 2]) if depth < 100 else 1
    sizes = [(count - 1) * stride + width for count, width in zip(counts, window, strict=True)]
    x, kernel = _halves(g, [batch, *sizes, depth]), _halves(g, [*window, depth, filters])
    g.max_size += 2000 + batch * math.prod(counts) * filters
    g.add(op, x, kernel, strides=[1, stride, stride, 1], padding="VALID")


@recipe("PoolAtThreshold", 0.3)
def pool(g, _):
    window = g.sample([g.near("_MAX_WIDTH"), g.randint(1, 3)], 2)
    x = _halves(g, [1, *(width + g.randint(0, 3) for width in window), 2])
    attrs = {"strides": [1, g.randint(1, 2), 1, 1], "padding": g.choice(["SAME", "VALID"])}
    g.add(g.choice(["MaxPool", "AvgPool"]), x, ksize=[1, *window, 1], **attrs)


@recipe("ResizeArea", 0.2)
def resize_area(g, op):
    # Each line of the result has two more taps than the scale.
    scale, lines = g.near("_MOST_UNROLLED_TAPS") - 2, g.randint(1, 3)
    g.add(op, _halves(g, [1, scale * lines, 3, 2]), [lines, g.randint(1, 4)])


@recipe("SearchAtThreshold", 0.4)
def search(g, _):
    op, count = g.choice(["LowerBound", "UpperBound", "Bucketize"]), g.near("_FEW_EDGES")
    x = g.pick(op, 2, 2)
    if op == "Bucketize":
        return g.add(op, x, boundaries=sorted(g.randint(-40, 40) / 4 for _ in range(count)))
    edges = np.sort(np.nan_to_num(g.values([x.shape[0], count], x.dtype)))
    g.add(op, g.leaf(edges), x)


@recipe("ProductAtThreshold", 0.05)
def product(g, _):
    side, rows = g.near("_MANY_WEIGHTS"), g.near("_FEW_ROWS")
    shape = min(([n, side // n] for n in range(1, 1 + math.isqrt(side)) if side % n == 0), key=max)
    g.max_size += rows * shape[0]
    g.add("MatMul", _halves(g, [rows, shape[1]]), _halves(g, shape), transpose_b=True)


@recipe("ConstantAtThreshold", 0.03)
def constant_indices(g, _):
    """A check is left out if all of a constant is in range."""
    x, size = g.pick("Identity", 1, 1), g.near("_MAX_CONSTANT_SIZE")
    table = g.indices([size], x.shape[0], dtype=np.int64, is_constant=True)
    g.add("GatherV2", x, g.add("GatherV2", table, g.indices([3], size), 0), 0)


@recipe("ScalarArithmetic", 2)
def scalar_arithmetic(g, _):
    """Sums of one traced integer are followed at trace time, and must still wrap around."""
    found = [g.leaf(g.values((), g.choice([tf.int32, tf.int64])), False)]
    for _ in range(g.randint(2, 5)):
        x = found[-1]
        if g.flip(0.3):
            found.append(g.cast(x, tf.int64 if x.dtype == np.int32 else tf.int32))
            continue
        earlier = [y for y in found if y.dtype == x.dtype]
        other = g.choice(earlier) if g.flip() else g.leaf(g.values((), x.dtype), True)
        found.append(g.add(g.choice(["AddV2", "Sub", "Mul", "Maximum", "Minimum"]), x, other))
    other = g.choice([y for y in found if y.dtype == found[-1].dtype])
    g.add(g.choice(["Less", "Equal", "Sub", "Maximum"]), found[-1], other)
