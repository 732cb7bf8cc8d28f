"""An index whose titles are a string variable, as TensorFlow Recommenders exports it."""

import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.ops.sample import normal

QUERIES, TITLES = normal(4, 3), [f"film {i}".encode() for i in range(20)]
SPEC = tf.TensorSpec([None, 3], name="query")


class Index(tf.Module):
    def __init__(self):
        self.candidates = tf.Variable(normal(20, 3), name="candidates")
        self.titles = tf.Variable(TITLES, trainable=False, name="titles")

    @tf.function(input_signature=[SPEC], autograph=False)
    def serve(self, query):
        scores, rows = tf.math.top_k(tf.matmul(query, self.candidates, transpose_b=True), 2)
        return {
            "scores": scores,
            "titles": tf.gather(self.titles, rows),
            "best": tf.strings.upper(tf.gather_nd(self.titles, rows[:, :1])),
        }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    index, path = Index(), tmp_path_factory.mktemp("index")
    tf.saved_model.save(index, str(path), index.serve)
    return index, path


@pytest.fixture(params=["load", "convert"])
def model(request, saved):
    index, path = saved
    return tf2jax.load(path) if request.param == "load" else tf2jax.convert(index.serve, SPEC)


def assert_matches(got, index):
    want = index.serve(QUERIES)
    np.testing.assert_allclose(got["scores"], want["scores"], rtol=1e-5)
    for key in ("titles", "best"):
        assert type(got[key]) is np.ndarray
        assert got[key].tolist() == want[key].numpy().tolist()


def test_the_core_runs_under_jit_once(model, saved):
    (fn, params), traces = model, []

    @jax.jit
    def core(params, features):
        traces.append(None)
        return fn.core(params, features)

    for _ in range(2):
        results, params = core(pickle.loads(pickle.dumps(params)), fn.preprocess(QUERIES))
        assert_matches(fn.postprocess(results), saved[0])
    assert len(traces) == 1
    assert params["titles"].tolist() == TITLES

    renamed = params | {"titles": tf2jax.Strings([*TITLES[:-1], "other"])}
    core(renamed, fn.preprocess(QUERIES))
    assert len(traces) == 2


@pytest.mark.parametrize("kind", [tf2jax.Strings, list, lambda x: np.array(x, object), np.array])
def test_a_plain_call_takes_any_array_of_titles(model, saved, kind):
    fn, params = model
    assert_matches(fn.apply(params | {"titles": kind(TITLES)}, QUERIES), saved[0])
    assert set(fn.apply(params | {"titles": kind([b"x"] * 20)}, QUERIES)["titles"].flat) == {b"x"}


def test_it_is_trained_with_all_params_and_saved(saved, tmp_path):
    fn, params = tf2jax.load(saved[1])
    loss = jax.jit(jax.grad(lambda p: fn.core(p, fn.preprocess(QUERIES))[0]["scores"].sum()))
    params = jax.tree.map(lambda x, dx: x + dx, params, loss(params))
    params["titles"] = tf2jax.Strings(TITLES[::-1])
    tf2jax.save(tmp_path / "tuned", params, like=saved[1])
    assert_matches(fn.apply(params, QUERIES), tf.saved_model.load(str(tmp_path / "tuned")))


def test_strings_that_a_function_writes_leave_jit():
    mode = tf.Variable("cold", name="mode")
    fn, params = tf2jax.convert(lambda x: (mode.assign("warm"), x + 1)[1], np.float32(1))
    assert (params["mode"].name, params["mode"].item()) == ("mode:0", b"cold")
    assert (
        jax.jit(fn)(params, 1.0)[1]["mode"].item() == fn(params, 1.0)[1]["mode"].item() == b"warm"
    )


def test_strings_that_a_plain_call_changes_are_leaves_which_no_checkpointer_skips():
    seen = tf.Variable("", name="seen")
    fn, params = tf2jax.convert(lambda x: seen.assign(x), tf.TensorSpec([], tf.string))
    assert [x.item() for x in jax.tree.leaves(fn(params, "new")[1])] == [b"new"]


def test_a_changed_copy_is_not_taken_for_the_original():
    strings, first = tf2jax.Strings(["ab", "c"]), jax.jit(lambda x: len(x[0]))
    with pytest.raises(ValueError, match="read-only"):
        strings[0] = b"abc"
    copy = strings.copy()
    assert first(strings) == first(copy) == 2
    copy[0] = b"abc"
    assert [first(x) for x in (copy, strings[::-1], tf2jax.Strings(["a", "bc"]))] == [3, 1, 1]
