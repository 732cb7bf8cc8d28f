"""Recipes for the math and linear algebra ops."""

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.draws import need
from tests.ops.random_graphs.recipes import recipe


@recipe("Square Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Tanh Sin Cos", 5)
@recipe("Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Erfc Erfinv", 2)
@recipe("Lgamma Digamma Ndtri BesselI0e BesselI1e Sign", 0.6)
@recipe("Neg Abs Floor Ceil Round Rint IsNan IsInf IsFinite LogicalNot Invert", 4, exact=True)
@recipe("PopulationCount Conj ZerosLike OnesLike Identity StopGradient", 1.5, exact=True)
def unary(g, op):
    g.add(op, g.pick(op))


@recipe("Real Imag", 0.4, exact=True)
@recipe("Angle ComplexAbs", 0.4)
def complex_part(g, op):
    z = g.pick(op)
    g.add(op, z, Tout=tf.as_dtype(z.value.real.dtype))


@recipe("Complex", 0.3, exact=True)
def complex_number(g, op):
    x = g.pick(op)
    g.add(op, x, g.partner(x), Tout=tf.as_dtype(np.result_type(x.dtype, np.complex64)))


@recipe("AddV2 Sub Mul RealDiv", 7)
@recipe("Add Div Pow SquaredDifference DivNoNan MulNoNan Xdivy Xlogy Xlog1py Atan2", 4)
@recipe("Maximum Minimum FloorDiv FloorMod TruncateDiv TruncateMod Mod", 4, exact=True)
@recipe("Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr", 2, exact=True)
@recipe("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift NextAfter", 1, exact=True)
def binary(g, op):
    x = g.pick(op)
    y = g.add(op, *g.sample([x, g.partner(x)], 2))
    if op == "Pow" and y.dtype.kind == "f" and g.mode.transformation == "gradient":
        # Whether a gradient this large overflows depends on the order of its factors.
        need(not np.any(np.isfinite(y.value) & (abs(y.value) > np.finfo(y.dtype).max ** 0.8)))


@recipe("SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad", 0.5)
def same_shapes(g, op):
    x = g.pick(op)
    g.add(op, x, g.like(x, x.shape))


@recipe("CheckNumerics", 0.3, exact=True)
def check_numerics(g, op):
    g.add(op, g.pick(op), message="checked")


@recipe("AddN", 0.7)
def add_n(g, op):
    x = g.pick(op)
    g.add(op, (x, *(g.like(x, x.shape) for _ in range(g.randint(0, 3)))))


@recipe("ClipByValue", exact=True)
def clip(g, op):
    x = g.pick(op)
    g.add(op, x, *(g.like(x, g.choice([(), x.shape])) for _ in range(2)))


@recipe("Select SelectV2", 2, exact=True)
def select(g, op):
    x = g.pick("Identity")
    if op == "Select":
        mask = g.leaf(g.values(g.choice([(), x.shape[:1], x.shape]), tf.bool))
        g.add(op, mask, x, g.like(x, x.shape))
    else:
        mask = g.add(g.choice(["Greater", "Equal"]), x, g.partner(x))
        g.add(op, mask, *g.sample([x, g.partner(x)], 2))


@recipe("Cast", 4, exact=True)
def cast(g, op):
    x, dtype, truncates = g.pick(op), g.dtype(), g.flip(0.1)
    # There TensorFlow clears bits of the exponent too, and tf2jax refuses the op.
    need(not (truncates and x.dtype == np.float64 and dtype == tf.complex64))
    g.cast(x, dtype, Truncate=truncates)


@recipe("Bitcast", 0.4, exact=True)
def bitcast(g, op):
    g.add(
        op, g.pick(op), type=g.dtype([tf.int8, tf.uint8, tf.int16, tf.int32, tf.uint32, tf.int64])
    )


@recipe("Sum Mean Prod EuclideanNorm", 4)
@recipe("Max Min All Any", 2.5, exact=True)
def reduction(g, op):
    x = g.pick(op)
    if op == "EuclideanNorm" and x.dtype.kind in "iu":
        # The root of a sum that has wrapped around is NaN, which is no integer.
        need(np.square(x.value.astype(float)).sum() < np.iinfo(x.dtype).max)
    g.add(op, x, g.axis(x.ndim) if g.flip(0.3) else g.axes(x.ndim), keep_dims=g.flip())


@recipe("ArgMax ArgMin", exact=True)
def arg_extreme(g, op):
    x = g.pick(op, 1)
    g.add(op, x, g.axis(x.ndim), output_type=g.choice([tf.int32, tf.int64]))


@recipe("Cumsum Cumprod CumulativeLogsumexp")
def cumulative(g, op):
    x = g.pick(op, 1)
    # TensorFlow's log-sum-exp takes a NaN for a copy of its neighbour, in some positions.
    need(op != "CumulativeLogsumexp" or np.all(x.value == x.value))
    if op == "CumulativeLogsumexp" and g.mode.transformation == "gradient":
        # Its gradient adds each input to a logarithm, which a large one wipes out.
        need(not np.any(np.isfinite(x.value) & (np.abs(x.value) > 1000)))
    g.add(op, x, g.axis(x.ndim), exclusive=g.flip(), reverse=g.flip())


@recipe("TopKV2", 0.7, exact=True)
@recipe("NthElement", 0.2, exact=True)
def ranking(g, op):
    x = g.pick(op, 1)
    # NaN has no place in the order that TensorFlow sorts by.
    need(np.all(x.value == x.value))
    k = g.static(g.randint(0, x.shape[-1]), tf.int32)
    g.add(op, x, k, **{} if op == "TopKV2" else {"reverse": g.flip()})


@recipe("InTopKV2", 0.2, exact=True)
def in_top_k(g, op):
    x = g.pick(op, 2, 2, [tf.float32])
    targets = g.indices(x.shape[:1], x.shape[1] + 1, -1)
    g.add(op, x, targets, g.leaf(g.values((), targets.dtype)))


@recipe("LowerBound UpperBound", 0.4, exact=True)
def search(g, op):
    x = g.pick(op, 2, 2)
    edges = g.values([x.shape[0], g.size()], x.dtype)
    need(np.all(edges == edges))
    g.add(op, g.leaf(np.sort(edges)), x)


@recipe("Bucketize", 0.2, exact=True)
def bucketize(g, op):
    g.add(op, g.pick(op), boundaries=sorted(g.randint(-4, 6) / 2 for _ in range(g.size())))


@recipe("DenseBincount", 0.2)
def bincount(g, op):
    weights = g.pick(op, 1, 2, [tf.float32, tf.int32, tf.int64, tf.float64])
    bins = g.indices(weights.shape, 5)
    need(np.all(bins.value >= 0))
    g.add(op, bins, g.static(g.size(), tf.as_dtype(bins.dtype)), weights, binary_output=g.flip(0.2))


@recipe("UnsortedSegmentSum UnsortedSegmentProd", 0.6)
@recipe("UnsortedSegmentMax UnsortedSegmentMin", 0.4, exact=True)
def unsorted_segments(g, op):
    x, count = g.pick(op, 1), g.size()
    g.add(op, x, g.indices(x.shape[: g.randint(0, x.ndim)], count, -1), count)


@recipe("SegmentSum SegmentMean SegmentProd", 0.4)
@recipe("SegmentMax SegmentMin", 0.3, exact=True)
def segments(g, op):
    x = g.pick(op, 1)
    g.add(op, x, sorted(g.randrange(4) for _ in range(x.shape[0])))


@recipe("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", 0.3)
def sparse_segments(g, op):
    x, ids = g.pick(op, 1), sorted(g.randrange(3) for _ in range(g.size()))
    g.add(op, x, g.indices([len(ids)], x.shape[0]), ids)


@recipe("SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments", 0.2)
def counted_sparse_segments(g, op):
    x, ids = g.pick(op, 1), sorted(g.randrange(3) for _ in range(g.size()))
    ids = g.index_leaf(np.array(ids, g.choice([np.int32, np.int64])))
    g.add(op, x, g.indices(ids.shape, x.shape[0]), ids, 3 + g.flip())


@recipe("Range", 0.7, exact=True)
def range_(g, op):
    start, step = g.randint(-3, 3), g.choice([1, 1, 2, -1, -3])
    if g.flip():
        return g.add(op, start, start + step * g.size() + g.randint(0, 1), step)
    # Only near the start can a limit vary, or TensorFlow would run out of memory.
    start = g.leaf(np.clip(g.values((), tf.int64), -(2**62), 2**62), not g.pads or g.flip())
    limit = g.add("AddV2", start, g.static(step * g.size(), tf.int64))
    g.add(op, start, limit, g.leaf(np.int64(step), True))


@recipe("LinSpace", 0.2)
def lin_space(g, op):
    x = g.pick(op)
    g.add(op, g.like(x, ()), g.like(x, ()), g.size())


@recipe("HistogramFixedWidth", 0.3, exact=True)
def histogram(g, op):
    x = g.pick(op)
    ends = np.array([g.randint(-4, 0) / 2, g.randint(2, 9) / 2]).astype(x.dtype)
    g.add(op, x, g.leaf(ends, True), g.randint(1, 12))


@recipe("StatelessRandomUniform", 0.2, exact=True)
@recipe("StatelessRandomNormal", 0.1)
def stateless(g, op):
    g.add(
        op,
        g.shape(),
        g.leaf(g.values([2], g.choice([tf.int32, tf.int64]))),
        dtype=g.dtype([tf.float32, tf.float64]),
    )


@recipe("MatMul", 2)
def mat_mul(g, op):
    a, flips = g.pick(op, 2, 2), (g.flip(), g.flip())
    shape = [a.shape[not flips[0]], g.size()][:: -1 if flips[1] else 1]
    g.add(op, a, g.like(a, shape), transpose_a=flips[0], transpose_b=flips[1])


@recipe("BatchMatMulV2")
def batch_mat_mul(g, op):
    a, flips = g.pick(op, 2), (g.flip(), g.flip())
    batch = [g.choice([n, 1]) for n in a.shape[g.randint(0, 1) : -2]]
    shape = [a.shape[-2 if flips[0] else -1], g.size()][:: -1 if flips[1] else 1]
    g.add(op, a, g.like(a, batch + shape), adj_x=flips[0], adj_y=flips[1])


@recipe("Einsum")
def einsum(g, op):
    a = g.pick(op)
    sizes = dict(zip("abcd", a.shape, strict=False)) | {"x": g.size(), "y": g.size()}
    terms, operands = ["abcd"[: a.ndim]], [a]
    if g.flip(0.8):
        terms.append("".join(g.choices(list(sizes), k=g.randint(0, 3))))
        operands.append(g.like(a, [sizes[label] for label in terms[1]]))
    labels = sorted(set("".join(terms)))
    output = "".join(g.sample(labels, g.randint(0, len(labels))))
    equation = f"{','.join(terms)}->{output}"
    # An ellipsis in place of a label, which then may broadcast.
    if "a" in output and all(term.count("a") < 2 for term in terms) and g.flip():
        equation = equation.replace("a", "...")
        if len(terms) == 2 and g.flip():
            shape = [1 if label == "a" else sizes[label] for label in terms[1]]
            operands[1] = g.like(a, shape)
    g.add(op, tuple(operands), equation=equation)


@recipe("Cross", 0.2)
def cross(g, op):
    x = g.pick(op, 0, 3)
    vectors = g.add("Pack", (x, g.like(x, x.shape), g.like(x, x.shape)), axis=-1)
    g.add(op, vectors, g.like(x, vectors.shape))


@recipe("SparseTensorDenseMatMul", 0.3)
def sparse_mat_mul(g, op):
    b, flips = g.pick(op, 2, 2, [tf.float32, tf.float64]), (g.flip(), g.flip())
    shape, count = [g.size(), b.shape[flips[1]]][:: -1 if flips[0] else 1], g.size()
    need(all(shape) and b.value.size)
    indices = g.index_leaf(g.numpy.integers(0, shape, [count, 2]))
    g.add(op, indices, g.like(b, [count]), shape, b, adjoint_a=flips[0], adjoint_b=flips[1])


def _definite_matrices(g, x):
    """Well-conditioned matrices that are made from `x`."""
    need(np.all(np.abs(x.value) < 3) and max(x.shape[-2:]) < 20)
    gramian = g.add("BatchMatMulV2", x, x, adj_y=True)
    return g.add("AddV2", gramian, g.leaf(np.eye(x.shape[-2], dtype=x.dtype) * 4))


@recipe("Cholesky MatrixInverse MatrixDeterminant", 0.4)
def of_square_matrices(g, op):
    g.add(op, _definite_matrices(g, g.pick("Cholesky", 2, 3)))


@recipe("MatrixSolve MatrixTriangularSolve", 0.3)
def solve(g, op):
    x = g.pick("Cholesky", 2, 3)
    g.add(op, _definite_matrices(g, x), x, adjoint=g.flip())


@recipe("FFT IFFT FFT2D", 0.3)
def fft(g, op):
    z = g.pick(op, 1 + op.endswith("2D"))
    g.add(op, z)


@recipe("RFFT", 0.2)
def rfft(g, op):
    x = g.pick(op, 1, dtypes=[tf.float32])
    need(np.all(np.isfinite(x.value)))
    g.add(op, x, [x.shape[-1]])


@recipe("IRFFT", 0.2)
def irfft(g, op):
    z = g.pick(op, 1, dtypes=[tf.complex64])
    length = 2 * z.shape[-1] - g.randint(1, 2)
    # TensorFlow stops the process at a length of zero.
    need(length > 0 and np.all(np.isfinite(z.value)))
    g.add(op, z, [length])
