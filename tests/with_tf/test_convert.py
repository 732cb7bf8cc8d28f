"""The `convert` family."""

import inspect
import pickle

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import checkify

import tf2jax
import tf2jax.experimental.ops
from tests.compiled import assert_raises_when_compiled
from tests.ops.sample import normal
from tests.with_tf.support import assert_close
from tf2jax import errors

X = normal(2, 3)


class Affine(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(normal(3), name="v")
        self.shift = tf.Variable(normal(3, seed=1), name="v", trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        return x * self.scale + self.shift


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    module, path = Affine(), str(tmp_path_factory.mktemp("affine"))
    module.plain = tf.function(lambda x: tf.sin(x), [tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, path, module.__call__)
    return tf.saved_model.load(path)


def test_params_are_named_numpy_arrays():
    module = Affine()
    fn, params = tf2jax.convert(module.__call__, X)
    described = {key: (value.name, value.trainable) for key, value in params.items()}
    assert described == {"v": ("v:0", True), "v_1": ("v:0", False)}
    assert all(isinstance(value, np.ndarray) for value in params.values())
    assert pickle.loads(pickle.dumps(params))["v"].trainable
    assert_close(jax.jit(fn)(params, X)[0], module(X))


@pytest.mark.parametrize(
    "choose",
    [
        lambda module: module,
        lambda module: module.__call__.get_concrete_function(tf.TensorSpec([None, 3])),
        lambda module: module.signatures["serving_default"],
        lambda module: lambda x: module(x),
    ],
    ids=["module", "concrete", "signature", "python"],
)
def test_anything_callable_converts(restored, choose):
    fn, params = tf2jax.convert(choose(restored), X)
    assert_close(fn(params, X)[0], restored(X))


def test_a_keras_model_converts():
    model = keras.Sequential(
        [keras.Input([3]), keras.layers.Dense(2), keras.layers.BatchNormalization()]
    )
    fn, params = tf2jax.convert(model, X, training=True)
    outputs, after = fn(params, X, training=True)
    assert_close(outputs, model(X, training=True))
    mean = model.layers[1].moving_mean
    assert_close(after[mean.path], mean.numpy())


def test_restored_functions(restored):
    fn, params = tf2jax.convert_from_restored(restored.__call__)
    assert_close(fn(params, X)[0], restored(X))
    assert_close(tf2jax.convert_functional_from_restored(restored.plain)(X), np.sin(X))
    with pytest.raises(ValueError, match="without variables"):
        tf2jax.convert_functional_from_restored(restored.__call__)


def test_nests_literals_and_annotations():
    @tf.function
    def function(batch, mode, *, times=2):
        return {"sum": batch["a"] + batch["b"][0] * times if mode == "add" else None}

    spec = tf.TensorSpec([None, 3])
    fn = tf2jax.convert_functional(function, {"a": spec, "b": [X]}, "add")
    batch = {"a": X[:1], "b": [X]}
    assert_close(fn(batch, mode="add"), function(batch, "add"))
    assert isinstance(fn, tf2jax.AnnotatedFunction)
    assert (
        list(inspect.signature(fn).parameters)
        == list(fn.signature.parameters)
        == ["batch", "mode", "times"]
    )
    assert fn.structured_inputs[0][0]["a"].shape == spec.shape
    assert fn.structured_outputs["sum"].shape == [2, 3]
    with pytest.raises(ValueError, match="unexpected literal value 'other'"):
        fn(batch, "other")
    with pytest.raises(tf2jax.MissingInputError, match="mode"):
        fn(batch)


def test_a_tracer_is_an_example():
    assert_close(jax.jit(lambda x: tf2jax.convert_functional(tf.cos, x)(x))(X), np.cos(X))


def test_a_dollar_in_a_keyword():
    function = tf.function(lambda **inputs: 2 * next(iter(inputs.values())))
    fn = tf2jax.convert_functional(function, **{"a$b": X})
    assert_close([fn(a___b=X), fn(**{"a$b": X})], [2 * X] * 2)


def test_a_dollar_in_a_signature(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [2, 3])
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path), {"a$b": x}, {"y": 2 * x})
    signature = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]
    for fn, params in (tf2jax.convert_from_restored(signature), tf2jax.load(tmp_path)):
        assert list(fn.signature.parameters) == ["a___b"]
        assert_close([fn(params, a___b=X)[0], fn(params, **{"a$b": X})[0]], [2 * X] * 2)


def test_shape_and_dtype_checks_are_read_at_the_call():
    fn = tf2jax.convert_functional(tf.cos, X)
    with pytest.raises(ValueError, match="incompatible input shape"):
        fn(X[:1])
    with tf2jax.override_config("strict_shape_check", False):
        assert_close(fn(X[:1]), np.cos(X[:1]))
    assert fn(X.astype(np.float16)).dtype == np.float32
    with (
        tf2jax.override_config("strict_dtype_check", True),
        pytest.raises(ValueError, match="dtype"),
    ):
        fn(X.astype(np.float16))


def test_constants_can_be_forced_to_bfloat16():
    with tf2jax.override_config("force_const_float32_to_bfloat16", True):
        fn = tf2jax.convert_functional(lambda x: x * 3.0 + 1.0, X)
    result = fn(jnp.asarray(X, jnp.bfloat16))
    assert result.dtype == jnp.bfloat16
    assert_close(result.astype(np.float32), X * 3 + 1, 2e-2)


def test_an_assertion_raises_plainly_compiled_and_under_checkify():
    def function(x):
        tf.debugging.Assert(tf.reduce_all(x > 0), ["must be positive"])
        return x

    fn = tf2jax.convert_functional(function, X)
    with pytest.raises(errors.InvalidArgumentError, match="must be positive"):
        fn(X)
    assert_raises_when_compiled(jax.jit(fn), X, match="must be positive")
    with tf2jax.override_config("enable_checkify_for_asserts", True):
        checked = checkify.checkify(jax.jit(lambda x: fn(x)))
        assert "must be positive" in checked(X)[0].get()
        assert checked(np.abs(X))[0].get() is None


def test_an_error_names_the_node_and_its_callers():
    inner = tf.function(lambda x, i: tf.gather(x, i, name="lookup"))
    fn = tf2jax.convert_functional(lambda x, i: inner(x, i), X, np.int32(0))
    with pytest.raises(
        errors.InvalidArgumentError, match=r"'lookup' \(GatherV2\).*\n.*called from"
    ):
        fn(X, 7)


def test_a_function_that_a_tape_has_already_differentiated():
    function = tf.function(lambda x: tf.sin(tf.cond(x > 0, lambda: x * x, lambda: -x)))
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    want = tape.gradient(y, x)
    assert_close(jax.grad(tf2jax.convert_functional(function, x))(2.0), want)
