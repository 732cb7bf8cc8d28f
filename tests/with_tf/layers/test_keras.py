"""Each layer of Keras 2 and 3 is one layer of ours, with all of its weights and with its name."""

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from jax.experimental import jax2tf

import tf2jax
from tests.with_tf.layers.support import converted, floats, found, renamed, variable, verified
from tf2jax._api.layer_search import Search
from tf2jax._passes.layers.search import find_layers

both = pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
ROWS, SEQUENCES, IMAGES = floats(3, 4), floats(2, 7, 4), floats(2, 6, 6, 4)
MASK = np.array([[1, 1, 0, 1, 0, 0, 0], [0, 1, 1, 1, 1, 1, 1]], bool)

LAYERS = [
    ("dense", "Dense", {"units": 3, "activation": "gelu"}, SEQUENCES),
    ("dense", "Dense", {"units": 1, "activation": "swish", "use_bias": False}, ROWS),
    (
        "dense",
        "EinsumDense",
        {"equation": "abc,cde->abde", "output_shape": (7, 2, 3), "bias_axes": "de"},
        SEQUENCES,
    ),
    (
        "conv",
        "Conv1D",
        {"filters": 2, "kernel_size": 2, "dilation_rate": 2, "padding": "same"},
        SEQUENCES,
    ),
    ("conv", "Conv2D", {"filters": 2, "kernel_size": 3, "groups": 2, "activation": "relu"}, IMAGES),
    (
        "conv",
        "DepthwiseConv1D",
        {"kernel_size": 3, "dilation_rate": 2, "depth_multiplier": 2},
        SEQUENCES,
    ),
    ("conv", "DepthwiseConv1D", {"kernel_size": 3, "strides": 2}, SEQUENCES),
    ("conv", "SeparableConv1D", {"filters": 2, "kernel_size": 3, "activation": "tanh"}, SEQUENCES),
    ("conv", "SeparableConv2D", {"filters": 2, "kernel_size": 3, "strides": 2}, IMAGES),
    ("conv", "Conv1DTranspose", {"filters": 2, "kernel_size": 2, "strides": 3}, SEQUENCES),
    (
        "conv",
        "Conv2DTranspose",
        {"filters": 2, "kernel_size": 3, "strides": 2, "padding": "same"},
        IMAGES,
    ),
    ("batch_norm", "BatchNormalization", {}, ROWS),
    ("batch_norm", "BatchNormalization", {"axis": 1}, SEQUENCES),
    ("batch_norm", "BatchNormalization", {"scale": False}, IMAGES),
    ("batch_norm", "BatchNormalization", {"scale": False, "center": False}, SEQUENCES),
    ("layer_norm", "LayerNormalization", {}, SEQUENCES),
    ("layer_norm", "LayerNormalization", {"axis": (1, 2), "center": False}, SEQUENCES),
    ("layer_norm", "LayerNormalization", {"axis": 1, "epsilon": 1e-12}, SEQUENCES),
    ("group_norm", "GroupNormalization", {"groups": 2}, IMAGES),
    ("group_norm", "GroupNormalization", {"groups": -1}, IMAGES),
    ("embedding", "Embedding", {"input_dim": 5, "output_dim": 3}, np.int32([[0, 4]])),
    ("pool", "AveragePooling1D", {"pool_size": 3, "padding": "same"}, SEQUENCES),
    ("pool", "GlobalMaxPooling2D", {}, IMAGES),
    ("activation", "PReLU", {"shared_axes": [1]}, SEQUENCES),
    ("activation", "Activation", {"activation": "hard_sigmoid"}, ROWS),
    ("rnn", "LSTM", {"units": 4, "return_sequences": True, "return_state": True}, SEQUENCES),
    (
        "rnn",
        "LSTM",
        {"units": 3, "recurrent_activation": "hard_sigmoid", "recurrent_dropout": 0.1},
        SEQUENCES,
    ),
    (
        "rnn",
        "LSTM",
        {"units": 3, "unroll": True, "go_backwards": True, "return_sequences": True},
        SEQUENCES,
    ),
    ("rnn", "GRU", {"units": 4, "go_backwards": True}, SEQUENCES),
    (
        "rnn",
        "GRU",
        {"units": 3, "reset_after": False, "use_bias": False, "unroll": True},
        SEQUENCES,
    ),
    ("rnn", "SimpleRNN", {"units": 4, "return_sequences": True}, SEQUENCES),
    ("rnn", "ConvLSTM1D", {"filters": 2, "kernel_size": 3, "strides": 2}, IMAGES),
]


def whole(function, *args, **options):
    """The one layer of a function, which must read all of its floats."""
    fn, params = converted(function, *args)
    layers = verified(fn, params, *args, **options)
    assert (list(layers), layers.other_params) == (["mine"], []), layers
    assert renamed(fn).layers(params).other_params == []
    return layers["mine"]


@pytest.mark.parametrize(
    "library", [pytest.param(tf_keras, marks=pytest.mark.slow), keras], ids=["keras2", "keras3"]
)
@pytest.mark.parametrize(("kind", "name", "options", "x"), LAYERS, ids=[row[1] for row in LAYERS])
def test_a_layer(library, kind, name, options, x):
    theirs = getattr(library.layers, name)(**options, name="mine")
    ours = whole(lambda x: theirs(x, training=False) if kind == "rnn" else theirs(x), x)
    assert (ours.kind, ours.within) == (kind, ())
    assert ours.output_shape == tuple(tf.nest.flatten(theirs(x))[0].shape)


@both
@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize(("name", "is_zeroed"), [("LSTM", False), ("GRU", True)])
def test_a_mask_and_an_initial_state(library, name, is_zeroed):
    theirs = getattr(library.layers, name)(4, return_sequences=True, go_backwards=True, name="mine")
    theirs.zero_output_for_mask = is_zeroed
    count = 1 + (name == "LSTM")
    ours = whole(
        lambda x, mask, h: theirs(x, mask=mask, initial_state=[h, -h][:count]),
        SEQUENCES,
        MASK,
        floats(2, 4),
    )
    assert (ours.config["masking"], ours.config["reverse"]) == (
        "zeros" if is_zeroed else "repeat",
        True,
    )


@both
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("heads", [1, 2])
def test_multi_head_attention(library, training, heads):
    theirs = library.layers.MultiHeadAttention(heads, 3, 5, dropout=0.25, name="mine")

    def function(x, memory, mask):
        return theirs(x, memory, attention_mask=mask[:, None], training=training)

    ours = whole(function, floats(2, 3, 6), SEQUENCES, MASK)
    assert [ours.config[key] for key in ("heads", "key_depth", "value_depth")] == [heads, 3, 5]
    assert not training or ours.layers["dropout"].config["rate"] == 0.25


@both
@pytest.mark.parametrize("x", [ROWS, IMAGES], ids=["rows", "images"])
def test_training(library, x):
    norm = library.layers.BatchNormalization(momentum=0.9, name="mine")
    assert whole(lambda x: norm(x, training=True), x).config["momentum"] == 0.9
    dropout = library.layers.Dropout(0.25, name="mine")
    assert whole(lambda x: dropout(x, training=True), x).config["rate"] == 0.25


def test_the_trace_of_a_dropout():
    dropout, other = tf_keras.layers.Dropout(0.5), tf_keras.layers.Identity(name="backdrop")
    (layer,) = found(lambda x: other(dropout(x)), ROWS)
    assert (layer.name, layer.config) == (dropout.name, {"training": False, "rate": None})


def test_mixed_precision():
    theirs = keras.layers.Conv2D(2, 3, dtype="mixed_float16", name="mine")
    assert whole(theirs, IMAGES, tolerance=5e-3).dtype == np.float16


@both
def test_symbolic_sizes(library):
    layers = library.layers
    x = library.Input((None, 4))
    y = layers.LayerNormalization()(layers.Conv1D(6, 3, dilation_rate=2, padding="same")(x))
    y = layers.LSTM(3)(layers.Dense(4)(layers.MultiHeadAttention(2, 3)(y, y)))
    fn, params = tf2jax.convert(tf.function(library.Model(x, y)), tf.TensorSpec([None, None, 4]))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2 * t, 4"), np.float32)
    graph = Search(fn.fn, fn.fn.traces[0], params).typed([spec])
    listed = [layer for layer in find_layers(graph, params, 1) if layer.weights]
    assert [layer.kind for layer in listed] == ["conv", "layer_norm", "attention", "dense", "rnn"]
    assert [layer.output_shape[:-1] for layer in listed] == [spec.shape[:2]] * 4 + [spec.shape[:1]]


def test_the_module_of_a_jax_export():
    shapes = [(5, 4), (3, 4, 4), (2, 4, 4), (4,), (4,), (4, 2)]

    def model(ids, table, kernel, spread, scale, bias, head):
        numbers = {"dimension_numbers": ("NWC", "WIO", "NWC")}
        x = jax.lax.conv_general_dilated(table[ids], kernel, [2], "SAME", **numbers) + bias
        x = jax.lax.conv_transpose(jax.nn.gelu(x), spread, [2], "VALID", **numbers)
        x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 1), (1, 2, 1), "VALID")
        mean = x.mean(-1, keepdims=True)
        x = (x - mean) * jax.lax.rsqrt(((x - mean) ** 2).mean(-1, keepdims=True) + 0.1) * scale
        return jax.lax.fori_loop(0, 2, lambda _, y: jax.jit(jax.numpy.sin)(y), x.mean(1) @ head)

    weights, function = [variable(*shape) for shape in shapes], jax2tf.convert(model)
    layers = found(lambda ids: function(ids, *weights), np.int32([[0, 4, 2, 1, 1, 3]] * 2))
    listed = "embedding conv activation conv pool layer_norm pool dense"
    assert [layer.kind for layer in layers] == listed.split()
