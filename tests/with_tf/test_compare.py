import functools
import os
import subprocess
import sys
import unittest

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf

import tf2jax
from tests.checking.support import planted, run_command
from tests.stored import CLASSIFIER, SESSION
from tf2jax import errors, test_util
from tf2jax._check.tensorflow import setup
from tf2jax.test_util import assert_equivalent, compare

X = np.random.default_rng(0).standard_normal((3, 4), np.float32)


def statuses(report):
    return {(tensor.kind, tensor.name): tensor.status for tensor in report.tensors}


class Dense(tf.Module):
    def __init__(self, size=4, dtype=np.float32):
        values = np.random.default_rng(size).standard_normal((size, size)) / size**0.5
        self.kernel = tf.Variable(values.astype(dtype), name="kernel")

    def __call__(self, x, scale=1.0):
        return tf.tanh(x @ self.kernel) * scale


@pytest.mark.parametrize(
    ("path", "options"),
    [
        (CLASSIFIER, {"signature": "tokens"}),
        (CLASSIFIER, {"function": "__call__"}),
        (CLASSIFIER, {"function": "encoder.call"}),
        (CLASSIFIER, {"function": "nested"}),
        (SESSION / "saved_model", {}),
        (SESSION / "v1", {"outputs": "logits"}),
        (SESSION / "frozen.pb", {"inputs": "hidden"}),
    ],
)
def test_stored_models(path, options):
    report = assert_equivalent(path, grad=True, **options)
    assert {tensor.status for tensor in report.tensors} == {"match"}
    assert "input gradient" in {tensor.kind for tensor in report.tensors}


def test_a_restored_object_runs_its_signature():
    assert list(assert_equivalent(tf.saved_model.load(str(CLASSIFIER))).inputs) == ["scale", "x"]


def test_a_cut_inside_of_a_function_is_refused():
    with pytest.raises(errors.InputError, match="inside of a function"):
        compare(CLASSIFIER, outputs="squash")


def test_state_of_a_session():
    report = compare(SESSION / "saved_model", tags="train")
    assert statuses(report) == {("output", "count"): "match", ("state", "steps"): "match"}


def test_a_keras_model_with_made_up_inputs():
    import keras

    keras.utils.set_random_seed(0)
    tokens = keras.Input((None,), dtype="int32")
    hidden = keras.layers.Dropout(0.5)(keras.layers.Embedding(7, 4)(tokens))
    model = keras.Model(tokens, keras.layers.Dense(2)(hidden))
    report = assert_equivalent(model, grad=True)
    assert list(report.inputs.values()) == ["int32[3, 8], integers in [0, 7) (seed 0)"]
    assert sum(tensor.kind == "param gradient" for tensor in report.tensors) == 3


def test_keywords_tensors_and_complex_gradients():
    def function(b, *, a):
        return {"z": tf.complex(a, b) * tf.complex(b, 2 * a), "y": [a - b]}

    report = assert_equivalent(function, tf.constant(X), kwargs={"a": X[::-1]}, grad=True)
    assert [tensor.name for tensor in report.tensors] == ["y/0", "z", "b", "a"]


def test_variables_are_restored_and_their_gradient_stops_at_a_write():
    average = tf.Variable([1.3, 2.1, 0.2, 0.7], name="average")
    generator = tf.random.Generator.from_seed(1)

    def function(x):
        before = average * 2
        average.assign(0.9 * average + 0.1 * x[0])
        return before + average * x + generator.uniform([4])

    report = assert_equivalent(function, X, grad=True)
    assert set(statuses(report).values()) == {"match"} and len(report.tensors) == 5
    np.testing.assert_array_equal(average, np.float32([1.3, 2.1, 0.2, 0.7]))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_deep_model_passes(dtype):
    layer = Dense(32, tf.as_dtype(dtype).as_numpy_dtype)

    def deep(x):
        x = tf.cast(x, dtype)
        for _ in range(30 if dtype == "float32" else 4):
            x = layer(x) * 1.5
        return tf.cast(x, tf.float32)

    assert compare(deep, tf.TensorSpec([None, 32]), grad=True)
    with planted("Tanh", lambda x: x * (1.001 if dtype == "float32" else 1.1)):
        assert compare(deep, tf.TensorSpec([None, 32])).status == "mismatch"


def test_cancellation_needs_the_measured_noise():
    def function(x):
        return tf.reduce_sum(tf.exp(x), 1) - tf.reduce_sum(tf.exp(x * 1.0001), 1)

    spec = tf.TensorSpec([8, 300])
    assert compare(function, spec)
    assert not compare(function, spec, rtol=1e-5)


def test_randomness_is_never_a_match():
    def noisy(x):
        return {"plain": x * 2, "noisy": x + tf.cast(tf.random.uniform([]) < 1e-4, tf.float32)}

    with pytest.warns(UserWarning, match=r"'noisy': not comparable: .*\(RandomUniform\)"):
        report = assert_equivalent(noisy, X, grad=True)
    assert list(statuses(report).values()) == ["not comparable", "match", "match"]
    with pytest.raises(AssertionError, match="No output could be compared"):
        assert_equivalent(lambda x: x + 0 * tf.random.normal([]), X)


def test_randomness_travels_through_variables_loops_and_predicates():
    held = tf.Variable(0.0, name="held")

    def function(x):
        early = held + x
        held.assign(tf.random.normal([]))
        swapped = tf.while_loop(
            lambda *_: True, lambda a, b: (b, a), (x, held + x), maximum_iterations=3
        )
        return early, swapped[0], tf.cond(held > 0, lambda: x, lambda: -x)

    found = list(statuses(compare(function, X)).values())
    assert found == ["match", "not comparable", "not comparable", "not comparable"]


def test_dropout_that_is_off_is_compared():
    def function(x, rate, training):
        return tf.nn.dropout(x, rate), tf.cond(
            training, lambda: tf.random.normal([3, 4]), lambda: x
        )

    report = compare(function, X, np.float32(0), np.bool_(False))
    assert list(statuses(report).values()) == ["match", "match"]


def test_outputs_whose_size_the_data_decide():
    report = assert_equivalent(lambda x: tf.boolean_mask(tf.exp(x), x > 0), X, grad=True)
    assert set(statuses(report).values()) == {"match"} and len(report.tensors) == 2


def test_a_lookup_table_is_restored():
    table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0)

    def function(keys, x):
        with tf.control_dependencies([before := table.lookup(keys)]):
            table.insert(keys, x)
        return before + x

    assert_equivalent(function, np.int32([1, 2, 3, 4]), X[0], grad=True, jit=False)
    assert table.size() == 0


def test_a_literal_chooses_the_trace():
    report = compare(CLASSIFIER, function="__call__", kwargs={"training": True})
    assert statuses(report) == {("output", "output"): "not comparable", ("state", "calls"): "match"}
    assert report.status == "unchecked"


@pytest.mark.parametrize("function", [lambda x: x[:0], lambda x: None])
def test_an_empty_comparison_fails(function):
    assert compare(function, X).status == "unchecked"


def test_where_tensorflow_has_no_gradient():
    report = assert_equivalent(lambda x, y: x * tf.stop_gradient(y), X, X, grad=True)
    assert statuses(report)["input gradient", "y"] == "not comparable"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.image.adjust_hue(x[None, :, :3], 0.1),
        tf.stop_gradient,
        lambda x: tf.argmax(x, output_type=tf.int32),
    ],
    ids=["no gradient function", "stopped", "integer output"],
)
def test_a_gradient_check_that_compares_no_gradient_does_not_pass(function, tmp_path):
    for how in ("record", "against"):
        report = compare(function, X, grad=True, **{how: tmp_path / "recording"})
        assert report.status == "unchecked" and "no gradient could be compared" in str(report)
    assert compare(function, X)


def test_inputs_that_tensorflow_refuses():
    report = compare(lambda i: tf.gather([1.0], i), np.int32(5))
    assert report.status == "unchecked" and "is not in [0, 1)" in report.notes[0]


def test_a_port_by_hand():
    model = Dense()
    kernel = model.kernel.numpy()
    assert compare(model.__call__, X, jax_fn=lambda x: jnp.tanh(x @ kernel), grad=True)
    assert not compare(model, X, jax_fn=lambda x: jnp.tanh(x @ kernel * 1.001))
    assert "dtype float16" in str(compare(model, X, jax_fn=lambda x: x.astype("float16")))
    with pytest.raises(errors.InputError, match="returns"):
        compare(model, X, jax_fn=lambda x: (x, x))


def test_a_port_of_what_does_not_convert():
    def function(x):
        return tf.numpy_function(np.sin, [x], tf.float32)

    assert compare(function, X, jax_fn=jnp.sin)
    with pytest.raises(errors.UnsupportedError, match="PyFunc"):
        compare(function, X)


def test_tuned_params(tmp_path):
    _, params = tf2jax.load(CLASSIFIER)
    tuned = {key: value * 1.01 for key, value in params.items()}
    tf2jax.save(tmp_path / "tuned", tuned, like=CLASSIFIER)
    assert compare(tmp_path / "tuned", params=tuned)
    assert not compare(CLASSIFIER, params=tuned)
    with pytest.raises(errors.InputError, match="None of the params"):
        compare(CLASSIFIER, params={"params": tuned})


def test_a_recording_of_a_live_model(tmp_path):
    def function(x, text):
        return tf.cast(x, tf.bfloat16) * 3, tf.identity(text)

    inputs, path = (X, np.array([b"a\0", b""], object)), tmp_path / "recording"
    assert compare(function, *inputs, record=path)
    assert "as recorded in" in assert_equivalent(function, *inputs, against=path).reference
    for options, message in (({"grad": True}, "no gradients"), ({"nodes": True}, "no inner")):
        with pytest.raises(errors.InputError, match=message):
            compare(function, *inputs, against=path, **options)
    with pytest.raises(errors.InputError, match="another model"):
        compare(lambda x, text: (tf.cast(x, tf.bfloat16) * 4, text), *inputs, against=path)


def test_a_failed_check_keeps_the_earlier_recording(tmp_path):
    (tmp_path / "recording").write_text("earlier")
    assert not compare(lambda i: tf.gather([1.0], i), np.int32(5), record=tmp_path / "recording")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_module_for_another_platform_never_runs_in_tensorflow(monkeypatch, tmp_path):
    def built_for(*platforms):
        converted = jax2tf.convert(jnp.sin, native_serialization_platforms=platforms)
        return tf.function(converted, autograph=False)

    assert "on CPU; JAX" in assert_equivalent(built_for("tpu", "cpu"), X).reference
    monkeypatch.setattr(setup, "available_platforms", lambda: ["CPU"])
    monkeypatch.setattr("tf2jax._sources.live.tf_internals.call_flat", pytest.fail)
    monkeypatch.setattr("tf2jax._sources.live.tf_internals.run_op", pytest.fail)
    model, path = built_for("tpu"), tmp_path / "recording"
    with pytest.raises(unittest.SkipTest, match="built for TPU, and TensorFlow has only CPU"):
        assert_equivalent(model, X)
    assert compare(model, X, original=jnp.sin, grad=True, record=path)
    assert compare(model, X, against=path)
    assert compare(model, X, original=jnp.cos).status == "mismatch"


def test_arithmetic_is_set_for_the_comparison_only(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(setup, "available_platforms", lambda: ["CPU"])
    is_on, seen = tf.config.experimental.tensor_float_32_execution_enabled, []

    def port(x):
        seen.append((jax.config.jax_default_matmul_precision, is_on()))
        return x

    before = jax.config.jax_default_matmul_precision, is_on()
    assert "on CPU; JAX" in compare(tf.identity, X, jax_fn=port).reference
    assert seen == [("float32", False)]
    assert (jax.config.jax_default_matmul_precision, is_on()) == before


class TestWithAbsl(test_util.TestCase):
    def test_assert_equivalent(self):
        self.assertEquivalent(Dense(), X, kwargs={"scale": 2.0})
        with self.assertRaisesRegex(AssertionError, "MISMATCH"):
            self.assertEquivalent(Dense(), X, jax_fn=jnp.tanh)


def test_the_command_is_quiet_and_its_recording_passes(capsys, tmp_path):
    command = ["check", CLASSIFIER, "--signature", "tokens", "--grad"]
    done = subprocess.run(
        [sys.executable, "-m", "tf2jax", *command, "--record", tmp_path / "recording"],
        capture_output=True,
        text=True,
        env={k: v for k, v in os.environ.items() if not k.startswith("TF_")},
    )
    assert (done.returncode, done.stderr, done.stdout[:6]) == (0, "", "MATCH:")
    again = functools.partial(run_command, capsys, "check", CLASSIFIER, "--against")
    assert again(tmp_path / "recording", "--grad").status == 0
    assert "signature='tokens'" in again(tmp_path / "recording", "--signature", "other").err
