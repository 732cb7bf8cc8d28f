"""`fn.train_mode` against live Keras layers with `training=True`."""

import pickle
import re

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from flax import nnx
from jax.experimental import jax2tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf2jax
from tests.with_tf.support import assert_close
from tf2jax import errors

KEY = jax.random.key(0)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(1, 2, shape).astype(np.float32)


def name_of(variable):
    return getattr(variable, "path", variable.name).removesuffix(":0")


def only(outputs):
    (value,) = jax.tree.leaves(outputs)
    return value


def functional(library, shape, *layers):
    y = x = library.Input(shape, name="x")
    for layer in layers:
        y = layer(y)
    return library.Model(x, y)


def exported(model, folder, **options):
    if isinstance(model, tf_keras.Model):
        model.save(folder)
    else:
        model.export(str(folder), verbose=False)
    return tf2jax.load(folder, **options)


def follow(model, train, params, batches, rate=0.05, tolerance=1e-4):
    """Take the same SGD steps in both, and compare the losses, weights and moving statistics."""

    @tf.function
    def theirs(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
        weights = model.trainable_weights
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(rate * gradient)
        return loss

    @jax.jit
    def ours(params, x, y):
        trainable, state = train.split(params)

        def loss(trainable):
            outputs, after = train(trainable | state, x)
            return ((only(outputs) - y) ** 2).mean(), after

        (value, after), gradients = jax.value_and_grad(loss, has_aux=True)(trainable)
        return value, after | {key: x - rate * gradients[key] for key, x in trainable.items()}

    for x, y in batches:
        loss, params = ours(params, x, y)
        assert_close(loss, theirs(x, y), tolerance)
    live = {name_of(variable): variable.numpy() for variable in model.weights}
    assert live.keys() == params.keys()
    for key, value in live.items():
        np.testing.assert_allclose(params[key], value, tolerance, tolerance, err_msg=key)
    return params


def batches(model, size=8, count=10):
    shapes = [(size, *shape[1:]) for shape in (model.input_shape, model.output_shape)]
    return [[normal(*shape, seed=seed) for shape in shapes] for seed in range(count)]


def small(library, momentum=0.9):
    library.utils.set_random_seed(0)
    layers = library.layers
    return functional(
        library,
        (6, 6, 2),
        layers.Conv2D(4, 3, name="conv"),
        layers.BatchNormalization(momentum=momentum, name="first"),
        layers.Activation("swish"),
        layers.BatchNormalization(trainable=False, name="frozen"),
        layers.BatchNormalization(axis=1, momentum=momentum, center=False, name="rows"),
        layers.GlobalAveragePooling2D(name="pool"),
        layers.Dense(5, name="hidden"),
        layers.BatchNormalization(momentum=0.5, scale=False, name="last"),
        layers.Dense(3, name="logits"),
    )


@pytest.fixture(scope="module")
def keras3(tmp_path_factory):
    return exported(small(keras), tmp_path_factory.mktemp("keras3"))


MOMENTA = {"*": 0.9, "last": 0.5}


def test_a_keras_3_export_follows_the_live_model(keras3):
    fn, params = keras3
    model, train = small(keras), fn.train_mode(MOMENTA)
    after = follow(model, train, params, batches(model))
    assert not after["frozen/moving_mean"].any() and after["first/moving_mean"].all()
    assert repr(train).splitlines()[-3:] == [
        "    batch statistics, momentum 0.9: 'first', 'rows'",
        "    batch statistics, momentum 0.5: 'last'",
        "    frozen, with stored statistics: 'frozen'>",
    ]


def test_a_tf_keras_signature_follows_with_its_recorded_momenta(tmp_path):
    """Its fused layers correct the moving variance, and the others do not."""
    fn, params = exported(model := small(tf_keras), tmp_path)
    follow(model, fn.train_mode(), params, batches(model))
    (tmp_path / "keras_metadata.pb").write_bytes(b"\xff damaged")
    with pytest.raises(errors.InputError, match="does not record the momentum"):
        tf2jax.load(tmp_path)[0].train_mode()


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_a_live_model_gives_its_own_momenta(library):
    model, x = small(library), normal(8, 6, 6, 2)
    fn, params = tf2jax.convert(model, x)
    outputs, after = fn.train_mode()(params, x)
    assert_close(outputs, model(x, training=True))
    assert_close([after[name_of(v)] for v in model.weights], [v.numpy() for v in model.weights])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "momentum", "options"),
    [("ResNet50", 0.99, {}), ("MobileNetV3Small", 0.999, {"dropout_rate": 0})],
)
def test_applications_follow_the_live_model(name, momentum, options, tmp_path):
    """From random weights each step amplifies rounding errors, as TensorFlow shows against itself.

    So this is in float64, and ResNet's residual branches start small, as is usual in training it.
    """
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy("float64")
    try:
        model = getattr(keras.applications, name)(
            input_shape=(32, 32, 3), weights=None, classes=10, **options
        )
    finally:
        keras.config.set_dtype_policy("float32")
    for layer in model.layers:
        if layer.name.endswith("_3_bn"):
            layer.gamma.assign(layer.gamma * 0.05)
    with jax.enable_x64(True):
        fn, params = exported(model, tmp_path)
        data = [(x, y.astype(float)) for x, y in batches(model)]
        follow(model, fn.train_mode(momentum), params, data, rate=1e-2, tolerance=1e-6)


def test_a_lifted_frozen_graph(tmp_path):
    model, x = small(tf_keras), normal(8, 6, 6, 2)
    concrete = tf.function(model).get_concrete_function(tf.TensorSpec([None, 6, 6, 2]))
    graph = convert_variables_to_constants_v2(concrete).graph.as_graph_def()
    (path := tmp_path / "frozen.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(errors.InputError, match="lift_constants=True"):
        tf2jax.load(path)[0].train_mode(0.9)
    fn, params = tf2jax.load(path, lift_constants=True)
    outputs, after = fn.train_mode(MOMENTA | {"frozen": None})(params, x)
    assert_close(only(outputs), model(x, training=True))
    changed = [np.ravel(x) for key, x in after.items() if not np.array_equal(x, params[key])]
    moved = [v.numpy() for v in model.weights if re.search("(first|rows|last)/moving", v.name)]
    assert_close(np.sort(np.concatenate(changed)), np.sort(np.concatenate(moved)))


@pytest.mark.slow
def test_statistics_that_the_graph_assigns():
    """As in an export of Keras on JAX, which assigns each its old value."""
    weights = {name: tf.Variable([1.0, 2.0], name=name) for name in ("gamma", "mean", "variance")}

    def norm(weights, x, rsqrt=jax.lax.rsqrt):
        return (x - weights["mean"]) * rsqrt(weights["variance"] + 1e-3) * weights["gamma"]

    def converted(function):
        def stateful(x):
            old, y = weights["mean"].read_value(), function(weights, x)
            weights["mean"].assign(old)
            return y

        with tf2jax.override_config("convert_custom_gradient", False):
            return tf2jax.convert(stateful, x)

    x = normal(8, 2)
    fn, params = converted(jax2tf.convert(norm))
    assert_close(fn.train_mode(0.5)(params, x)[1]["mean"], (x.mean(0) + np.float32([1, 2])) / 2)
    with pytest.raises(errors.UnsupportedError, match="itself writes"):
        converted(lambda *args: norm(*args, tf.math.rsqrt))[0].train_mode(0.5)


def test_a_shared_layer_and_half_precision(tmp_path):
    norm = keras.layers.BatchNormalization(momentum=0.7, name="norm", dtype="mixed_float16")
    model, x = functional(keras, (3,), norm, keras.layers.Dense(3), norm), normal(8, 3)
    fn, params = exported(model, tmp_path)
    outputs, after = fn.train_mode({"norm": 0.7})(params, x)
    assert only(outputs).dtype == np.float16
    assert_close(only(outputs), model(x, training=True), 2e-3)
    assert_close(after["norm/moving_variance"], norm.moving_variance.numpy(), 2e-3)


def test_a_batch_norm_in_a_loop():
    norm, x = keras.layers.BatchNormalization(momentum=0.7, name="norm"), normal(8, 3)
    norm.build(x.shape)

    def repeated(x, training=False):
        def step(i, x):
            return i + 1, tf.tanh(norm(x, training=training))

        return tf.while_loop(lambda i, _: i < 3, step, (0, x))[1]

    fn, params = tf2jax.convert(repeated, x)
    outputs, after = jax.jit(fn.train_mode(0.7))(params, x)
    assert_close(outputs, repeated(tf.constant(x), True))
    assert_close(after["norm/moving_mean"], norm.moving_mean.numpy())


@pytest.mark.parametrize("is_fed", [False, True])
def test_a_tf1_learning_phase(is_fed, tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 1, 1, 2], name="x")
        phase = tf.compat.v1.placeholder_with_default(False, (), name="phase")
        weights = [tf.constant([1.0, 2.0 + i], name=f"norm/w{i}") for i in range(4)]

        def norm(flag):
            given = weights[: 2 if flag else 4]
            return lambda: tf.compat.v1.nn.fused_batch_norm(x, *given, is_training=flag)[0]

        tf.identity(tf.cond(phase, norm(True), norm(False)), name="y")
    (path := tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    inputs, batch = ["x", "phase"][: 1 + is_fed], normal(8, 1, 1, 2)
    fn, params = tf2jax.load(path, inputs=inputs, outputs="y", lift_constants=True)
    if is_fed:
        with pytest.raises(errors.UnsupportedError, match="Pass that input"):
            fn.train_mode(0.9)
    else:
        with tf.compat.v1.Session(graph=graph) as session:
            want = session.run("y:0", {"x:0": batch, "phase:0": True})
        assert_close(fn.train_mode(0.9).apply(params, batch), want)


@pytest.fixture(scope="module")
def dropping(tmp_path_factory):
    layers, folder = tf_keras.layers, tmp_path_factory.mktemp("dropping")
    model = functional(
        tf_keras,
        (20, 10),
        layers.Dropout(0.25, name="thin"),
        layers.SpatialDropout1D(0.5, name="channels"),
    )
    model.save(folder)
    return folder


ONES = np.ones((100, 20, 10), np.float32)


def assert_drops(train, kept, params=None):
    y = only(jax.jit(train.apply)(params or {}, ONES, rng=KEY))
    assert_close(np.unique(y), np.float32([0, 1 / kept]))
    assert y.mean() == pytest.approx(1, abs=0.1)
    return y


def test_dropout_comes_back_with_its_recorded_rate_and_shape(dropping):
    fn, _ = tf2jax.load(dropping)
    assert_drops(train := fn.train_mode(), 0.75 * 0.5)
    assert "dropout, rate 0.25: 'thin'" in repr(train)
    assert not np.ptp(assert_drops(fn.train_mode(dropout={"thin": 0}), 0.5), axis=1).any()
    assert_drops(fn.train_mode(dropout=0.1), 0.81)
    assert_close(fn.train_mode(dropout=0).apply({}, ONES), ONES)
    draws = [only(train.apply({}, ONES, rng=jax.random.key(seed))) for seed in (0, 0, 1)]
    assert np.array_equal(*draws[:2]) and not np.array_equal(*draws[1:])
    with pytest.raises(errors.MissingInputError, match="rng="):
        train({}, ONES)


def test_a_stored_training_graph_is_used(dropping):
    fn, _ = tf2jax.load(dropping, function="__call__")
    want = fn.apply({}, ONES, training=True, rng=KEY)
    assert_close(fn.train_mode().apply({}, ONES, rng=KEY), want)
    assert_drops(fn.train_mode(dropout=0.1), 0.81)
    with pytest.raises(errors.InputError, match="momentum built in"):
        fn.train_mode(0.9)


def test_a_rate_that_is_not_recorded_is_asked_for(tmp_path):
    model = functional(tf_keras, (20, 10), tf_keras.layers.Dropout(0.5, name="dropout"))
    tf.saved_model.save(model, str(tmp_path))
    fn, _ = tf2jax.load(tmp_path)
    with pytest.raises(errors.InputError, match=r"rate for 'dropout'.*0\.1"):
        fn.train_mode()
    assert_drops(fn.train_mode(dropout={"drop*": 0.2}), 0.8)


def test_layers_that_cannot_come_back_are_named():
    layers = keras.layers
    model = functional(keras, (3,), layers.Dense(3), layers.GaussianNoise(1.0, name="noise"))
    fn, _ = tf2jax.convert(model, normal(1, 3))
    assert "GaussianNoise left no trace, and is as in inference: 'noise'" in repr(fn.train_mode())


def test_dropout_after_any_layer(tmp_path):
    dense = keras.layers.Dense(10, "relu", kernel_initializer="identity", name="dense")
    fn, params = exported(functional(keras, (20, 10), dense), tmp_path)
    assert "nothing has changed" in repr(fn.train_mode())
    assert_drops(fn.train_mode(dropout={"dense": 0.2}), 0.8, params)


def test_stages(tmp_path):
    layers, texts = keras.layers, np.array(["a b", "b", "c a a", "b c"], object)
    x = keras.Input((), dtype="string", name="text")
    ids = layers.TextVectorization(vocabulary=["a", "b", "c"], output_sequence_length=3)(x)
    pooled = layers.GlobalAveragePooling1D()(layers.Embedding(5, 4)(ids))
    model = keras.Model(x, (norm := layers.BatchNormalization(momentum=0.6, name="norm"))(pooled))
    fn, params = exported(model, tmp_path)
    train = fn.train_mode(0.6)
    outputs, after = jax.jit(train.core)(params, fn.preprocess(texts))
    assert_close(outputs, model(tf.constant(texts), training=True))
    assert_close(after["norm/moving_mean"], norm.moving_mean.numpy())
    assert_close(train(params, texts), (outputs, after))


def test_nnx_train_and_eval(keras3):
    (fn, params), x = keras3, normal(8, 6, 6, 2)
    train, call = fn.train_mode(MOMENTA), nnx.jit(lambda module: module(x))
    module = tf2jax.nnx.Module(train, params)
    outputs, after = train(params, x)
    assert_close((call(module), module.params), (outputs, after))
    module.eval()
    assert_close((call(module), module.params), fn(after, x))
    module.train()
    assert_close((call(module), module.params), train(after, x))

    module = tf2jax.nnx.Module(train, params, freeze="first")
    assert_close(module(x), fn.train_mode(MOMENTA | {"first": None}).apply(params, x))
    module = tf2jax.nnx.Module(fn, params)
    assert_close(module(x), fn.apply(params, x))
    module.train()
    with pytest.raises(errors.InputError, match="momentum="):
        module(x)


def test_it_is_a_function_like_any_other(keras3):
    (fn, params), x = keras3, normal(2, 8, 6, 6, 2)
    train = pickle.loads(pickle.dumps(fn.train_mode(0.5).train_mode(MOMENTA)))
    want = fn.train_mode(MOMENTA)(params, x[1])
    assert_close(train(params, x=x[1]), want)
    assert_close(jax.tree.map(lambda y: y[1], jax.vmap(train, (None, 0))(params, x)), want)
    assert train.layers(params).keys() == fn.layers(params).keys()
    assert "first/gamma" in train.split(params, freeze="first")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, r"momentum of the batch norms 'first', 'rows', 'last'.*0\.99"),
        ({"momentum": {"first": 0.9}}, "batch norms 'rows', 'last'"),
        ({"momentum": {"hidden": 0.9}}, "'hidden' matches no batch norm"),
        ({"momentum": 0.9, "dropout": {"pol": 0.1}}, "matches no layer. Did you mean 'pool'"),
        ({"momentum": 0.9, "dropout": 0.1}, "no trace of a dropout"),
        ({"momentum": 99}, "between 0 and 1"),
        ({"dropout": {"pool": 1}}, "between 0 and 1"),
        ({"dropout": float("nan")}, "between 0 and 1"),
        ({"dropout": "pool"}, "takes a number or a dict"),
    ],
)
def test_bad_settings(keras3, arguments, message):
    with pytest.raises((errors.InputError, errors.InputTypeError), match=message):
        keras3[0].train_mode(**arguments)


def test_what_cannot_be_trained_as_keras_would_is_refused():
    x = normal(4, 3)
    model = functional(tf_keras, (3,), tf_keras.layers.BatchNormalization(renorm=True))
    with pytest.raises(errors.UnsupportedError, match="uses renorm"):
        tf2jax.convert(model, x)[0].train_mode()

    norm = functional(tf_keras, (3,), tf_keras.layers.BatchNormalization())
    fn, _ = tf2jax.convert(tf.recompute_grad(lambda x: tf.tanh(norm(tf.sin(x)))), x)
    with pytest.raises(errors.UnsupportedError, match="stored gradient"):
        fn.train_mode(0.9)
