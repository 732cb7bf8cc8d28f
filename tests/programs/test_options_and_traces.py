"""No cache may answer with what was made under other options."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import tf2jax
from tests.checking.support import replaced_rule
from tests.stored import CLASSIFIER, RECURRENT, recorded

X = recorded(CLASSIFIER)["x"]
OPTION = "mixed_precision"


@pytest.fixture(scope="module")
def model():
    return tf2jax.load(CLASSIFIER, function="encoder.call")


@pytest.fixture(scope="module")
def is_mixed(model):
    """Tells from the numbers of a compiled function whether it saw the option."""
    fn, params = model
    compiled, exact = jax.jit(fn.apply), recorded(CLASSIFIER)["hidden"]
    return lambda f=compiled: bool(np.abs(np.asarray(f(params, X)) - exact).max() > 1e-4)


def on():
    return tf2jax.override_config(OPTION, True)


def scanned(f):
    def step(params, x):
        return params, f(params, x)

    return lambda params, x: jax.lax.scan(step, params, x[None])[1][0]


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, scanned])
def test_an_override_reaches_a_function_that_was_traced_before(model, is_mixed, wrap):
    wrapped = wrap(model[0].apply)
    assert not is_mixed(wrapped)
    with on():
        assert is_mixed(wrapped)
    assert not is_mixed(wrapped)


def test_so_does_an_update_from_another_thread_or_inside_an_override(is_mixed):
    with tf2jax.override_config("optimize", False), ThreadPoolExecutor(1) as other:
        assert not is_mixed()
        other.submit(tf2jax.update_config, OPTION, True).result()
        try:
            assert is_mixed()
        finally:
            tf2jax.update_config(OPTION, False)
    with on():
        tf2jax.update_config(OPTION, False)
        assert not is_mixed()


def test_a_stricter_check_applies_to_a_compiled_function(model):
    fn, params = model
    compiled, integers = jax.jit(fn.apply), np.ones((2, 3), np.int32)
    compiled(params, integers)
    with tf2jax.override_config("strict_dtype_check", True), pytest.raises(ValueError, match="int"):
        compiled(params, integers)


def test_a_bound_reaches_a_loop_whose_gradient_failed_and_worked_before():
    fn, params = tf2jax.load(RECURRENT, function="halve")
    gradient = jax.jit(jax.grad(lambda x: fn.apply(params, x)))
    with tf2jax.override_config("max_loop_iterations", 8):
        assert gradient(10.0) == 1 / 16
    with pytest.raises(tf2jax.errors.GradientError):
        gradient(10.0)


def test_a_rule_that_is_folded_on_the_host_sees_each_option(model):
    fn, params = model
    on_host = {key: np.asarray(value) for key, value in params.items()}
    with replaced_rule("Tanh", lambda x: x * 0 + tf2jax.get_config("strict_dtype_check")):
        assert not fn.apply(on_host, X).any()
        with tf2jax.override_config("strict_dtype_check", True):
            assert fn.apply(on_host, X).all()


def test_sixteen_threads_share_a_compiled_function(is_mixed):
    together = threading.Barrier(16, timeout=120)

    def work(wanted):
        with on() if wanted else contextlib.nullcontext():
            together.wait()
            return {(tf2jax.get_config(OPTION), is_mixed()) for _ in range(20)}

    with ThreadPoolExecutor(16) as pool:
        seen = list(pool.map(work, [False, True] * 8))
    assert seen == [{(False, False)}, {(True, True)}] * 8


@pytest.mark.parametrize("first", [False, True])
def test_tasks_that_take_turns_share_a_function_and_trace_it_once_each(model, is_mixed, first):
    traces = []

    @jax.jit
    def compiled(params, x):
        traces.append(tf2jax.get_config(OPTION))
        return model[0].apply(params, x)

    async def work(wanted):
        seen = set()
        with on() if wanted else contextlib.nullcontext():
            for _ in range(4):
                await asyncio.sleep(0)
                seen.add((tf2jax.get_config(OPTION), is_mixed(compiled), is_mixed(compiled)))
        return seen

    async def main():
        return await asyncio.gather(work(first), work(not first))

    assert asyncio.run(main()) == [{(first,) * 3}, {(not first,) * 3}]
    assert sorted(traces) == [False, True]
    assert not is_mixed(compiled)


def test_a_task_keeps_the_override_in_which_it_began(is_mixed):
    async def child():
        return tf2jax.get_config(OPTION), is_mixed()

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        with on():
            task = loop.create_task(child())
        assert not is_mixed()
        assert loop.run_until_complete(task) == (True, True)
        assert not is_mixed()


def test_an_override_does_not_follow_a_task_into_a_thread(is_mixed):
    async def main():
        with on():
            return await asyncio.to_thread(lambda: (tf2jax.get_config(OPTION), is_mixed()))

    assert asyncio.run(main()) == (False, False)
