"""Shapes that depend on values: exact outside `jit`, and padded under it."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tf2jax import errors
from tf2jax._eval.padded_calls import padded_handler
from tf2jax._eval.registry import RULES

pytestmark = pytest.mark.filterwarnings("ignore::tf2jax.errors.PrecisionWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.5, 2, (6, 4)).astype(np.float32)
W = RANDOM.uniform(0.5, 2, (4, 4)).astype(np.float32)
# None, one, some and all of the rows. Rows that are left out hold what would spoil any result.
MASKS = np.array([[0] * 6, [0, 0, 1, 0, 0, 0], [0, 1, 1, 0, 1, 1], [1] * 6], bool)
XS = np.where(MASKS[..., None], X, np.float32(np.nan))


def count(y):
    return tf.shape(y)[0]


def ids(y):
    """Small integers that depend on the data."""
    return tf.cast(y[:, 0] * 10, tf.int32) % 3


def boxes(y):
    return tf.concat([y[:, :2] / 8, 0.5 + y[:, 2:] / 4], 1)


def sorted_ids(y):
    return tf.range(count(y)) // 2 + tf.range(count(y)) // 4


def stitched(y):
    places = tf.dynamic_partition(tf.range(count(y)), ids(y), 3)
    parts = tf.dynamic_partition(y, ids(y), 3)
    return tf.dynamic_stitch(places, [part * (i + 1) for i, part in enumerate(parts)]), parts


def image(y):
    return tf.reshape(y, [-1, 2, 2, 1])


def drained(y):
    return tf.while_loop(
        lambda z: count(z) > 2, lambda z: [z[1:] * 2], [y], [tf.TensorShape([None, 4])]
    )


# Each takes the rows that a mask keeps, and a matrix.
CASES = {
    "elementwise": lambda y, w: tf.math.log(y * w[0]) / tf.sqrt(y) + tf.zeros_like(y),
    "two masks": lambda y, w: y + tf.boolean_mask(y, y[:, 0] > 0),
    "bitcast": lambda y, w: y * tf.cast(tf.bitcast(y, tf.uint8)[..., 2], tf.float32),
    "a row broadcasts": lambda y, w: y[:1] * y,
    "select": lambda y, w: (tf.where(y > 1, y, w[0]), tf.compat.v1.where(y[:, 0] > 1, y, -y)),
    "sums": lambda y, w: [tf.reduce_sum(y, 0), tf.reduce_prod(y), tf.reduce_sum(y * w[0], 1)],
    "mean": lambda y, w: [tf.reduce_mean(y * w[0]), tf.reduce_mean(y, 0, keepdims=True)],
    "extremes": lambda y, w: [tf.reduce_max(-y, 0), tf.reduce_min(y), tf.argmax(y, 1)],
    "truth": lambda y, w: [tf.reduce_all(y > 0), tf.reduce_any(y != y), tf.reduce_sum(ids(y))],
    "argmax": lambda y, w: tf.argmax(tf.concat([-w[:1] * 9, -y], 0)),
    "cumulative": lambda y, w: [tf.cumsum(y, reverse=True), tf.math.cumprod(y, exclusive=True)],
    "softmax": lambda y, w: [tf.nn.softmax(y), tf.nn.log_softmax(y, axis=0)],
    "matmul": lambda y, w: [tf.nn.bias_add(y @ w, w[0]), tf.matmul(y, y, transpose_a=True)],
    "batched": lambda y, w: tf.reshape(y, [-1, 1, 4]) @ w[None],
    "einsum": lambda y, w: [tf.einsum("ni,nj->ij", y, y), tf.einsum("...i,ij->j...", y, w)],
    "shape": lambda y, w: [tf.shape(y), tf.size(y), tf.rank(y), tf.shape_n([y, w])],
    "flatten": lambda y, w: [tf.reshape(y, [-1]), tf.reshape(y, [count(y), 2, 2])],
    "reshape across": lambda y, w: tf.reshape(tf.transpose(y), [2, -1]),
    "reshape with two open sizes": lambda y, w: tf.reshape(
        tf.concat([y, w], 0), [count(y) + 4, -1]
    ),
    "axes": lambda y, w: [tf.squeeze(y[None], 0), tf.stack([y, y]), tf.unstack(y, axis=1)],
    "split": lambda y, w: [tf.split(y, 2, 1), tf.split(y, [1, 3], 1), tf.concat([y, y], 1)],
    "concat": lambda y, w: tf.concat([y, w, y[1:], tf.boolean_mask(y, y[:, 0] > 1)], 0),
    "to a fixed size": lambda y, w: [
        tf.pad(y, [[0, 8 - count(y)], [1, 0]]),
        tf.concat([y, tf.ones([8 - count(y), 4])], 0),
    ],
    "pad": lambda y, w: [
        tf.pad(y, [[2, 1], [0, 0]], constant_values=7),
        tf.pad(w, [[count(y), 0], [0, 0]]),
    ],
    "tile": lambda y, w: [tf.tile(y, [2, 2]), tf.tile(w, [count(y), 1])],
    "reverse": lambda y, w: [tf.reverse(y, [0, 1]), y[::-1], y[-2::-2, ::2]],
    "slices": lambda y, w: [y[1:], y[:2], y[-3:-1], y[..., 1], y[None, 1:5:2, None, 0], y[9:]],
    "traced slices": lambda y, w: [w[: count(y)], w[:, count(y) :], w[count(y) - 3 :: -1]],
    "windows": lambda y, w: [
        w[count(y) : count(y) + 2],
        w[count(y) - 1 : count(y) + 1],
        tf.linalg.trace(tf.tile(w, [3, 1])[count(y) : count(y) + 4]),
    ],
    "an element": lambda y, w: [tf.concat([w, y], 0)[-1], tf.concat([y, w], 0)[1, 2]],
    "slice": lambda y, w: [
        tf.slice(y, [0, 1], [-1, 2]),
        tf.slice(y, [count(y) // 2, 0], [-1, -1]),
        tf.slice(w, [0, 0], [tf.minimum(count(y), 3), 2]),
    ],
    "fill": lambda y, w: [tf.fill(tf.shape(y), w[0, 0]), tf.broadcast_to(w[0], tf.shape(y))],
    "range": lambda y, w: [tf.range(count(y)), tf.range(count(y), 0, -2), tf.one_hot(ids(y), 3)],
    "gather": lambda y, w: [
        tf.gather(w, ids(y), axis=1),
        tf.gather(y, [3, 0], axis=1),
        tf.gather(y, ids(y), batch_dims=1),
        tf.gather_nd(y, tf.where(y > 1)),
    ],
    "scatter": lambda y, w: [
        tf.scatter_nd(ids(y)[:, None], y, [3, 4]),
        tf.tensor_scatter_nd_add(w, ids(y)[:, None], y),
        tf.tensor_scatter_nd_update(y, tf.where(y > 1), -tf.boolean_mask(y, y > 1)),
        tf.scatter_nd(
            tf.where(y[:, 0] > 1), tf.boolean_mask(y, y[:, 0] > 1), tf.shape(y, tf.int64)
        ),
    ],
    "sort": lambda y, w: [tf.sort(y[:, 0]), tf.argsort(y[:, 1], direction="DESCENDING")],
    "top k": lambda y, w: [
        *tf.math.top_k(y, 2),
        *tf.math.top_k(y[:, 0], tf.minimum(count(y), 3)),
        *tf.math.top_k(tf.concat([-y[:, 0], -w[0]], 0), 2),
    ],
    "unique": lambda y, w: [
        *tf.unique_with_counts(ids(y)),
        *tf.raw_ops.ListDiff(x=tf.range(4), y=ids(y)),
    ],
    "partition": lambda y, w: stitched(y),
    "unsorted segments": lambda y, w: [
        tf.math.unsorted_segment_sum(y, ids(y), 3),
        tf.math.unsorted_segment_max(y, tf.range(count(y)) // 2, (count(y) + 1) // 2),
    ],
    "segments": lambda y, w: [
        combine(y, sorted_ids(y))
        for combine in (tf.math.segment_mean, tf.math.segment_min, tf.math.segment_sum)
    ],
    "sparse segments": lambda y, w: [
        tf.sparse.segment_sqrt_n(w, ids(y), sorted_ids(y)),
        tf.sparse.segment_mean(y, tf.range(count(y)), sorted_ids(y), num_segments=5),
    ],
    "bincount": lambda y, w: [
        tf.math.bincount(ids(y), minlength=1, maxlength=2),
        tf.raw_ops.Bincount(arr=ids(y), size=3, weights=tf.stop_gradient(y[:, 0])),
    ],
    "convolution": lambda y, w: tf.nn.max_pool(
        tf.nn.conv2d(
            tf.image.resize(tf.concat([image(w), image(y)], 0), (3, 3)),
            tf.reshape(w, [2, 2, 1, 4]),
            1,
            "SAME",
        ),
        2,
        1,
        "VALID",
    ),
    "transposed convolution": lambda y, w: tf.nn.l2_loss(
        tf.nn.conv2d_transpose(image(y), tf.reshape(w, [2, 2, 4, 1]), [count(y), 4, 4, 4], 2)
    ),
    "crops": lambda y, w: tf.image.crop_and_resize(
        w[None, ..., None], boxes(y), 0 * ids(y), (2, 2)
    ),
    "suppression": lambda y, w: [
        tf.gather(y, tf.image.non_max_suppression(boxes(y), y[:, 0], 3, 0.7)),
        *tf.image.non_max_suppression_with_scores(boxes(y), y[:, 1], count(y), soft_nms_sigma=0.5)[
            :1
        ],
    ],
    "loss": lambda y, w: tf.nn.sparse_softmax_cross_entropy_with_logits(ids(y), y @ w),
    "branch": lambda y, w: tf.cond(count(y) > 1, lambda: y * 2, lambda: w[:1]),
    "loop": lambda y, w: drained(y),
}
# TensorFlow has no gradient for the first, and the second has no bound on its steps.
WITHOUT_GRADIENT = ("bincount", "loop")
# For no rows, TensorFlow's gradient raises, or returns memory that it never wrote.
FAULTY_WHEN_EMPTY = ("sort", "top k", "sparse segments")


def assert_same(got, want):
    for ours, theirs in zip(jax.tree.leaves(got), tf.nest.flatten(want), strict=True):
        assert ours.shape == theirs.shape
        scale = np.abs(np.nan_to_num(np.float64(theirs), posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * scale)


def masked(case):
    return tf.function(lambda x, mask, w: case(tf.boolean_mask(x, mask), w))


def squares(leaves, total):
    return sum(total(y * y) for y in leaves if "float" in str(y.dtype))


@pytest.mark.parametrize("name", CASES)
def test_no_some_and_all_rows(name):
    function = masked(CASES[name])
    fn = tf2jax.convert_functional(function, X, MASKS[0], W)
    has_gradient = name not in WITHOUT_GRADIENT

    def loss(x, mask, w):
        return (
            squares(map(jax.numpy.nan_to_num, jax.tree.leaves(fn(x, mask, w))), jax.numpy.sum) + 0.0
        )

    @jax.jit
    def everything(xs, masks):
        gradients = (
            jax.vmap(jax.grad(loss, (0, 2)), (0, 0, None)) if has_gradient else lambda *_: ()
        )
        return jax.vmap(fn, (0, 0, None))(xs, masks, W), gradients(xs, masks, W)

    outputs, gradients = everything(XS, MASKS)
    for index, (x, mask) in enumerate(zip(XS, MASKS, strict=True)):
        inputs = [tf.constant(x), tf.constant(W)]
        with tf.GradientTape() as tape:
            tape.watch(inputs if has_gradient else [])
            want = function(inputs[0], mask, inputs[1])
            total = squares(tf.nest.flatten(want), tf.reduce_sum) + 0 * tf.reduce_sum(inputs[1])
        assert_same(tf2jax.trim(jax.tree.map(lambda y, i=index: y[i], outputs)), want)
        if not has_gradient:
            continue
        ours = [gradient[index] for gradient in gradients]
        if name in FAULTY_WHEN_EMPTY and not mask.any():
            assert not ours[0].any() and np.isfinite(ours[1]).all()
        else:
            wanted = tape.gradient(total, inputs, unconnected_gradients="zero")
            assert_same(ours, list(map(tf.convert_to_tensor, wanted)))


@pytest.mark.parametrize("name", ["gather", "partition", "segments", "suppression", "unique"])
def test_outside_jit_shapes_are_exact_and_grad_works(name):
    function, x = masked(CASES[name]), tf.constant(XS[2])
    fn = tf2jax.convert_functional(function, X, MASKS[0], W)
    with tf.GradientTape() as tape:
        tape.watch(x)
        want = function(x, MASKS[2], W)
        total = squares(tf.nest.flatten(want), tf.reduce_sum) + 0 * tf.reduce_sum(x[1])

    def loss(x):
        outputs = fn(x, MASKS[2], W)
        return squares(jax.tree.leaves(outputs), jax.numpy.sum) + 0.0, outputs

    gradient, outputs = jax.grad(loss, has_aux=True)(XS[2])
    assert_same([outputs, gradient], [want, tf.convert_to_tensor(tape.gradient(total, x))])


# The same ops, for the cases that have float32 constants.
HALF_CASES = CASES | {
    "bitcast": lambda y, w: y * tf.cast(tf.bitcast(y, tf.uint8)[..., 1], y.dtype),
    "to a fixed size": lambda y, w: tf.pad(y, [[0, 8 - count(y)], [1, 0]]),
    "bincount": lambda y, w: tf.math.bincount(ids(y), maxlength=3),
    "convolution": lambda y, w: tf.nn.conv2d(image(y), w[:2, :2, None, None], 1, "SAME"),
    "crops": lambda y, w: tf.image.crop_and_resize(
        w[None, ..., None], tf.cast(boxes(y), tf.float32), 0 * ids(y), (2, 2)
    ),
    "suppression": lambda y, w: tf.image.non_max_suppression_with_scores(
        boxes(y), y[:, 0], 3, *np.float16([0.5, 0, 0.5])
    ),
}


@pytest.mark.parametrize("name", HALF_CASES)
def test_half_precision_stays_half(name):
    arguments = X.astype(np.float16), MASKS[2], W.astype(np.float16)
    concrete = masked(HALF_CASES[name]).get_concrete_function(*arguments)
    got = jax.eval_shape(tf2jax.convert_functional(concrete), *arguments)
    leaves = jax.tree.leaves(got, lambda x: isinstance(x, tf2jax.Padded))
    want = (x.dtype.as_numpy_dtype for x in tf.nest.flatten(concrete.structured_outputs))
    ours = [getattr(x, "data", x).dtype for x in leaves]
    assert ours == list(map(jax.dtypes.canonicalize_dtype, want))


def test_every_handler_has_a_case():
    """Ops that share a handler are tested through one of them."""
    used = set()
    for case in CASES.values():
        graph = masked(case).get_concrete_function(X, MASKS[0], W).graph
        used.update(op.type for op in graph.get_operations())
    handlers = {op: found.__name__ for op in RULES if (found := padded_handler(RULES[op]))}
    untested = set(handlers.values()) - set(map(handlers.get, used))
    assert untested <= {"batch_norm", "ensure_shape", "find_padded", "set_dimension_size"}


def test_the_remaining_handlers():
    from tensorflow.compiler.tf2xla.python import xla

    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0], [1.0]), 2.0)

    def function(x, size):
        y = xla.set_dynamic_dimension_size(x, 0, size)
        y = tf.ensure_shape(y, [None, 4]) + table.lookup(ids(y))[:, None]
        return tf.compat.v1.nn.fused_batch_norm(y[:, None, None], *W, is_training=False)[0]

    got = jax.jit(tf2jax.convert_functional(function, X, np.int32(0)))(X, 2)
    want = tf.compat.v1.nn.fused_batch_norm(
        (X[:2] + table.lookup(ids(X[:2]))[:, None])[:, None, None], *W, is_training=False
    )[0]
    assert_same(tf2jax.trim(got), want)


def test_a_padded_output_is_zeros_beyond_its_length():
    fn = tf2jax.convert_functional(masked(lambda y, w: tf.transpose(tf.exp(y))), X, MASKS[0], W)
    output = jax.jit(fn)(XS[2], MASKS[2], W)
    assert (output.data.shape, output.length, output.axis) == ((4, 6), 4, -1)
    assert not output.data[:, 4:].any()
    batch = tf2jax.trim(jax.vmap(fn, (0, 0, None))(XS, MASKS, W))
    assert [y.shape for y in batch] == [(4, 0), (4, 1), (4, 4), (4, 6)]


def test_a_size_without_a_bound_takes_the_option_and_is_never_cut():
    fn = tf2jax.convert_functional(lambda n: tf.reduce_sum(tf.range(n)), np.int32(0))
    with pytest.raises(errors.DynamicShapeError, match="max_dynamic_size"):
        jax.jit(fn)(5)
    with tf2jax.override_config("max_dynamic_size", 10):
        compiled = jax.jit(lambda n: fn(n))
        assert compiled(10) == 45
        for run, n in ((compiled, 11), (jax.vmap(compiled), np.int32([3, 11]))):
            with pytest.raises(Exception, match=r"'range' \(Range\) has more than 10 rows"):
                run(n).block_until_ready()


def test_an_exported_function_reports_an_exceeded_bound_as_nan():
    fn = tf2jax.convert_functional(tf.math.segment_sum, X[:2], np.int32([0, 0]))
    exported = jax.export.export(jax.jit(fn))(X[:2], np.int32([0, 0]))
    assert_same(tf2jax.trim(exported.call(X[:2], np.int32([0, 1]))), X[:2])
    marked = exported.call(X[:2], np.int32([0, 5]))
    assert np.isnan(marked.data).all()
    with pytest.raises(errors.InvalidArgumentError, match="check failed"):
        tf2jax.trim(marked)


@pytest.mark.parametrize(
    "case",
    [
        lambda y, w: tf.linalg.qr(y),
        lambda y, w: y[:, None] - y[None],
        lambda y, w: tf.matmul(y, y, transpose_b=True),
        lambda y, w: tf.squeeze(y),
        lambda y, w: tf.custom_gradient(lambda z: (z, lambda g: 2 * g))(y),
        lambda y, w: tf.map_fn(tf.sin, y),
    ],
)
def test_an_op_that_cannot_take_padding_names_its_source(case):
    fn = tf2jax.convert_functional(masked(case), X, MASKS[0], W)
    with pytest.raises(errors.DynamicShapeError, match="boolean_mask/Where"):
        jax.jit(fn)(X, MASKS[2], W)


def test_a_traced_end_beyond_32_bits_does_not_wrap_around():
    with jax.enable_x64(True):
        fn = tf2jax.convert_functional(lambda x, end: x[:end], X, np.int64(0))
        assert tf2jax.trim(jax.jit(fn)(X, np.int64(2**40))).shape == X.shape


def test_the_sum_behind_a_mean_of_integers_does_not_overflow():
    x = np.int32([2_000_000_000, -5, 2_000_000_001, 1_999_999_999])

    def function(x):
        return tf.reduce_mean(tf.boolean_mask(x, x > 0))

    assert jax.jit(tf2jax.convert_functional(function, x))(x) == function(x).numpy()


def test_traced_segment_ids_keep_infinities_and_the_range_of_halves():
    x, halves, rows = (
        np.float32([np.inf, np.inf, 1]),
        np.float16([6e4, 6e4, 1]),
        np.int32([0, 0, 2]),
    )

    def function(x, halves, rows):
        mean = tf.sparse.segment_mean(halves, [0, 1, 2], rows)
        return tf.math.segment_max(-x, rows), tf.math.segment_min(x, rows), mean

    got = jax.jit(tf2jax.convert_functional(function, x, halves, rows))(x, halves, rows)
    np.testing.assert_array_equal(tf2jax.trim(got), function(x, halves, rows))
