"""Loops, state and custom gradients of a SavedModel, without TensorFlow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.stored import RECURRENT, assert_close, recorded
from tf2jax import errors

TF = recorded(RECURRENT)
XS = TF["xs"]


@pytest.fixture(scope="module")
def model():
    return tf2jax.load(RECURRENT)


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit])
def test_values_and_writes(model, wrap):
    states, after = wrap(model[0])(model[1], XS)
    assert_close(states, TF["states"])
    assert_close(after["mean"], TF["mean"])


def kernel_gradient(fn, params):
    return jax.jit(jax.grad(lambda p: jnp.sum(fn(p, XS)[0] ** 2)))(params)["kernel"]


def test_the_stored_gradient_is_used_unless_it_is_turned_off(model):
    assert_close(kernel_gradient(*model), TF["kernel_gradient"])
    natural = kernel_gradient(*tf2jax.load(RECURRENT, convert_custom_gradient=False))
    assert np.abs(natural - TF["kernel_gradient"]).max() > 0.1


def test_a_counted_loop_is_a_scan_of_any_length(model):
    short, long = (str(jax.make_jaxpr(model[0])(model[1], np.tile(XS, (n, 1)))) for n in (20, 90))
    assert "scan[" in short
    assert "while[" not in short
    assert short.count("\n") == long.count("\n")


def test_the_length_can_be_symbolic(model):
    fn, params = model
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("length, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda xs: fn(params, xs)[0]))(spec)
    assert_close(exported.call(XS), TF["states"])


def test_it_can_be_the_body_of_a_scan(model):
    fn, params = model
    last, _ = lax.scan(lambda p, xs: fn(p, xs)[::-1], params, np.stack([XS, XS]))
    assert_close(last["mean"], TF["mean"] * (1 + 0.9 ** len(XS)))


def halve(**options):
    fn, params = tf2jax.load(RECURRENT, function="halve", **options)
    return lambda x: fn(params, x)[0]


def test_an_unbounded_loop_has_every_mode_but_reverse():
    assert_close(jax.jit(jax.vmap(halve()))(jnp.array([0.5, 6.0])), [0.5, 0.75])
    assert_close(jax.jit(jax.jacfwd(halve()))(6.0), 0.125)
    with pytest.raises(errors.GradientError, match=r"'halving'.*max_loop_iterations"):
        jax.jit(jax.grad(halve()))(6.0)


def test_an_unbounded_loop_is_differentiated_outside_jit():
    assert_close(jax.grad(halve())(6.0), 0.125)


def test_an_option_bounds_a_loop_and_one_too_low_refuses_only_the_gradient():
    both = jax.jit(jax.value_and_grad(halve(max_loop_iterations=4)))
    assert_close(both(6.0), [0.75, 0.125])
    assert jax.jit(halve(max_loop_iterations=4))(96.0) == 0.75
    assert_raises_when_compiled(both, 96.0, match="max_loop_iterations=4")


def test_the_gradient_of_a_batch_of_loops_that_stop_at_different_steps():
    fn, params = tf2jax.load(RECURRENT, function="halve", max_loop_iterations=8)
    total = jax.grad(lambda xs: jax.vmap(lambda x: fn(params, x)[0])(xs).sum())
    assert_close(jax.jit(total)(np.float32([0.5, 3, 20])), [1, 1 / 4, 1 / 32])
