"""What `save_function` writes, in TensorFlow: as objects, and as a session that a server runs."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
from flax import nnx

import tf2jax
from tests.stored import KERAS_EXPORT, recorded
from tests.training.test_save_function import SPEC, WEIGHTS, predict, rows
from tests.with_tf.support import assert_close
from tf2jax import errors


def in_session(path, **inputs):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = meta.signature_def["serving_default"]
        feeds = {signature.inputs[key].name: x for key, x in inputs.items()}
        return session.run({key: x.name for key, x in signature.outputs.items()}, feeds)


def assert_served(path, want, **inputs):
    model = tf.saved_model.load(str(path))
    tensors = {key: tf.constant(x) for key, x in inputs.items()}
    for got in (model.signatures["serving_default"](**tensors), in_session(path, **inputs)):
        assert got.keys() == want.keys()
        assert_close(dict(want), got)
    return model


def test_numbers_variables_and_gradients(tmp_path):
    def two(weights, x):
        return predict(weights, x) | {"unused": x * weights["shift"][0], "best": x.argmax(1)}

    tf2jax.save_function(tmp_path / "model", two, WEIGHTS, inputs={"x": SPEC})
    for x in (rows(1), rows(5)):
        model = assert_served(tmp_path / "model", two(WEIGHTS, x), x=x)
    assert [v.name for v in model.trainable_variables] == ["dense/kernel:0", "shift/0:0"]
    with tf.GradientTape() as tape:
        tape.watch(given := tf.constant(x))
        loss = tf.reduce_sum(model.signatures["serving_default"](x=given)["logits"] ** 2)
    want = jax.grad(lambda *args: (predict(*args)["logits"] ** 2).sum(), (0, 1))(WEIGHTS, x)
    assert_close(want, tape.gradient(loss, [*model.variables, given]))

    tf.saved_model.save(model, str(tmp_path / "again"), model.signatures)
    assert_served(tmp_path / "again", two(WEIGHTS, x), x=x)


def test_any_names_and_dtypes(tmp_path):
    params = {"größe a.b": jnp.ones(2, "bfloat16"), "_n": np.int8(3), "Variable": np.True_}

    def function(params, **inputs):
        return {"y:0": params["größe a.b"].astype(float) * params["_n"] + inputs["in put:0"]}

    tf2jax.save_function(tmp_path, function, params, inputs={"in put:0": np.zeros(2)})
    assert_served(tmp_path, {"y:0": np.float32([4, 5])}, **{"in put:0": np.float32([1, 2])})


def test_an_imported_models_checks_and_gradients_and_a_new_head(tmp_path):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((2,), dtype="int64"), layers.Embedding(5, 4), layers.Dense(3, "swish")]
    )
    fn, params = tf2jax.convert(model, tf.TensorSpec([None, 2], tf.int64))
    weights, ids = {"backbone": params, "head": rows(2).T}, np.array([[0, 4], [1, 2], [3, 3]])

    def headed(weights, ids):
        scores = fn.apply(weights["backbone"], ids) @ weights["head"]
        return {"scores": scores, "is_positive": scores > 0}

    tf2jax.save_function(tmp_path, headed, weights, {"ids": tf.TensorSpec([None, 2], tf.int64)})
    served = assert_served(tmp_path, headed(weights, ids), ids=ids)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(served.signatures["serving_default"](ids=ids)["scores"])
    want = jax.grad(lambda weights: headed(weights, ids)["scores"].sum())(weights)
    assert_close(want, tape.gradient(loss, list(served.variables)))
    for run in (served.signatures["serving_default"], lambda ids: in_session(tmp_path, ids=ids)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"):
            run(ids=ids + 1)


def test_an_output_whose_size_the_data_decide(tmp_path):
    fn = tf2jax.convert_functional(lambda x: {"kept": x[x > 0]}, tf.TensorSpec([4]))
    tf2jax.save_function(tmp_path, fn)
    assert_served(tmp_path, {"kept": np.float32([1, 2])}, x=np.float32([1, -1, 2, 0]))


def test_an_nnx_module_is_saved_in_eval_mode(tmp_path):
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    module = nnx.Sequential(*layers)
    module(rows(8))
    tf2jax.save_function(tmp_path, module, inputs=SPEC)
    assert not module.layers[2].deterministic
    module.eval()
    served = assert_served(tmp_path, {"output_0": module(rows(2))}, input_0=rows(2))
    frozen = {variable.name for variable in served.variables if not variable.trainable}
    assert frozen == {"layers/1/mean:0", "layers/1/var:0"}


def test_our_nnx_module_keeps_its_names(tmp_path):
    (fn, params), image = tf2jax.load(KERAS_EXPORT), recorded(KERAS_EXPORT)["image"]
    tf2jax.save_function(tmp_path, tf2jax.nnx.Module(fn.train_mode(0.9), params))
    served = assert_served(tmp_path, fn.apply(params, image), image=image)
    assert served.weights.keys() == params.keys()


def test_64_bits_with_x64_on(tmp_path):
    x = np.array([2**40 + 1, 3])
    with jax.enable_x64(True):
        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch"), "int64")
        tf2jax.save_function(tmp_path, lambda w, x: x * w, np.float64(0.1), {"x": spec})
    np.testing.assert_array_equal(in_session(tmp_path, x=x)["output_0"], x * 0.1)


def with_new_head(path, fn, params, **options):
    def headed(params, features):
        (y,) = jax.tree.leaves(fn.core(params, features)[0])
        return {"y": jnp.tanh(y)}

    tf2jax.save_function(path, headed, params, preprocess=fn, **options)


def test_a_text_model_is_served_as_before(tmp_path):
    layers, text = keras.layers, keras.Input((), dtype="string", name="text")
    ids = layers.TextVectorization(vocabulary=["good", "bad", "film"])(text)
    model = keras.Model(
        text, layers.GlobalAveragePooling1D()(layers.Embedding(5, 4, mask_zero=True)(ids))
    )
    model.export(str(tmp_path / "old"), verbose=False)
    with_new_head(tmp_path / "new", *tf2jax.load(tmp_path / "old"))
    for texts in (["Good film!"], ["bad", "a very, very bad and very, very long film of old"]):
        assert_served(tmp_path / "new", {"y": tf.tanh(model(tf.constant(texts)))}, text=texts)


def example(city, stamp, size):
    message = tf.train.Example()
    features = message.features.feature
    features["city"].bytes_list.value.append(city)
    features["stamp"].int64_list.value.append(stamp)
    features["size"].float_list.value.extend([size, 1])
    return message.SerializeToString()


def test_a_model_of_examples_with_a_loop_and_64_bits(tmp_path):
    cities = tf.lookup.KeyValueTensorInitializer([b"bern", b"oslo"], np.int64([0, 1]))
    table, kernel = tf.lookup.StaticVocabularyTable(cities, 2), tf.Variable(rows(4))
    fixed = tf.io.FixedLenFeature
    schema = {
        "city": fixed([], tf.string),
        "stamp": fixed([], tf.int64),
        "size": fixed([2], tf.float32),
    }

    def model(examples):
        parsed = tf.io.parse_example(examples, schema)
        ids = table.lookup(tf.map_fn(tf.strings.lower, parsed["city"]))
        scale = tf.reduce_sum(parsed["size"], 1, keepdims=True)
        stamp = parsed["stamp"] + tf.cast(kernel[0, 0] > 100, tf.int64)
        return tf.gather(kernel, ids) * scale + tf.cast(stamp % 7, tf.float32)[:, None] / 9

    with_new_head(tmp_path, *tf2jax.convert(model, tf.TensorSpec([None], tf.string)))
    given = [example(b"OSLO", 2**40 + 3, 0.5), example(b"rome", 4, -2)]
    assert_served(tmp_path, {"y": tf.tanh(model(tf.constant(given)))}, examples=given)


def test_a_real_batch_where_no_made_up_one_suits(tmp_path):
    scale = tf.Variable([1.0, 2.0])

    def model(rows):
        return scale * tf.strings.to_number(
            tf.stack([tf.strings.substr(rows, i, 1) for i in (0, 2)], 1)
        )

    fn, params = tf2jax.convert(model, tf.TensorSpec([None], tf.string))
    with pytest.raises(errors.Tf2JaxError, match="Pass a real batch"):
        with_new_head(tmp_path, fn, params)
    with_new_head(tmp_path, fn, params, inputs=["1,2"])
    assert_served(tmp_path, {"y": np.tanh(np.float32([[0, 2], [1, 0]]))}, rows=["0,1", "1,0"])


@pytest.mark.slow
def test_a_sparse_feature(tmp_path):
    table = tf.Variable(rows(7))

    def model(examples):
        ids = tf.io.parse_example(examples, {"ids": tf.io.VarLenFeature(tf.int64)})["ids"]
        return tf.nn.safe_embedding_lookup_sparse(table, ids)

    with_new_head(tmp_path, *tf2jax.convert(model, tf.TensorSpec([None], tf.string)))
    for lists in ([[]], [[5]], [[1, 2, 6], [], [0, -1]]):
        features = ({"feature": {"ids": {"int64_list": {"value": ids}}}} for ids in lists)
        given = [tf.train.Example(features=x).SerializeToString() for x in features]
        assert_served(tmp_path, {"y": tf.tanh(model(tf.constant(given)))}, examples=given)
