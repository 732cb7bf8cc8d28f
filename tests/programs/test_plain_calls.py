"""A call outside `jit` is compiled, and still has TensorFlow's shapes and errors."""

import gc

import jax
import numpy as np
import pytest

import tf2jax
from tests.built import FLOAT, Model
from tests.programs.support import COMPILATION, TRACE, recorded_events
from tests.stored import CLASSIFIER, assert_close
from tf2jax._api.compiled import MAX_SIGNATURES, Compiled
from tf2jax.errors import InputError, InvalidArgumentError, MissingInputError

INT, LONG, BOOL = map(np.dtype, (np.int32, np.int64, bool))
X = np.ones((2, 3), np.float32)


def loaded(folder, body, dtype=FLOAT):
    model = Model(shape=(-1,))
    model.add("Placeholder", name="n", dtype=INT, shape=())
    model.add("Identity", body(model), name="y", T=dtype)
    (path := folder / "graph.pb").write_bytes(model.graph.SerializeToString())
    fn, params = tf2jax.load(path, inputs=["x", "n"], outputs="y")
    return lambda x, n: fn.apply(params, np.float32(x), np.asarray(n, np.int32))["y"]


def test_it_is_one_program_that_later_calls_find_again():
    fn, params = tf2jax.load(CLASSIFIER, function="encoder.call")
    with recorded_events() as first:
        want, returned = fn(params, X)
    with recorded_events() as later:
        got = [fn.apply(params, X), fn(params, X + 0)[0], fn(params, X.tolist())[0]]
    assert first.count(COMPILATION) == 1 and later == []
    assert all(returned[key] is params[key] for key in params)
    for each in got:
        assert_close(each, want)


def test_a_later_call_still_checks_its_arguments():
    fn, params = tf2jax.load(CLASSIFIER, function="encoder.call")
    key = next(iter(params))
    fn(params, X), fn(params, X)
    with pytest.raises(MissingInputError):
        fn({}, X)
    with pytest.raises(InputError, match="incompatible input shape"):
        fn({**params, key: np.zeros(99, np.float32)}, X)
    with pytest.raises(InputError, match="rng must be"):
        fn(params, X, rng=3)
    assert_close(
        fn({k: np.asarray(v, np.float64) for k, v in params.items()}, X)[0], fn(params, X)[0]
    )


def test_a_size_that_the_data_decide_is_exact_and_is_not_compiled_again(tmp_path):
    def positives(model):
        return model.add("Where", model.floats("Greater", "x", model.const(0)), T=BOOL)

    call = loaded(tmp_path, positives, LONG)
    assert call([1, -1, 1], 0).tolist() == [[0], [2]]
    with recorded_events() as events:
        assert call([-1, -1, 1], 0).tolist() == [[2]]
    assert COMPILATION not in events


def test_an_input_that_decides_a_shape_is_built_in(tmp_path):
    def counted(model):
        return model.add("Range", model.const(0, INT), "n", model.const(1, INT), Tidx=INT)

    call = loaded(tmp_path, counted, INT)
    assert [call([], n).tolist() for n in (2, 3)] == [[0, 1], [0, 1, 2]]
    with recorded_events() as events:
        assert call([], 2).tolist() == [0, 1]
    assert events == []


@pytest.mark.parametrize("has_checks", [True, False])
def test_an_error_has_its_own_type_and_names_its_node(tmp_path, has_checks):
    with tf2jax.override_config("runtime_checks", has_checks):
        call = loaded(
            tmp_path, lambda m: m.add("Gather", "x", "n", Tparams=FLOAT, Tindices=INT, name="g")
        )
    assert call([4, 5], 1) == 5
    with pytest.raises(InvalidArgumentError, match="node 'g'"):
        call([4, 5], 2)
    assert call([4, 5], 0) == 4


def test_only_so_many_programs_are_kept(tmp_path):
    def count():
        gc.collect()
        return sum(type(x) is Compiled for x in gc.get_objects())

    call, before = loaded(tmp_path, lambda model: "x"), count()
    for size in range(MAX_SIGNATURES + 9):
        call(np.zeros(size), 0)
    assert count() - before == MAX_SIGNATURES


def test_a_gradient_outside_jit_is_traced_once():
    fn, params = tf2jax.load(CLASSIFIER, function="encoder.call")
    gradient = jax.grad(lambda params: fn.apply(params, X).sum())
    want = jax.jit(gradient)(params)
    gradient(params)
    with recorded_events() as events:
        got = gradient(params)
    assert COMPILATION not in events
    jax.tree.map(assert_close, got, want)


def test_a_limit_on_files_does_not_retrace_other_functions():
    other = jax.jit(lambda x: x + 1)
    other(X)
    with recorded_events() as events, tf2jax.override_config("max_archive_members", 5):
        other(X)
    assert TRACE not in events
