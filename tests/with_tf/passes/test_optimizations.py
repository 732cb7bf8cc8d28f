"""Each pass, on printed graphs. `after` also compares the numbers with TensorFlow's."""

import re

import jax
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library

import tf2jax
from tests.with_tf.passes.support import after, converted, floats, ops_in
from tf2jax._passes.optimizations import large_batches

X, IMAGE = floats(2, 3), floats(2, 9, 8, 4)


def test_a_branch_that_shapes_choose_is_inlined():
    def function(x):
        return tf.cond(tf.shape(x)[0] > 1, lambda: tf.sin(x), lambda: tf.cos(x))

    ops = ops_in(after("known_branches", function, X))
    assert "Sin" in ops and not {"Cos", "StatelessIf"} & set(ops)


def test_a_branch_that_data_choose_stays():
    def function(x):
        return tf.cond(x[0, 0] > 1, lambda: tf.sin(x), lambda: tf.cos(x))

    assert "StatelessIf" in ops_in(after("known_branches", function, X))


def test_shape_arithmetic_becomes_a_constant():
    text = after("constants", lambda x: tf.reshape(x, [tf.shape(x)[1], tf.size(x) // 3]), X)
    assert ops_in(text) == ["Reshape"] and "Const(value=[3, 2])" in text


def test_identities_go():
    inner = tf.function(lambda x: tf.identity(tf.sin(x)))

    def function(x):
        return tf.raw_ops.Cast(x=tf.reshape(inner(x), tf.shape(x)), DstT=tf.float32)

    assert ops_in(after("identities", function, X), but=()) == ["Sin"]


def test_common_subexpressions_are_computed_once():
    w = tf.Variable(2.0)
    text = after("common_subexpressions", lambda x: tf.sin(x * w + 1) * tf.sin(x * w + 1), X)
    assert ops_in(text).count("Sin") == 1


def test_zero_and_minus_zero_are_not_common():
    zeros = np.float32([[0.0], [-0.0]])
    text = after("common_subexpressions", lambda x: [tf.atan2(zero, x) for zero in zeros], X)
    assert ops_in(text) == ["Atan2", "Atan2"]


def test_draws_and_reads_around_a_write_are_not_common():
    w = tf.Variable(2.0)

    def function(x):
        before = x * w
        w.assign_add(1.0)
        return before - x * w, tf.random.normal([3]) - tf.random.normal([3])

    fn, params = converted(function, X)
    difference, noise = jax.jit(fn.apply)(params, X, rng=jax.random.key(0))
    np.testing.assert_allclose(difference, -X, 1e-6)
    assert np.all(noise != 0)


def test_random_streams_survive_the_passes():
    draw = tf.function(lambda x: x + tf.random.uniform([3]))
    fn, params = converted(lambda x: draw(draw(x)), X)
    key = jax.random.key(1)
    with tf2jax.override_config("optimize", False):
        want = jax.jit(fn.apply)(params, X, rng=key)
    np.testing.assert_array_equal(jax.jit(fn.apply)(params, X, rng=key), want)
    np.testing.assert_array_equal(fn.core(params, fn.preprocess(X), rng=key)[0], want)


def first(x):
    return tf.transpose(x, [0, 3, 1, 2])


def last(x):
    return tf.transpose(x, [0, 2, 3, 1])


@pytest.mark.parametrize(
    ("function", "ops"),
    [
        (lambda x: last(first(x)) + 1, ["AddV2"]),
        (lambda x: first(first(x)), ["Transpose"]),
        (lambda x: last(tf.nn.relu(first(x) * 2) + first(-x)), None),
        (lambda x: last(tf.nn.softmax(first(x))), ["Transpose", "Softmax", "Transpose"]),
        (lambda x: first(tf.sin(first(x))), ["Transpose", "Sin", "Transpose"]),
    ],
)
def test_transposes_cancel(function, ops):
    found = ops_in(after("transposes", function, IMAGE))
    assert found == ops if ops else sorted(found) == ["AddV2", "Mul", "Neg", "Relu"]


def test_a_constant_between_transposes_is_transposed_instead():
    scale = floats(4, 1, 8)
    text = after("transposes", lambda x: last(first(x) * scale), IMAGE)
    assert ops_in(text) == ["Mul"] and "host float32[1,1,8,4]" in text


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("shape", [(2, 11, 3), (2, 9, 8, 3), (1, 7, 8, 9, 3)])
def test_a_dilated_convolution_is_one_op_again(shape, padding):
    rates = [3, 2, 2][: len(shape) - 2]
    kernel = floats(*[3, 2, 3][: len(rates)], 3, 2)

    def function(x):
        x = tf.ensure_shape(x, [None] * (len(shape) - 1) + [3])
        return tf.nn.with_space_to_batch(
            x, rates, padding, lambda y, *_, **__: tf.nn.convolution(y, kernel), kernel.shape
        )

    text = after("dilated_convolutions", function, floats(*shape))
    assert "SpaceTo" not in text and "padding='EXPLICIT'" in text


def test_a_fused_convolution_is_taken_apart():
    kernel, bias = floats(3, 3, 4, 2), floats(2)
    attrs = {"strides": [1, 1, 1, 1], "padding": "SAME", "fused_ops": ["BiasAdd", "Relu"]}
    attrs |= {"explicit_paddings": [], "data_format": "NHWC", "filter_format": "HWIO"}
    attrs |= {"dilations": [1] * 4, "use_cudnn_on_gpu": True}
    attrs |= {"epsilon": 1e-4, "leakyrelu_alpha": 0.2}

    def function(x):
        if tf.executing_eagerly():
            return tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias)
        given = {"input": x, "filter": kernel, "args": [tf.constant(bias)], "host_args": []}
        return op_def_library.apply_op("_FusedConv2D", name="fused", **given, **attrs, num_args=1)

    assert ops_in(after("fused_convolutions", function, IMAGE)) == ["Conv2D", "tf2jax.FusedSteps"]


@pytest.mark.parametrize("of", ["output", "input", "kernel"])
def test_a_depthwise_convolution_gets_the_cpus_way(of):
    kernel, nn = floats(3, 2, 4, 2), tf.nn
    how = {"strides": [1, 2, 2, 1], "padding": "SAME"}

    def function(x):
        y = nn.depthwise_conv2d(x, kernel, **how)
        if of == "input":
            return nn.depthwise_conv2d_backprop_input(tf.shape(x), kernel, y / 9, **how)
        is_kernel = of == "kernel"
        return (
            nn.depthwise_conv2d_backprop_filter(x, kernel.shape, y / 99, **how) if is_kernel else y
        )

    assert set(ops_in(after("cpu_convolutions", function, IMAGE))) <= {
        "tf2jax.CpuConvolution",
        "RealDiv",
    }


@pytest.mark.parametrize(("width", "op"), [(3, "tf2jax.CpuPool"), (5, "MaxPool")])
def test_only_small_windows_are_pooled_axis_by_axis(width, op):
    assert ops_in(after("cpu_pooling", lambda x: tf.nn.max_pool2d(x, width, 2, "SAME"), IMAGE)) == [
        op
    ]


@pytest.mark.parametrize(("rows", "op"), [(2, "tf2jax.ThinProduct"), (33, "MatMul")])
def test_only_thin_products_are_swapped(rows, op):
    args = floats(rows, 16), floats(1 << 16, 16)
    assert ops_in(
        after("thin_products", lambda x, w: tf.matmul(x, w, transpose_b=True), *args)
    ) == [op]


def batch_norms(y, channels):
    scale, offset, mean = floats(3, channels)
    variance = np.exp(floats(channels))
    fused = tf.compat.v1.nn.fused_batch_norm
    return {
        "arithmetic": lambda x: tf.nn.batch_normalization(
            y(x), mean, variance, offset, scale, 1e-3
        ),
        "fused": lambda x: fused(y(x), scale, offset, mean, variance, is_training=False)[0],
    }


@pytest.mark.parametrize("norm", ["arithmetic", "fused"])
@pytest.mark.parametrize("is_depthwise", [False, True])
def test_batch_norm_moves_into_the_kernel(norm, is_depthwise):
    kernel, bias, x = floats(2, 2, 4, 2) / 4, floats(8 if is_depthwise else 2), floats(8, 32, 32, 4)
    convolve = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
    layer = batch_norms(lambda x: convolve(x, kernel, [1] * 4, "SAME") + bias, len(bias))[norm]
    text = after("scaled_convolutions", layer, x)
    assert not re.search(r"float32\[8, ?32, ?32, ?\d\].* = (Mul|Fused)", text), text
    assert re.search(r"float32\[8, ?32, ?32, ?\d\].* = AddV2", text), text


def test_a_convolution_that_is_read_twice_is_not_scaled():
    kernel, scale = floats(1, 1, 4, 2), floats(2)

    def function(x):
        y = tf.nn.conv2d(x, kernel, 1, "SAME")
        return y * scale, y

    assert ops_in(after("scaled_convolutions", function, floats(8, 32, 32, 4))) == ["Conv2D", "Mul"]


def test_a_bias_that_widens_one_channel_keeps_the_factor_out_of_the_kernel():
    kernel, bias, scale = floats(1, 1, 4, 1), floats(3), floats(3)

    def function(x):
        return (tf.nn.conv2d(x, kernel, 1, "SAME") + bias) * scale

    text = after("scaled_convolutions", function, floats(16, 32, 32, 4))
    assert ops_in(text) == ["Conv2D", "AddV2", "Mul"]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(large_batches, "_LARGE_TENSOR_BYTES", 0)
    monkeypatch.setattr(large_batches, "_CHUNK_BYTES", 3 * IMAGE[0].nbytes)


KERNEL, SCALES = floats(1, 1, 4, 4), floats(7, 1, 1, 4)
# What may follow a convolution, and whether it treats each example apart.
FOLLOWERS = {
    "squeeze and excite": (lambda y: y * tf.reshape(tf.reduce_mean(y, [1, 2]), [7, 1, 1, 4]), True),
    "pad and pool": (
        lambda y: tf.nn.max_pool(tf.pad(y, [[0, 0], [1, 0], [0, 0], [0, 0]]), 2, 2, "SAME"),
        True,
    ),
    "channels joined": (lambda y: tf.concat([y, -y], -1), True),
    "mean of the batch": (lambda y: y - tf.reduce_mean(y, 0), False),
    "mean of all, from the end": (lambda y: y - tf.reduce_mean(y, [-4], keepdims=True), False),
    "a factor for each example": (lambda y: y * SCALES, False),
    "examples joined": (lambda y: tf.concat([y, -y], 0), False),
    "examples padded": (lambda y: tf.pad(y, [[1, 0], [0, 0], [0, 0], [0, 0]]), False),
    "a lower rank": (
        lambda y: y[:, :1, :7, :1] * tf.reshape(tf.reduce_sum(y, [1, 2, 3]), [7, 1]),
        False,
    ),
    "a check": (lambda y: tf.debugging.check_numerics(y, "") + y, False),
}


@pytest.mark.parametrize("name", FOLLOWERS)
def test_a_large_batch_runs_in_chunks(name, small_chunks):
    follow, is_apart = FOLLOWERS[name]
    x = floats(7, *IMAGE.shape[1:])

    def function(x):
        return follow(tf.nn.relu(tf.nn.conv2d(x, KERNEL, 1, "SAME")))

    ops = ops_in(after("large_batches", function, x))
    assert ops[0] == "tf2jax.InChunks" and (len(ops) == 1) == is_apart


def test_chunks_keep_their_derivatives(small_chunks):
    kernel, x = tf.Variable(KERNEL), floats(6, *IMAGE.shape[1:])
    fn, params = converted(lambda x: tf.tanh(tf.nn.conv2d(x, kernel, 1, "SAME")), x)

    def derivatives(params, x):
        first = jax.grad(lambda *args: fn.apply(*args).sum(), (0, 1))
        return first(params, x), jax.vmap(lambda x: fn.apply(params, x))(
            np.ones((2, 1, 1, 1, 1), x.dtype) * x
        )

    got = jax.jit(derivatives)(params, x)
    with tf2jax.override_config("optimize", False):
        want = jax.jit(derivatives)(params, x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), got, want)
