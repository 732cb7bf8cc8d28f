"""Each pattern on ops, as TF1, TF-Slim, Sonnet and Hugging Face write them, and its near misses.

`found`, `only` and `kinds` hold every record against the numbers of its nodes.
"""

import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.with_tf.layers.support import floats, found, kinds, only, variable

quick = settings(max_examples=12, derandomize=True, deadline=None, database=None)
X = floats(2, 5, 6)
W, WT, W3, B, SCALE, MEAN = (
    variable(*shape) for shape in [(6, 4), (4, 6), (6, 2, 3), (4,), (6,), (6,)]
)
OFFSET, VARIANCE = variable(6), tf.Variable(abs(floats(6)), name="variance")


@pytest.mark.parametrize(
    ("function", "features"),
    [
        (lambda x: tf.tensordot(x, W, 1) + B, ((6,), (4,))),
        (lambda x: B + tf.matmul(x, WT, transpose_b=True), ((6,), (4,))),
        (lambda x: x @ tf.transpose(WT), ((6,), (4,))),
        (lambda x: tf.reshape(tf.reshape(x, [-1, 6]) @ W + B[None], [2, 5, 4]), ((6,), (4,))),
        (lambda x: tf.einsum("...i,oi->...o", x, WT), ((6,), (4,))),
        (lambda x: tf.einsum("ihd,bti->btdh", W3, x), ((6,), (3, 2))),
        (lambda x: tf.matmul(x, tf.stack([WT]), transpose_b=True), ((6,), (4,))),
        (lambda x: x @ W[:, 1:3] + B[1:3], ((6,), (2,))),
        (
            lambda x: x @ np.arange(24, dtype=np.float32).reshape(6, 4) + [1.0, 2, 3, 4],
            ((6,), (4,)),
        ),
    ],
)
def test_dense(function, features):
    layer = only(function, X)
    assert (layer.kind, layer.config["in_features"], layer.config["out_features"]) == (
        "dense",
        *features,
    )
    assert layer.output_shape == (2, 5, *features[1])


def test_what_is_not_dense():
    per_place = variable(5, 6, 4)
    assert kinds(lambda x: tf.einsum("bti,tio->bto", x, per_place), X) == []
    assert kinds(lambda x: tf.einsum("bti,io->tbo", x, W), X) == []
    assert kinds(lambda x: x @ tf.cast(tf.cast(W, tf.float16), tf.float32), X) == []
    assert kinds(lambda x: x @ (W * 2), X) == []


def test_a_bias_is_left_out_if_it_is_on_another_axis_or_the_product_escapes():
    column = variable(5, 1)
    assert kinds(lambda x: x @ W + column, X) == ["dense", "bias"]
    assert kinds(lambda x: ((y := x @ W), y + B), X) == ["dense", "bias"]


def test_a_variable_that_was_changed_is_no_weight():
    table = variable(9, 3)

    def function(ids):
        table.assign_add(tf.ones_like(table))
        return tf.gather(table, ids), tf.gather(table.value(), ids)

    assert kinds(function, np.int32([1, 2])) == []


@quick
@given(st.data())
def test_convolutions(data):
    rank, kind = (
        data.draw(st.integers(1, 3)),
        data.draw(st.sampled_from(["strided", "dilated", "transposed"])),
    )
    size, steps = (data.draw(st.tuples(*[st.integers(1, 3)] * rank)) for _ in range(2))
    padding, kernel, bias = (
        data.draw(st.sampled_from(["SAME", "VALID"])),
        variable(*size, 2, 2),
        variable(2),
    )

    def function(x):
        if kind == "transposed":
            extra = [max(k - s, 0) * (padding == "VALID") for k, s in zip(size, steps, strict=True)]
            shape = [2, *(7 * s + more for s, more in zip(steps, extra, strict=True)), 2]
            return tf.nn.conv_transpose(x, kernel, shape, list(steps), padding) + bias
        options = {"strides" if kind == "strided" else "dilations": steps}
        return tf.nn.bias_add(tf.nn.convolution(x, kernel, padding=padding, **options), bias)

    layer = only(function, floats(2, *[7] * rank, 2))
    assert (layer.kind, layer.config["kernel_size"], list(layer.weights)) == (
        "conv",
        size,
        ["kernel", "bias"],
    )
    assert layer.config["dilation" if kind == "dilated" else "strides"] == steps


def test_depthwise_grouped_and_atrous_convolutions():
    kernel, x = variable(3, 2, 4, 2), floats(2, 9, 8, 4)
    layer = only(lambda x: tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME", dilations=[2, 3]), x)
    assert [layer.config[key] for key in ("groups", "dilation", "padding")] == [4, (2, 3), "SAME"]
    assert layer.weights["kernel"].steps == (("reshape", (3, 2, 1, 8)),)
    pads = [[0, 0], [1, 2], [0, 3], [0, 0]]
    layer = only(lambda x: tf.nn.conv2d(x, kernel, 2, pads), floats(2, 9, 8, 8))
    assert (layer.config["groups"], layer.config["padding"]) == (2, ((1, 2), (0, 3)))


def test_fused_products():
    kernel, x = variable(1, 1, 6, 4), floats(2, 3, 3, 6)

    def fused(op, x, w, steps, **attrs):
        if tf.executing_eagerly():
            return x
        values = {
            "T": tf.compat.v1.AttrValue(type=1),
            "num_args": tf.compat.v1.AttrValue(i=1),
            **attrs,
        }
        values["fused_ops"] = tf.compat.v1.AttrValue(list={"s": steps})
        inputs = [x, w.value(), B.value()]
        return (
            tf.compat.v1.get_default_graph()
            .create_op(op, inputs, [tf.float32], name="fused", attrs=values)
            .outputs[0]
        )

    layer = only(lambda x: fused("_FusedMatMul", x, W, [b"BiasAdd", b"LeakyRelu"]), X[0])
    assert (layer.kind, layer.config["activation"]) == ("dense", "leaky_relu")
    attrs = {
        "strides": {"list": {"i": [1] * 4}},
        "padding": {"s": b"SAME"},
        "num_host_args": {"i": 0},
        "TArgs": {"list": {"type": [1]}},
    }
    attrs = {name: tf.compat.v1.AttrValue(**value) for name, value in attrs.items()}
    layer = only(lambda x: fused("_FusedConv2D", x, kernel, [b"BiasAdd", b"Relu6"], **attrs), x)
    assert (layer.kind, layer.config["activation"]) == ("conv", "relu6")


@quick
@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.booleans(), st.booleans())
def test_pools(rank, size, stride, is_max, is_same):
    pool = tf.nn.max_pool if is_max else tf.nn.avg_pool
    layer = only(
        lambda x: pool(x, size, stride, "SAME" if is_same else "VALID"), floats(2, *[5] * rank, 3)
    )
    assert (layer.kind, layer.config["window"]) == ("pool", (size,) * rank)


def test_global_pools():
    x = floats(2, 4, 4, 3)
    assert only(lambda x: tf.reduce_max(x, [1, 2], keepdims=True), x).output_shape == (2, 1, 1, 3)
    assert only(lambda x: tf.reduce_sum(x, [2, 3]) / 12, x).config["reduction"] == "mean"
    assert kinds(lambda x: (tf.reduce_mean(x, [0, 1]), tf.reduce_sum(x, [1, 2]) / 15), x) == []


def test_embeddings():
    ids = np.int32([[1, 0, 3]])
    assert only(lambda ids: tf.nn.embedding_lookup(W, ids), ids).config["num_embeddings"] == 6
    wrapped = only(lambda ids: tf.gather(W.value(), tf.where(ids < 0, ids + 6, ids)), -ids)
    assert wrapped.config["wraps_negative"]
    assert not only(lambda ids: tf.gather(W, tf.where(ids < 0, ids + 5, ids)), -ids).config[
        "wraps_negative"
    ]
    assert kinds(lambda ids: tf.gather(W, ids, axis=1), ids) == []


def tanh_gelu(x, cubic=0.044715):
    return x * (0.5 * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + cubic * x * x * x))))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (tf.nn.gelu, "gelu"),
        (lambda x: x * 0.5 * (1 + tf.math.erf(x / tf.sqrt(2.0))), "gelu"),
        (lambda x: tf.nn.gelu(x, approximate=True), "gelu_tanh"),
        (tanh_gelu, "gelu_tanh"),
        (lambda x: x * tf.sigmoid(1.702 * x), "gelu_sigmoid"),
        (tf.nn.silu, "silu"),
        (lambda x: x / (1 + tf.exp(-x)), "silu"),
        (lambda x: x * tf.nn.relu6(x + 3) * 0.16666667, "hard_silu"),
        (lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1), "hard_sigmoid_keras2"),
        (lambda x: tf.minimum(tf.nn.relu(x), 6), "relu6"),
        (lambda x: x * tf.tanh(tf.nn.softplus(x)), "mish"),
        (lambda x: tf.maximum(0.1 * x, x), "leaky_relu"),
        (lambda x: tf.nn.relu(x) + SCALE * (x - abs(x)) * 0.5, "prelu"),
        (tf.nn.leaky_relu, "leaky_relu"),
        (tf.nn.selu, "selu"),
        (tf.nn.softsign, "soft_sign"),
        (tf.nn.softmax, "softmax"),
    ],
)
def test_activations(function, name):
    assert only(function, 4 * X).config["activation"] == name


@pytest.mark.parametrize(
    ("function", "parts"),
    [
        (lambda x: tanh_gelu(x, 0.045), ["tanh"]),
        (lambda x: x * tf.sigmoid(1.7 * x), ["sigmoid"]),
        (lambda x: ((s := tf.sigmoid(x)), x * s), ["sigmoid"]),
        (lambda x: tf.maximum(x, 1e-12), []),
    ],
)
def test_near_misses_of_activations(function, parts):
    assert [layer.config["activation"] for layer in found(function, X)] == parts


@pytest.mark.parametrize("change", [lambda y: y + 1e-7, lambda y: tf.minimum(y, 1 - 1e-7)])
def test_a_guard_after_an_activation_is_no_part_of_it(change):
    assert len(only(lambda x: change(tf.sigmoid(x)), X).nodes) == 1


def test_a_custom_gradient_is_recorded():
    @tf.custom_gradient
    def straight_through(x):
        return tf.nn.relu(x), lambda gradient: gradient

    assert only(straight_through, X).config["custom_gradient"]
    assert "custom_gradient" not in found(lambda x: straight_through(x) @ W, X)[1].config


def moments_by(spelling, x, axes):
    mean = tf.reduce_mean(x, axes, keepdims=True)
    if spelling == "squares":
        return mean, tf.reduce_mean(x * x, axes, keepdims=True) - mean**2
    if spelling == "difference":
        return mean, tf.reduce_mean(
            tf.math.squared_difference(x, tf.stop_gradient(mean)), axes, True
        )
    return tf.nn.moments(x, axes, keepdims=True)


def normalized(form, x, mean, variance, scale, offset):
    if form == "folded":
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)
    y = (
        (x - mean) / tf.sqrt(0.01 + variance)
        if form == "divided"
        else tf.math.rsqrt(variance + 0.01) * (x - mean)
    )
    y = y if scale is None else scale * y
    return y if offset is None else y + offset


@settings(quick, max_examples=40)
@given(
    st.sampled_from(
        [
            ((2,), "layer_norm"),
            ((1, 2), "layer_norm"),
            ((0, 1), "batch_norm"),
            ((1,), "group_norm"),
            (None, "batch_norm"),
        ]
    ),
    st.sampled_from(["squares", "difference", "moments"]),
    st.sampled_from(["folded", "divided", "inverse"]),
    st.booleans(),
    st.booleans(),
)
def test_normalizations(case, spelling, form, has_scale, has_offset):
    axes, kind = case

    def function(x):
        statistics = moments_by(spelling, x, axes) if axes else (MEAN, VARIANCE)
        return normalized(
            form, x, *statistics, SCALE if has_scale else None, OFFSET if has_offset else None
        )

    layer = only(function, X, tolerance=1e-4)
    assert layer.kind == kind or (axes == (1,) and not (has_scale or has_offset))
    assert ("scale" in layer.weights, "bias" in layer.weights) == (has_scale, has_offset)
    assert layer.config["epsilon"] == pytest.approx(0.01)


def test_rms_norm():
    def function(x):
        return SCALE * (x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6))

    assert only(function, X).kind == "rms_norm"


@pytest.mark.parametrize(
    "statistics",
    [
        lambda x: (
            tf.nn.moments(x, [1], keepdims=True)[0],
            tf.nn.moments(x, [0], keepdims=True)[1],
        ),
        # Without its axis, the mean of each row is taken from a column.
        lambda x: tf.nn.moments(x, [1]),
        lambda x: tf.nn.moments(2 * x, [1], keepdims=True),
        lambda x: (tf.reduce_mean(x, 1, True), tf.reduce_mean(x * x, 1, True)),
        lambda x: (m := tf.reduce_mean(x, 1, True), tf.reduce_sum((x - m) ** 2, 1, True) / 5),
        lambda x: map(tf.stop_gradient, tf.nn.moments(x, [1], keepdims=True)),
    ],
)
@pytest.mark.parametrize("form", ["folded", "divided"])
def test_near_misses_of_normalization(statistics, form):
    listed = kinds(lambda x: normalized(form, x, *statistics(x), SCALE, OFFSET), floats(6, 6))
    assert not {"layer_norm", "batch_norm"} & set(listed)


def test_a_normalization_whose_mean_escapes_is_none():
    def function(x):
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        return normalized("folded", x, mean, variance, SCALE, OFFSET), mean

    assert "layer_norm" not in kinds(function, X)


def test_batch_norm_in_training_finds_its_moving_statistics():
    def function(x):
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, SCALE, OFFSET)
        MEAN.assign_sub((MEAN - mean) * 0.25)
        VARIANCE.assign(0.75 * VARIANCE + variance * 0.25)
        return y

    layer = only(function, floats(2, 3, 3, 6))
    assert (layer.config["momentum"], layer.config["unbiased_variance"]) == (0.75, True)
    assert layer.weights["variance"].key == "variance"


@pytest.mark.parametrize(
    ("function", "shared"),
    [
        (lambda x: tf.nn.dropout(x, 0.25), ()),
        (lambda x: tf.nn.dropout(x, 0.25, noise_shape=[2, 1, 6]), (1,)),
        (lambda x: x / 0.75 * tf.floor(0.75 + tf.random.uniform(x.shape)), ()),
        (lambda x: x * (1 / 0.75) * tf.cast(tf.random.uniform([6]) >= 0.25, tf.float32), (0, 1)),
    ],
)
def test_dropout(function, shared):
    assert only(function, X).config == {"training": True, "rate": 0.25, "broadcast_axes": shared}


def test_a_mask_with_another_scale_is_no_dropout():
    assert kinds(lambda x: tf.where(tf.random.uniform(x.shape) >= 0.25, x * 2, 0), X) == []


def test_scale_and_bias():
    assert kinds(lambda x: OFFSET + x * SCALE, X) == ["scale", "bias"]
