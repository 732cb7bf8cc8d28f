"""Keras's preprocessing layers and feature columns, from a SavedModel."""

import sys

import jax
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tf2jax
from tests.with_tf.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::tf2jax.errors.PrecisionWarning")
v1, layers, columns = tf.compat.v1, tf_keras.layers, tf.feature_column
TEXT = np.array([b"The cat, the hat!", b"", b"a cat sat"], object)
WORDS = np.array([[b"a", b"z"], [b"b", b"b"], [b"", b"a"]], object)
IDS = np.int64([[1, 5], [5, 5], [0, 3]])


def vectorizer(**options):
    layer = layers.TextVectorization(**options)
    layer.adapt(TEXT[:1])
    return layer


def dense(x):
    if isinstance(x, tf.SparseTensor):
        return tf.sparse.to_dense(x)
    return x.to_tensor() if isinstance(x, tf.RaggedTensor) else x


LAYERS = {
    "tokens": (lambda: vectorizer(ngrams=2), TEXT),
    "characters": (lambda: vectorizer(split="character", ragged=True), TEXT),
    "tf-idf": (lambda: vectorizer(output_mode="tf_idf"), TEXT),
    "counts": (lambda: vectorizer(output_mode="count", sparse=True), TEXT),
    "out of vocabulary": (
        lambda: layers.StringLookup(vocabulary=["a"], num_oov_indices=3, mask_token=""),
        WORDS,
    ),
    "inverse": (lambda: layers.StringLookup(vocabulary=["a", "b", "c"], invert=True), IDS),
    "multi-hot": (lambda: layers.IntegerLookup(vocabulary=[5, 3], output_mode="multi_hot"), IDS),
    "salted": (lambda: layers.Hashing(7, salt=[1, 2], output_mode="count"), IDS),
    "crossed": (
        lambda: layers.Lambda(lambda x: layers.HashedCrossing(9)((x[:, 0], x[:, 1]))),
        WORDS,
    ),
    "embedded": (
        lambda: tf_keras.Sequential(
            [
                vectorizer(ragged=True),
                layers.Embedding(9, 2),
                layers.Lambda(lambda x: tf.reduce_sum(x, 1)),
            ]
        ),
        TEXT,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_keras_layer(name, tmp_path):
    make, x = LAYERS[name]
    module = tf.Module()
    module.layer = make()
    module.layer(tf.constant(x))
    spec = tf.TensorSpec([None, *x.shape[1:]], tf.as_dtype(x.dtype))
    serve = tf.function(lambda x: {"y": dense(module.layer(x))}, [spec])
    tf.saved_model.save(module, str(tmp_path), serve)
    fn, params = tf2jax.load(tmp_path)
    staged = fn.postprocess(jax.jit(fn.core)(params, fn.preprocess(x))[0], x)
    for outputs in (fn(params, x)[0], staged):
        compare = np.testing.assert_array_equal if name == "inverse" else assert_close
        compare(outputs["y"], serve(x)["y"].numpy())


def test_feature_columns_in_a_tf1_model_with_a_sparse_input(tmp_path):
    words = columns.categorical_column_with_vocabulary_list("words", ["a", "b"], num_oov_buckets=1)
    age = columns.bucketized_column(columns.numeric_column("age"), [20, 40])
    weighted = columns.weighted_categorical_column(words, "weights")
    deep = [
        columns.embedding_column(weighted, 3, combiner="sqrtn"),
        columns.embedding_column(columns.crossed_column([age, "words"], 11), 2),
        columns.indicator_column(columns.categorical_column_with_hash_bucket("words", 5)),
        columns.indicator_column(weighted),
        age,
    ]
    sparse = tf.compat.v1.SparseTensorValue(np.int64([[0, 0], [0, 1], [2, 0]]), WORDS[:, 0], [3, 2])
    given = {
        "words": sparse,
        "weights": sparse._replace(values=np.float32([1, 2, 3])),
        "age": np.float32([[5], [30], [70]]),
    }
    with tf.Graph().as_default(), v1.Session() as session:
        inputs = {
            "words": v1.sparse_placeholder(tf.string, [None, None]),
            "weights": v1.sparse_placeholder(tf.float32, [None, None]),
            "age": v1.placeholder(tf.float32, [None, 1]),
        }
        outputs = {
            "deep": v1.feature_column.input_layer(inputs, deep),
            "wide": v1.feature_column.linear_model(inputs, [weighted, age], 2),
        }
        for variable in v1.global_variables():
            session.run(variable.assign(tf.random.stateless_normal(variable.shape, [1, 2])))
        session.run(initializer := v1.tables_initializer())
        want = session.run(outputs, {inputs[key]: value for key, value in given.items()})
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        signatures = {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=initializer)
        builder.save()
    fn, params = tf2jax.load(tmp_path / "model")
    for got in (
        fn(params, given)[0],
        fn.postprocess(jax.jit(fn.core)(params, fn.preprocess(given))[0]),
    ):
        for key in want:
            assert_close(got[key], want[key])


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "farmhash", None)
    fn = tf2jax.convert_functional(lambda x: tf.strings.to_hash_bucket_fast(x, 3), TEXT)
    with pytest.raises(tf2jax.errors.MissingDependencyError, match="pip install pyfarmhash"):
        fn(TEXT)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_tensorflow_reads_our_png_of_16_bits(channels):
    image = np.random.default_rng(0).integers(0, 2**16, (5, 4, channels), np.uint16)
    file = tf2jax.convert_functional(lambda x: tf.io.encode_png(x), image)(image)
    np.testing.assert_array_equal(tf.io.decode_png(file.item(), dtype=tf.uint16), image)
