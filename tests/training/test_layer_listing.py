"""`fn.layers` on stored models, without TensorFlow."""

import numpy as np
import pytest

import tf2jax
from tests.stored import CLASSIFIER, assert_close, recorded
from tf2jax import errors
from tf2jax._api.layer_search import Search
from tf2jax._demo.show import MODEL

TABLE = """\
name                  kind         output shape    weights
edges                 conv (relu)  [?, 14, 14, 8]       80
max_pooling2d         pool (max)   [?, 7, 7, 8]
corners               conv (relu)  [?, 5, 5, 16]     1,168
global_max_pooling2d  pool (max)   [?, 16]
scores                dense        [?, 4]               68"""


def test_the_listing_prints_as_a_table():
    fn, params = tf2jax.load(MODEL)
    assert str(fn.layers(params)) == TABLE


def test_a_record():
    fn, params = tf2jax.load(MODEL)
    layer = fn.layers(params, np.zeros((5, 16, 16, 1), np.float32))["corners"]
    assert (layer.name, layer.kind, layer.output_shape) == ("corners", "conv", (5, 5, 5, 16))
    assert [params[key].shape for key in layer.params] == [(3, 3, 8, 16), (16,)]
    assert (layer.config["strides"], layer.config["padding"], layer.layers) == ((1, 1), "VALID", {})


def test_params_in_no_layer_are_named():
    fn, params = tf2jax.load(CLASSIFIER, outputs="squash")
    layers = fn.layers(params)
    del layers["dense"]
    assert "In no layer: 16 of 16 weights, in ['dense/kernel', 'encoder.bias']." in str(layers)


def test_a_layer_is_cut_in_each_trace():
    fn, params = tf2jax.load(CLASSIFIER, function="__call__", outputs="tanh")
    want = recorded(CLASSIFIER)
    for training in (False, True):
        assert_close(fn.apply(params, want["x"], training=training)["tanh"], want["hidden"])


def test_wrong_arguments():
    fn, params = tf2jax.load(MODEL)
    with pytest.raises(errors.InputTypeError, match="params must be a dict"):
        fn.layers(np.zeros(3))
    with pytest.raises(errors.MissingInputError, match="Some parameters are missing"):
        fn.layers({})
    with pytest.raises(errors.InputError, match="shape"):
        fn.layers(params, np.zeros((5, 3), np.float32))


def test_nothing_else_looks_for_layers(monkeypatch):
    monkeypatch.delattr(Search, "run")
    fn, params = tf2jax.load(MODEL, outputs=["edges/Relu", "shapes/corners/Relu:0"])
    assert len(fn.split(params, freeze=["*edges*", next(iter(params))])[0]) == 2
