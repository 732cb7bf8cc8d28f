"""Trainable params, training mode, and what works on `fn` as on any JAX function."""

import re

import jax
import numpy as np
import pytest

import tf2jax
from tests.stored import CLASSIFIER, SESSION, assert_close, recorded
from tf2jax import errors
from tf2jax._demo.drawings import draw
from tf2jax._demo.show import MODEL
from tf2jax._eval.jax_internals import leaf_equations

X = recorded(CLASSIFIER)["x"]


def test_the_models_own_flags_decide_whatever_the_arrays_went_through():
    fn, params = tf2jax.load(CLASSIFIER, function="__call__")
    params = jax.device_get(jax.jit(lambda p: p)(params)) | {"mine": np.zeros(2)}
    trainable, others = fn.split(params)
    assert set(trainable) == {"dense/kernel", "encoder.bias", "heads.0"}
    assert set(others) == {"calls", "mine"}


def test_a_tf1_graph_lists_its_trainable_variables():
    fn, params = tf2jax.load(SESSION / "v2", outputs=["probs", "count"])
    assert set(fn.split(params)[1]) == {"steps"}


@pytest.mark.parametrize(
    ("freeze", "left"),
    [
        ("dense", {"encoder.bias", "heads.0"}),
        (["dense/", "encoder"], {"heads.0"}),
        ("*.?", {"dense/kernel", "encoder.bias"}),
        (re.compile("kernel|bias"), {"heads.0"}),
    ],
)
def test_patterns_freeze(freeze, left):
    fn, params = tf2jax.load(CLASSIFIER)
    trainable, others = fn.split(params, freeze)
    assert set(trainable) == left
    assert (trainable | others).keys() == params.keys()


def test_a_pattern_that_matches_nothing_raises():
    fn, params = tf2jax.load(CLASSIFIER)
    with pytest.raises(errors.InputError, match=r"'dens' matches no param. Did you mean 'dense'"):
        fn.split(params, freeze=["encoder", "dens"])
    with pytest.raises(errors.InputTypeError, match="A pattern is a string"):
        fn.split(params, freeze=3)


def test_an_inference_export_says_that_it_has_no_training_mode():
    images = draw(np.arange(2), np.random.default_rng(0))
    with pytest.raises(errors.InputError, match="Only an inference graph"):
        tf2jax.load(MODEL, function="__call__")
    for options in ({}, {"function": "serve"}):
        fn, params = tf2jax.load(MODEL, **options)
        with pytest.raises(errors.InputError, match="Only an inference graph"):
            fn(params, images, training=True)


def test_mixed_precision_narrows_only_products():
    images = draw(np.arange(4), np.random.default_rng(0))
    exact, params = tf2jax.load(MODEL)
    mixed, _ = tf2jax.load(MODEL, mixed_precision=True)
    dtypes = {}
    for eqn in leaf_equations(jax.make_jaxpr(mixed)(params, images)):
        dtypes.setdefault(eqn.primitive.name, set()).update(v.aval.dtype.name for v in eqn.invars)
    assert dtypes["conv_general_dilated"] == dtypes["dot_general"] == {"bfloat16"}
    assert dtypes["add"] == dtypes["reduce_max"] == {"float32"}

    def gradient(fn):
        return jax.jit(jax.grad(lambda p: fn(p, images)[0]["logits"].sum()))(params)

    for got, want in zip(*(jax.tree.leaves(gradient(fn)) for fn in (mixed, exact)), strict=True):
        assert got.dtype == np.float32
        assert np.linalg.norm(got - want) < 0.1 * np.linalg.norm(want)


@pytest.mark.optimized
def test_checkpointing_and_donation():
    fn, params = tf2jax.load(CLASSIFIER, function="__call__")
    trainable, state = fn.split(params)

    def loss(trainable):
        return (fn(trainable | state, X)[0] ** 2).sum()

    gradients = jax.grad(jax.checkpoint(loss))(trainable)
    assert_close(gradients["dense/kernel"], recorded(CLASSIFIER)["kernel_gradient"])

    step = jax.jit(fn, static_argnames="training", donate_argnums=0)
    _, after = step(params, X, training=True, rng=jax.random.key(0))
    assert after["calls"] == 1
    assert params["calls"].is_deleted()
