"""What a second call with the same shapes need not do again."""

import pickle

import jax
import numpy as np
import pytest

import tf2jax
from tests.programs.support import COMPILATION, TRACE, recorded_events
from tests.stored import CLASSIFIER, RECURRENT, SESSION, assert_close

# What is written: the model, what to load of it, the width of its input, and static arguments.
WRITERS = {
    "a float in a loop": (RECURRENT, {}, 3, {}),
    "a counter": (CLASSIFIER, {"function": "__call__"}, 3, {"training": True}),
    "a TF1 reference": (SESSION / "saved_model", {"tags": "train"}, 6, {}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_jit_takes_back_the_params_that_it_returned_without_a_trace(name):
    path, choice, width, flags = WRITERS[name]
    x = np.ones((2, width), np.float32)
    fn, params = tf2jax.load(path, **choice)
    step, key = jax.jit(fn, static_argnames=list(flags)), jax.random.key(0)
    with recorded_events() as first:
        _, params = step(params, x, rng=key, **flags)
    with recorded_events() as second:
        step(params, x + 1, rng=key, **flags)
    assert {TRACE, COMPILATION} <= set(first)
    assert second == []


@pytest.mark.parametrize("part", [lambda fn: fn, lambda fn: fn.apply], ids=["fn", "apply"])
def test_jit_may_be_applied_anew_for_each_call(part):
    fn, params = tf2jax.load(CLASSIFIER, function="encoder.call")
    x = np.ones((2, 3), np.float32)
    jax.jit(part(fn))(params, x)
    with recorded_events() as events:
        jax.jit(part(fn))(params, x)
    assert events == []
    copied = pickle.loads(pickle.dumps(part(fn)))
    jax.tree.map(assert_close, copied(params, x), jax.jit(part(fn))(params, x))


def test_apply_is_a_method_that_a_subclass_can_extend():
    class Extended(tf2jax.AnnotatedFunction):
        def __call__(self, params, x):
            return super().__call__(params, 2 * x)

        def apply(self, params, x):
            return super().apply(params, x) + 1

    fn = Extended(lambda params, x: (x, params), None, None, None)
    assert [fn.apply({}, 1), fn.apply({}, 1)] == [3, 3]
    assert tf2jax.AnnotatedFunction.apply(fn, {}, 1) == 2
    assert tf2jax.AnnotatedFunction(fn.fn, None, None, None).apply.__name__ == "apply"


def test_a_plain_call_compiles_its_scan_once_and_uses_each_calls_numbers():
    fn, params = tf2jax.load(RECURRENT)
    xs = np.random.default_rng(0).standard_normal((40, 3), np.float32)
    fn(params, xs)
    halved = {key: value / 2 for key, value in params.items()}
    with recorded_events() as events:
        got = fn(halved, xs * 2)
    assert COMPILATION not in events
    jax.tree.map(assert_close, got, jax.jit(fn)(halved, xs * 2))


def test_a_plain_call_compiles_its_while_loop_once():
    fn, params = tf2jax.load(RECURRENT, function="halve")
    assert fn.apply(params, jax.device_put(np.float32(3 * 2.0**40))) == 0.75
    with recorded_events() as events:
        assert fn.apply(params, jax.device_put(np.float32(5 * 2.0**50))) == 0.625
    assert COMPILATION not in events
