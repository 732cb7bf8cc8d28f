"""`fn.train_mode` without TensorFlow, against one recorded call of a live Keras model."""

import jax
import numpy as np
import pytest

import tf2jax
from tests.stored import CLASSIFIER, KERAS_EXPORT, assert_close, recorded
from tf2jax import errors

WANT = recorded(KERAS_EXPORT)


def assert_follows_keras(train, params):
    def loss(params):
        outputs, after = train(params, WANT["image"])
        return (outputs["output_0"] ** 2).mean(), (outputs["output_0"], after)

    gradients, (logits, after) = jax.jit(jax.grad(loss, has_aux=True))(params)
    assert_close(logits, WANT["logits"])
    assert_close(gradients["conv/kernel"], WANT["gradient"])
    assert_close(after["norm/moving_variance"], WANT["variance"])


@pytest.mark.parametrize("scalar", [float, np.array, jax.numpy.array])
def test_an_export(scalar):
    fn, params = tf2jax.load(KERAS_EXPORT)
    assert_follows_keras(fn.train_mode(scalar(0.99)), params)


def test_a_module_from_jax(tmp_path):
    stem, _ = tf2jax.load(KERAS_EXPORT, outputs="conv")

    def model(p, image):
        x = stem.apply(p, image)["conv"] - p["norm/moving_mean"]
        x = x * (jax.lax.rsqrt(p["norm/moving_variance"] + 1e-3) * p["norm/gamma"]) + p["norm/beta"]
        return jax.nn.relu(x).mean((1, 2)) @ p["logits/kernel"] + p["logits/bias"]

    tf2jax.save_function(tmp_path, model, tf2jax.load(KERAS_EXPORT)[1], WANT["image"])
    with pytest.raises(errors.UnsupportedError, match="convert_custom_gradient=False"):
        tf2jax.load(tmp_path)[0].train_mode(0.99)
    fn, params = tf2jax.load(tmp_path, convert_custom_gradient=False)
    assert_follows_keras(fn.train_mode(0.99), params)


def test_second_derivatives():
    fn, params = tf2jax.load(KERAS_EXPORT, outputs="norm")
    stem, _ = tf2jax.load(KERAS_EXPORT, outputs="conv")
    train, image = fn.train_mode(0.99), WANT["image"][:2]

    def by_hand(params, image):
        x = stem.apply(params, image)["conv"]
        return {"norm": jax.nn.standardize(x, (0, 1, 2), epsilon=1e-3)}

    def curvature(function):
        gradient = jax.grad(lambda image: (function(params, image)["norm"] ** 3).mean())
        return jax.jit(lambda: jax.jvp(gradient, (image,), (image[::-1],))[1])()

    np.testing.assert_allclose(curvature(train.apply), curvature(by_hand), atol=1e-5)


def test_a_model_with_nothing_to_change_says_so():
    assert "nothing has changed" in repr(tf2jax.load(CLASSIFIER)[0].train_mode())


def test_a_second_call_keeps_the_settings_that_it_leaves_out():
    fn, _ = tf2jax.load(KERAS_EXPORT)
    text = repr(fn.train_mode(0.9, {"norm": 0.25}).train_mode(0.5))
    assert "momentum 0.5" in text and "rate 0.25" in text


def test_a_function_in_train_mode_is_not_saved(tmp_path):
    fn, params = tf2jax.load(KERAS_EXPORT)
    with pytest.raises(tf2jax.errors.InputError, match="each batch's own statistics"):
        tf2jax.save_function(tmp_path / "model", fn.train_mode(0.9), params)
