"""`load` on TF2 SavedModels."""

import inspect
import json
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.stored import CLASSIFIER, assert_close, recorded
from tf2jax import errors
from tf2jax._cli import main

TF = recorded(CLASSIFIER)
X = TF["x"]


@pytest.fixture(scope="module")
def served():
    return tf2jax.load(CLASSIFIER)


def test_loading_does_not_import_tensorflow():
    program = (
        "import sys, tf2jax; fn, params = tf2jax.load(sys.argv[1]); fn(params, [[1., 2, 3]], 1.);"
        " sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, CLASSIFIER]).returncode == 0


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit])
def test_inputs_go_by_position_keyword_or_dict(served, wrap):
    fn, params = wrap(served[0]), served[1]
    for outputs, _ in (
        fn(params, X, 2.0),
        fn(params, scale=2.0, x=X),
        fn(params, {"x": X, "scale": 2.0}),
    ):
        assert list(outputs) == ["logits"]
        assert_close(outputs["logits"], 2 * TF["logits"])


def test_the_keys_of_params_stay_as_users_have_stored_them(served):
    assert set(served[1]) == {"dense/kernel", "encoder.bias", "heads.0"}
    assert all(isinstance(value, jax.Array) for value in served[1].values())
    _, others = tf2jax.load(CLASSIFIER, signature="tokens")
    assert set(others) == {"dense/kernel", "encoder.bias", "heads.1"}


def test_unused_params_pass_through(served):
    fn, params = served
    _, after = fn(params | {"extra": "kept"}, X, 1.0)
    assert after.keys() == {*params, "extra"}
    assert after["extra"] == "kept"


@pytest.mark.optimized
def test_gradient(served):
    fn, params = served
    gradient = jax.jit(jax.grad(lambda p: jnp.sum(fn(p, X, 1.0)[0]["logits"] ** 2)))(params)
    assert_close(gradient["dense/kernel"], TF["kernel_gradient"])


def test_vmap(served):
    fn, params = served
    logits = jax.vmap(lambda scale: fn(params, X, scale)[0]["logits"])(jnp.array([1.0, 3.0]))
    assert_close(logits, [TF["logits"], 3 * TF["logits"]])


def test_shape_arithmetic_works_with_symbolic_dimensions():
    fn, params = tf2jax.load(CLASSIFIER, signature="tokens")
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, length, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: fn(params, x)[0]["logits"]))(spec)
    assert_close(exported.call(TF["sequence"]), TF["token_logits"])
    assert_close(exported.call(TF["sequence"][:1, :3]), TF["token_logits"][:1, :3])


def test_a_function_by_its_attribute_path():
    fn, params = tf2jax.load(CLASSIFIER, function="encoder.call")
    assert_close(fn(params, X)[0], TF["hidden"])


def test_nested_arguments_and_results():
    fn, params = tf2jax.load(CLASSIFIER, function="nested")
    a, b = np.float32([1, 5]), np.float32([2, 3])
    result, _ = jax.jit(fn)(params, {"a": a, "b": (a, b)})
    assert_close(result.low, [1, 3])
    assert_close(result.high[0], [2, 6])
    assert result.high[1] is None


def test_the_arguments_choose_a_trace():
    fn, params = tf2jax.load(CLASSIFIER, function="__call__")
    call = jax.jit(fn, static_argnames="training")
    logits, after = call(params, X)
    assert_close(logits, TF["logits"])
    assert after["calls"] == 0
    dropped, after = call(params, X, training=True, rng=jax.random.key(0))
    assert after["calls"] == 1
    assert not np.allclose(dropped, logits)
    raw_key = jax.random.key_data(jax.random.key(0))
    assert_close(call(params, X, training=True, rng=raw_key)[0], dropped)
    with pytest.raises(errors.MissingInputError, match=r"rng=(.|\n)*RandomUniform"):
        fn(params, X, training=True)
    with pytest.raises(errors.InputError, match="No saved trace"):
        fn(params, X, training="yes")


def test_repr_and_signature(served):
    text = repr(served[0])
    assert "x: float32[?, 3]" in text
    assert "{'logits': float32[?, 2]}" in text
    assert list(inspect.signature(served[0]).parameters) == ["params", "x", "scale", "rng"]


def test_it_can_be_hashed_and_pickled(served):
    fn, params = served
    assert {fn: 1}[fn] == 1
    copy = pickle.loads(pickle.dumps(fn))
    assert_close(copy(params, X, 1.0)[0]["logits"], TF["logits"])


def test_node_names_reach_the_compiler(served):
    fn, params = served
    assert "squash" in jax.jit(fn).lower(params, X, 1.0).as_text(debug_info=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "token"}, r"Did you mean 'tokens'.*\['serving_default', 'tokens'\]"),
        ({"function": "encoder.cal"}, "Did you mean 'encoder.call'"),
        ({"tags": "train"}, r"\[\['serve'\]\]"),
        ({"function": "nested", "signature": "tokens"}, "not both"),
        ({"strict": True}, "Unknown option 'strict'"),
        ({"signatur": "serving_default"}, "Did you mean 'signature'"),
        ({"optimise": False}, "Did you mean 'optimize'"),
    ],
)
def test_a_wrong_choice_lists_what_is_there(options, message):
    with pytest.raises(errors.InputError, match=message):
        tf2jax.load(CLASSIFIER, **options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X}, r"\['scale'\] are missing"),
        ({"x": X, "scales": 1.0}, "Did you mean 'scale'"),
        ({"x": X[:, :2], "scale": 1.0}, r"'x'.*\(5, 2\), expected float32\[\?, 3\]"),
        ({"x": X[0], "scale": 1.0}, r"'x'.*\(3,\).*add a batch axis"),
        ({"x": X * 1j, "scale": 1.0}, r"'x'.*complex64, expected float32.*astype\('float32'\)"),
        ({"x": [["a", "b", "c"]], "scale": 1.0}, "'x'.*Pass numbers, not strings"),
    ],
)
def test_a_wrong_input_is_named(served, inputs, message):
    with pytest.raises(errors.InputError, match=message):
        served[0](served[1], **inputs)


def test_a_wrong_param_is_named(served):
    fn, params = served
    with pytest.raises(errors.MissingInputError, match=r"heads\.0"):
        fn({key: value for key, value in params.items() if key != "heads.0"}, X, 1.0)
    with pytest.raises(errors.InputError, match=r"'encoder\.bias'.*\(1,\)"):
        fn(params | {"encoder.bias": jnp.ones(1)}, X, 1.0)
    with pytest.raises(errors.InputTypeError, match="first argument must be the params"):
        fn(X, 1.0)
    with pytest.raises(errors.InputTypeError, match=r"params dict.*but it is missing"):
        fn(x=X, scale=1.0)


def test_inputs_are_shown_in_the_order_of_their_positions(capsys):
    assert "(x: float32[?, 3], scale: float32[])" in repr(tf2jax.load(CLASSIFIER)[0])
    main(["inspect", str(CLASSIFIER), "--signature", "serving_default", "--json"])
    assert list(json.loads(capsys.readouterr().out)["entries"][0]["inputs"]) == ["x", "scale"]
