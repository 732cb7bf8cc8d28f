"""Recurrent cells as TF1 and Sonnet write them, their loops, and the fused ops."""

import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.with_tf.layers.support import floats, found, kinds, only, variable, verified

X, H, C = floats(2, 4, 3), floats(2, 3), floats(2, 3)
KERNEL, BIAS, PROJECTION = variable(6, 12), variable(12), variable(3, 3)
PEEPHOLES = [variable(3) for _ in range(3)]


def lstm(x, h, c, peepholes=False, projected=False):
    i, g, f, o = tf.split(tf.concat([x, h], 1) @ KERNEL + BIAS, 4, 1)
    if peepholes:
        i, f = i + PEEPHOLES[0] * c, f + c * PEEPHOLES[1]
    c = c * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(g)
    h = tf.tanh(c) * tf.sigmoid(o + PEEPHOLES[2] * c if peepholes else o)
    return h @ PROJECTION if projected else h, c


def gru(x, h, c):
    r, z = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ KERNEL[:, :6] + BIAS[:6]), 2, 1)
    return z * h + (1 - z) * tf.tanh(tf.concat([x, r * h], 1) @ KERNEL[:, 6:9] + BIAS[6:9]), c


def sonnet_gru(x, h, c):
    from_x = x @ KERNEL[:3, :9]
    z, r = tf.split(tf.sigmoid(from_x[:, :6] + h @ KERNEL[3:, :6] + BIAS[:6]), 2, 1)
    return (1 - z) * h + z * tf.tanh(from_x[:, 6:] + (r * h) @ KERNEL[3:, 6:9] + BIAS[6:9]), c


def simple(x, h, c):
    return tf.nn.relu(h @ KERNEL[3:, :3] + x @ KERNEL[:3, :3] + BIAS[:3]), c


def block_lstm(x, h, c):
    results = tf.raw_ops.LSTMBlockCell(
        x=x, cs_prev=c, h_prev=h, w=KERNEL, b=BIAS, cell_clip=0.5, use_peephole=True,
        wci=PEEPHOLES[0], wcf=PEEPHOLES[1], wco=PEEPHOLES[2],
    )  # fmt: skip
    return results.h, results.cs


def block_gru(x, h, c):
    weights = {"w_ru": KERNEL[:, :6], "w_c": KERNEL[:, 6:9], "b_ru": BIAS[:6], "b_c": BIAS[6:9]}
    return tf.raw_ops.GRUBlockCell(x=x, h_prev=h, **weights).h, c


def peephole_lstm(x, h, c):
    return lstm(x, h, c, peepholes=True, projected=True)


CELLS = [lstm, peephole_lstm, gru, sonnet_gru, simple, block_lstm, block_gru]


def unrolled(cell, x, h, c, step=1):
    ys = []
    for item in tf.unstack(x, axis=1)[::step]:
        h, c = cell(item, h, c)
        ys.append(h)
    return tf.stack(ys, 1), c


def looped(cell, x, h, c, start=0, stop=4, stride=1):
    items = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))

    def body(t, ys, h, c):
        h, c = cell(items.read(t), h, c)
        return t + stride, ys.write(t, h), h, c

    first = start, tf.TensorArray(tf.float32, 4, element_shape=h.shape), h, c
    _, ys, h, _ = tf.while_loop(lambda t, *_: t < stop, body, first)
    return tf.transpose(ys.stack(), [1, 0, 2]), h


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("run", [unrolled, looped])
def test_a_cell_over_a_sequence(cell, run):
    has_c = "lstm" in cell.__name__
    layer = only(lambda x, h, c: run(cell, x, h, c if has_c else tf.zeros(c.shape)), X, H, C)
    assert (layer.kind, layer.output_shape, layer.within) == ("rnn", (2, 4, 3), ())
    assert (layer.config["steps"], layer.config["time_major"]) == (None, False)


def test_unrolled_backwards_from_zeros():
    layer = only(lambda x: unrolled(lstm, x, tf.zeros([2, 3]), tf.zeros([2, 3]), -1), X)
    assert layer.config["reverse"] and list(layer.inputs) == ["x"]


def test_single_steps():
    assert only(lambda x, h, c: lstm(x[:, 0], h, c), X, H, C).config["steps"] == 1
    layer = only(lambda x, h, c: gru(x[:, 3], *gru(x[:, 1], h, c))[0], X, H, C)
    assert list(layer.inputs) == ["x0", "x1", "h"] and list(layer.outputs) == ["h", "h0"]
    assert "rnn" not in kinds(lambda x, h, c: simple(x[:, 0], h, c), X, H, C)


def test_steps_whose_results_are_fed_back_stay_apart():
    def decoder(x, h, c):
        h, c = lstm(x[:, 0], h, c)
        return lstm(tf.sin(h), h, c)

    assert [layer.config["steps"] for layer in found(decoder, X, H, C)] == [1, 1]


@pytest.mark.parametrize("bounds", [{"start": 1}, {"stop": 3}, {"stride": 2}])
def test_a_loop_that_skips_steps_has_only_its_cell_listed(bounds):
    layer = only(lambda *xs: looped(lstm, *xs, **bounds), X, H, C)
    assert (layer.config["steps"], layer.within[0][1]) == (1, "body")


def test_a_state_that_is_changed_between_steps():
    def halved(x, h, c):
        h, c = lstm(x, h, c)
        return h, c / 2

    assert only(lambda *xs: looped(halved, *xs), X, H, C).within
    assert [
        layer.config["steps"] for layer in found(lambda *xs: unrolled(halved, *xs), X, H, C)
    ] == [1] * 4


@pytest.mark.parametrize("op", ["BlockLSTM", "BlockLSTMV2"])
def test_block_lstm(op):
    def function(x, h, c):
        weights = {
            "w": KERNEL if op == "BlockLSTM" else tf.concat([KERNEL[3:], KERNEL[:3]], 0),
            "b": BIAS,
            **dict(zip(("wci", "wcf", "wco"), PEEPHOLES, strict=True)),
        }
        results = getattr(tf.raw_ops, op)(seq_len_max=4, x=x, cs_prev=c, h_prev=h, **weights)
        return results.h, results.cs

    assert only(function, X.swapaxes(0, 1), H, C).config["time_major"]


def test_cudnn_keeps_its_weights_packed():
    packed = variable(4 * 3 * 8)

    @tf.function
    def function(x, h):
        return tf.raw_ops.CudnnRNN(input=x, input_h=h, input_c=h, params=packed, is_training=False)[
            0
        ]

    fn, params = tf2jax.convert(function, X, floats(1, 4, 3))
    (layer,) = fn.layers(params).values()
    assert (layer.kind, layer.config["rnn_mode"], layer.params) == ("rnn", "lstm", tuple(params))


def test_a_tf1_loop_over_tensor_arrays(tmp_path):
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [None, 4, 3], "x")
            kernel, recurrent = (tf.constant(floats(3, 3), name=f"rnn/{name}") for name in "wu")
            zeros = tf.zeros([tf.shape(x)[0], 3])
            y, _ = looped(lambda x, h, c: (tf.tanh(x @ kernel + h @ recurrent), c), x, zeros, zeros)
            tf.identity(y, "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (layer,) = verified(*tf2jax.load(tmp_path / "model.pb", outputs="y"), np.asarray(X)).values()
    assert (layer.name, layer.config["cell"], layer.output_shape) == ("rnn", "simple", (2, 4, 3))
