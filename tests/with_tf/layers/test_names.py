"""The names of layers, and their use in `outputs=`, `inputs=` and `freeze=`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf2jax
from tests.with_tf.layers.support import floats, variable
from tests.with_tf.support import assert_close
from tf2jax import errors

X = floats(2, 6, 3)
NAMES = ["stem", "norm", "relu", "shrink", "memory", "dense_1", "dense"]


def classifier(library):
    layers = library.layers
    stack = [
        layers.Conv1D(4, 2, activation=lambda x: x * x, name="stem"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(name="relu"),
        layers.MaxPooling1D(name="shrink"),
        layers.GRU(3, name="memory"),
        layers.Dense(5, activation="tanh", name="dense_1"),
        layers.Dense(2, name="dense"),
    ]
    return library.Sequential([library.Input((6, 3), name="x"), *stack], name="model")


def up_to(model, name):
    x = X
    for layer in model.layers[: NAMES.index(name) + 1]:
        x = layer(x)
    return x


def save(function, path, held):
    module = tf.Module()
    module.held, module.serve = held, tf.function(function, [tf.TensorSpec([None, 6, 3], name="x")])
    tf.saved_model.save(module, str(path), signatures=module.serve)
    return path


@pytest.fixture(scope="module", params=["keras2", "keras3"])
def stored(request, tmp_path_factory):
    path, model = (
        tmp_path_factory.mktemp("model"),
        classifier(keras if "3" in request.param else tf_keras),
    )
    model.export(str(path), verbose=False) if "3" in request.param else model.save(path)
    return path, model


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Earlier releases of Keras 3 add a number to each scope."""
    names = ("dense", "dense_1")
    weights = [tf.Variable(floats(3, 3), name=f"{name}/kernel") for name in names]

    def function(x):
        for scope, kernel in zip(("dense_1", "dense_1_2"), weights, strict=True):
            with tf.name_scope(scope):
                x = tf.tanh(x @ kernel)
        with tf.name_scope("shrink_1"):
            return tf.reduce_max(x, 1)

    return save(function, tmp_path_factory.mktemp("numbered"), weights), weights


def test_layers_have_the_names_that_they_had_in_keras(stored):
    fn, params = tf2jax.load(stored[0])
    layers = fn.layers(params)
    assert list(layers) == NAMES
    assert layers["shrink"].output_shape == (None, 2, 4)
    assert [key.rpartition("/")[2] for key in layers["dense"].params] == ["kernel", "bias"]


def test_outputs_are_those_of_keras(stored):
    fn, params = tf2jax.load(stored[0], outputs=NAMES[:-1])
    assert_close(fn.apply(params, X), {name: up_to(stored[1], name) for name in NAMES[:-1]})
    assert list(fn.layers(params)) == NAMES[:-1]


def test_inputs_feed_a_layers_output(stored):
    fn, params = tf2jax.load(stored[0], inputs="memory", outputs="dense")
    assert_close(fn.apply(params, np.asarray(up_to(stored[1], "memory"))), stored[1](X))
    assert len(params) == 4 and len(fn.split(params, freeze="dense")[0]) == 2


def test_freezing_a_layer(stored):
    fn, params = tf2jax.load(stored[0])
    layers, trainable = fn.layers(params), fn.split(params)[0].keys()
    frozen = trainable - fn.split(params, freeze=["dense", "memory"])[0].keys()
    assert frozen == {*layers["dense"].params, *layers["memory"].params}
    with pytest.raises(errors.InputError, match="The layer 'shrink' has no params"):
        fn.split(params, freeze="shrink")
    with pytest.raises(errors.InputError, match="Did you mean 'memory'"):
        fn.split(params, freeze="memori")


def test_numbered_scopes(numbered):
    path, weights = numbered
    fn, params = tf2jax.load(path)
    assert list(fn.layers(params)) == ["dense", "dense_1", "shrink"]
    fn, params = tf2jax.load(path, outputs=["dense", "shrink"])
    hidden = tf.tanh(X @ weights[0])
    assert_close(fn.apply(params, X), [hidden, tf.reduce_max(tf.tanh(hidden @ weights[1]), 1)])


def test_a_name_that_is_another_layers_scope_raises(numbered):
    spellings = "'dense_1_2/Tanh:0' for the layer 'dense_1', or 'dense_1/Tanh:0' for the scope"
    with pytest.raises(errors.InputError, match=f"that of the layer 'dense'. Write {spellings}"):
        tf2jax.load(numbered[0], outputs="dense_1")
    assert len(tf2jax.load(numbered[0], outputs="dense_1_2/Tanh:0")[1]) == 2
    assert len(tf2jax.load(numbered[0], outputs="dense_1/Tanh:0")[1]) == 1


def test_a_name_that_is_a_scope_of_other_params_raises():
    a, b = (tf.Variable(floats(3, 3), name=name) for name in ("head/inner/w", "body/head/w"))
    fn, params = tf2jax.convert(tf.function(lambda x: x @ a @ b), X)
    with pytest.raises(errors.InputError, match=r"\['body/head/w'\] for the layer, or 'head/' for"):
        fn.split(params, freeze="head")
    assert list(fn.split(params, freeze="head/")[0]) == ["body/head/w"]


def test_shared_tied_and_nameless_layers():
    shared, table = (
        keras.layers.Dense(3, name="shared"),
        tf.Variable(floats(9, 3), name="words/table"),
    )
    first, second = variable(9, 2), variable(2, 2)

    def function(ids):
        return (
            tf.matmul(shared(shared(tf.gather(table, ids))), table, transpose_b=True)
            @ first
            @ second
        )

    fn, params = tf2jax.convert(tf.function(function), np.int32([1, 2]))
    layers = fn.layers(params)
    assert list(layers) == ["words", "shared", "shared@2", "dense", "dense_2", "dense_3"]
    assert layers["dense"].params == layers["words"].params


def test_a_frozen_graph_has_the_same_names(tmp_path):
    model = classifier(tf_keras)
    frozen = convert_variables_to_constants_v2(
        tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec([None, 6, 3])),
        lower_control_flow=False,
    )
    (path := tmp_path / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    for lift in (False, True):
        fn, params = tf2jax.load(path, outputs="dense_1", lift_constants=lift)
        assert_close(fn.apply(params, X), up_to(model, "dense_1"))
        assert list(fn.layers(params)) == NAMES[:-1]
    assert len(fn.split(params)[0]) - len(fn.split(params, freeze="dense_1")[0]) == 2

    fn, params = tf2jax.load(path, lift_constants=["dense_1", "norm"])
    layers = fn.layers(params)
    assert len(params) == 6 and {*params} == {*layers["dense_1"].params, *layers["norm"].params}
    tf2jax.save(tmp_path / "cut", params, like=path, outputs="dense_1")
    served = tf.saved_model.load(str(tmp_path / "cut"))
    assert_close(
        up_to(model, "dense_1").numpy(), served.signatures["serving_default"](tf.constant(X))
    )


def test_a_layer_before_an_unsupported_op(tmp_path):
    dense = keras.layers.Dense(4, name="boxes")

    def function(x):
        with tf.name_scope("outer"):
            boxes = dense(x)
        return tf.image.draw_bounding_boxes(boxes[..., None], boxes, [[1.0]])

    dense(X)
    fn, params = tf2jax.load(save(function, tmp_path, dense), outputs="boxes")
    assert_close(fn.apply(params, X), dense(X))


def test_a_layer_in_a_loop_cannot_be_an_output(tmp_path):
    kernel = tf.Variable(floats(3, 3), name="inner/kernel")
    path = save(lambda x: tf.map_fn(lambda row: row @ kernel, x), tmp_path, kernel)
    with pytest.raises(errors.InputError, match=r"'inner' lies in a loop.*'map/while'"):
        tf2jax.load(path, outputs="inner")


def test_a_model_with_strings_needs_no_examples():
    text = keras.Input((1,), dtype="string")
    words = keras.layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=4)
    model = keras.Model(text, keras.layers.Embedding(4, 3, name="words")(words(text)))
    fn, params = tf2jax.convert(tf.function(model), tf.TensorSpec([None, 1], tf.string))
    assert fn.layers(params)["words"].output_shape == (None, 4, 3)
    assert fn.layers(params, np.array([["a b"]]))["words"].output_shape == (1, 4, 3)


def test_an_open_batch_stays_open_if_only_one_other_size_fits():
    kernel = variable(32, 2)
    fn, params = tf2jax.convert(tf.function(lambda x: x @ kernel), tf.TensorSpec([None, None]))
    assert [layer.output_shape for layer in fn.layers(params).values()] == [(None, 2)]


def test_sizes_that_cannot_be_guessed_are_asked_for():
    kernel = variable(1234, 2)
    fn, params = tf2jax.convert(
        tf.function(lambda x: tf.reshape(x, [1, 6170])[:, ::5] @ kernel), tf.TensorSpec(None)
    )
    with pytest.raises(errors.InputError, match=r"Pass examples, as in fn.layers\(params, x\)"):
        fn.layers(params)
    assert len(fn.layers(params, floats(6170))) == 1
