"""Batches of varying length: TensorFlow's numbers and gradients, from a few compilations."""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tf2jax
from tests.programs.support import recorded_events
from tests.with_tf.support import assert_close
from tf2jax import errors

RECORDS = tf.TensorSpec([None], tf.string)
SPARSE = {"ids": tf.io.VarLenFeature(tf.int64), "weights": tf.io.VarLenFeature(tf.float32)}
RAGGED = {"ids": tf.io.RaggedFeature(tf.int64), "weights": tf.io.RaggedFeature(tf.float32)}


def rows(seed, count=8, least=0, most=6):
    random = np.random.default_rng(seed)
    lengths = [*random.integers(least, most, count - 1), max(least, 1)]
    return [random.integers(1, 20, length).tolist() for length in lengths]


def examples(listed):
    records = [tf.train.Example() for _ in listed]
    for record, ids in zip(records, listed, strict=True):
        feature = record.features.feature
        feature["ids"].int64_list.value.extend(ids)
        feature["weights"].float_list.value.extend(np.sqrt(ids))
        feature["tags"].bytes_list.value.extend(b"%d" % (i % 3) for i in ids[:3])
    return [record.SerializeToString() for record in records]


def texts(listed):
    return [" ".join(f"W{i}," for i in ids) for ids in listed]


def table():
    values = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    values[0] = np.nan  # Only padding would read this row.
    return tf.Variable(values, name="table")


def bag(combiner, is_weighted):
    def model(table, records):
        found = tf.io.parse_example(records, SPARSE)
        weights = found["weights"] if is_weighted else None
        return tf.nn.safe_embedding_lookup_sparse(table, found["ids"], weights, combiner, 1)

    return model


def ragged_reductions(table, records):
    found = tf.io.parse_example(records, RAGGED)
    vectors = tf.nn.silu(tf.gather(table, found["ids"]))
    vectors = vectors.with_values(vectors.values * tf.math.log1p(found["weights"].values)[:, None])
    return tf.reduce_sum(vectors, 1) + tf.reduce_max(vectors.to_tensor(), 1)


def words(table, text):
    ids = tf.strings.to_hash_bucket_fast(tf.strings.split(text), 19) + 1
    return tf.gather(table, ids.to_tensor(1)) * tf.ones(tf.shape(ids.to_tensor()))[..., None]


MODELS = {
    "sum": (bag("sum", False), examples),
    "weighted mean": (bag("mean", True), examples),
    "weighted sqrtn": (bag("sqrtn", True), examples),
    "ragged": (ragged_reductions, examples),
    "a result for each word": (words, texts),
}


def converted(model, spec=RECORDS, **options):
    variable = table()
    function = tf.function(functools.partial(model, variable), [spec], autograph=False)
    with contextlib.ExitStack() as stack:
        for option in options.items():
            stack.enter_context(tf2jax.override_config(*option))
        return function, variable, *tf2jax.convert(function, spec)


def compiles(events):
    return any(event.endswith("jaxpr_to_mlir_module_duration") for event in events)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("sqrtn" in name)) for name in MODELS]
)
def test_fresh_batches_share_a_compilation(name):
    model, encoded = MODELS[name]
    function, variable, fn, params = converted(model)

    def loss(params, features):
        return sum((y * y).sum() for y in jax.tree.leaves(fn.core(params, features)[0])[:1])

    gradient = jax.jit(jax.grad(loss))
    for seed in range(5):
        batch = encoded(rows(seed))
        with recorded_events() as seen:
            ours, slopes = fn.apply(params, batch), gradient(params, fn.preprocess(batch))
        assert compiles(seen) == (seed == 0)
        with tf.GradientTape() as tape:
            theirs = function(batch)
            total = tf.reduce_sum(theirs * theirs)
        assert_close(ours, theirs)
        assert_close(slopes["table"], tf.convert_to_tensor(tape.gradient(total, variable)))


def feature_columns():
    columns = tf.feature_column
    ids = columns.categorical_column_with_identity("ids", 20)
    tags = columns.categorical_column_with_vocabulary_list("tags", ["0", "1"])
    listed = [
        columns.embedding_column(columns.weighted_categorical_column(ids, "weights"), 3),
        columns.embedding_column(columns.crossed_column([ids, tags], 9), 3),
        columns.indicator_column(tags),
    ]
    layer, spec = tf_keras.layers.DenseFeatures(listed), columns.make_parse_example_spec(listed)
    return lambda records: layer(tf.io.parse_example(records, spec)), examples


def ragged_recurrence():
    layers = tf_keras.layers
    history = tf_keras.Input([None], dtype="int64", ragged=True)
    vectors = layers.Embedding(20, 3)(history)
    model = tf_keras.Model(history, layers.GRU(3)(vectors) + tf.reduce_mean(vectors, 1))
    return lambda records: model(tf.io.parse_example(records, RAGGED)["ids"]), examples


def text_classifier():
    layers = tf_keras.layers
    model = tf_keras.Sequential([
        layers.TextVectorization(vocabulary=[f"w{i}" for i in range(15)]),
        layers.Embedding(20, 3, mask_zero=True),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
        layers.Conv1D(2, 2, padding="causal"),
        layers.GlobalMaxPool1D(),
    ])  # fmt: skip
    return model, texts


def transformer():
    layers, text = tf_keras.layers, tf_keras.Input([], dtype="string")
    ids = layers.TextVectorization(vocabulary=[f"w{i}" for i in range(15)])(text)
    x = layers.Embedding(20, 4, mask_zero=True, embeddings_initializer="he_normal")(ids)
    x = layers.Add()(
        [x, layers.MultiHeadAttention(2, 3, use_bias=False)(x, x, use_causal_mask=True)]
    )
    x = layers.GlobalAveragePooling1D()(layers.Dense(2)(layers.LayerNormalization()(x)))
    return tf_keras.Model(text, x), texts


def bag_of_words():
    layers = tf_keras.layers
    counts = layers.TextVectorization(vocabulary=[f"w{i}" for i in range(15)], output_mode="count")
    return tf_keras.Sequential([counts, layers.Dense(2)]), texts


@pytest.mark.parametrize(
    "make",
    [
        feature_columns,
        bag_of_words,
        pytest.param(transformer, marks=pytest.mark.slow),
        pytest.param(ragged_recurrence, marks=pytest.mark.slow),
        pytest.param(text_classifier, marks=pytest.mark.slow),
    ],
)
def test_keras_models(make):
    model, encoded = make()
    function = tf.function(model, [RECORDS])
    fn, params = tf2jax.convert(function, RECORDS)
    variables = function.get_concrete_function().trainable_variables
    gradient = jax.jit(jax.grad(lambda p, features: fn.core(p, features)[0].sum()))
    for seed in range(4):
        batch = encoded(rows(seed, 4, least=1))
        with recorded_events() as seen:
            ours, slopes = fn.apply(params, batch), gradient(params, fn.preprocess(batch))
        assert compiles(seen) == (seed == 0)
        with tf.GradientTape() as tape:
            theirs = function(batch)
        assert_close(ours, theirs)
        for variable, slope in zip(variables, tape.gradient(theirs, variables), strict=True):
            (key,) = (
                key
                for key, value in params.items()
                if np.array_equal(value, variable) and key in variable.name
            )
            assert_close(slopes[key], tf.convert_to_tensor(slope))


@pytest.mark.parametrize("kind", ["ragged", "sparse"])
def test_ragged_and_sparse_inputs(kind):
    def model(table, ids):
        if kind == "sparse":
            return tf.nn.embedding_lookup_sparse(table, ids, None, combiner="mean")
        return tf.gather(table, ids)

    spec = (tf.RaggedTensorSpec if kind == "ragged" else tf.SparseTensorSpec)(
        [None, None], tf.int64
    )
    function, _, fn, params = converted(model, spec)
    for seed in range(4):
        batch = tf.ragged.constant(rows(seed), tf.int64)
        batch = batch if kind == "ragged" else batch.to_sparse()
        with recorded_events() as seen:
            ours = fn.apply(params, batch)
        assert compiles(seen) == (seed == 0)
        theirs = tf.nest.flatten(function(batch), expand_composites=True)
        assert_close(jax.tree.leaves(ours), theirs)


def test_a_batch_without_values_may_come_first():
    function, _, fn, params = converted(bag("mean", True))
    for listed in ([[]] * 8, rows(0)):
        with recorded_events() as seen:
            assert_close(fn.apply(params, examples(listed)), function(examples(listed)))
    assert not compiles(seen)


def test_an_id_out_of_range_raises_as_in_tensorflow():
    *_, fn, params = converted(bag("sum", False))
    with pytest.raises(errors.InvalidArgumentError, match="out of range"):
        fn.apply(params, examples([[1], [20]]))


def test_fixed_capacities_let_batches_stack():
    function, _, fn, params = converted(
        ragged_reductions, max_ragged_values=200, max_ragged_length=30
    )
    batches = [examples(rows(0)), examples(rows(1, most=30))]
    stacked = jax.tree.map(lambda *xs: np.stack(xs), *map(fn.preprocess, batches))
    results = jax.jit(jax.vmap(lambda features: fn.core(params, features)[0]))(stacked)
    assert_close(results, np.stack([function(batch) for batch in batches]))

    long = examples([[1] * 31])
    with pytest.raises(errors.InputError, match="needs max_ragged_length=31"):
        fn.preprocess(long)
    assert_close(fn.apply(params, long), function(long))


def test_a_core_that_cannot_take_padding_gets_exact_shapes():
    def model(table, text):
        return tf.linalg.svd(words(table, text), compute_uv=False)[:, 0]

    batch = texts(rows(0))
    function, _, fn, params = converted(model)
    assert not any(isinstance(x, tf2jax.Padded) for x in fn.preprocess(batch).values())
    assert_close(fn.apply(params, batch), function(batch))
    with pytest.raises(errors.DynamicShapeError, match="Svd"):
        converted(model, max_ragged_length=8)[2].preprocess(batch)


def test_nor_is_a_core_padded_whose_gradient_cannot_take_that():
    @tf.custom_gradient
    def whitened(x):
        return x * 2, lambda g: tf.linalg.qr(g)[0]

    *_, fn, params = converted(lambda table, text: whitened(words(table, text)))
    features = fn.preprocess(["a b c"])
    slopes = jax.grad(lambda p: (fn.core(p, features)[0] ** 2).sum())(params)
    assert np.isfinite(slopes["table"]).all() and slopes["table"].any()


def test_an_output_with_two_varying_axes_is_exact():
    def model(table, text):
        vectors = words(table, text)
        return tf.matmul(vectors, vectors, transpose_b=True) > 0

    function, _, fn, params = converted(model)
    results, _ = jax.jit(fn.core)(params, fn.preprocess(["a b c"]))
    assert results.tolist() == function(["a b c"]).numpy().tolist()


def test_padding_can_be_turned_off():
    *_, fn, _ = converted(words, pad_features=False)
    assert {x.shape for x in fn.preprocess(["a b c"]).values()} == {(1, 3)}


@pytest.mark.slow
def test_preprocess_runs_in_a_worker():
    function, _, fn, params = converted(bag("mean", True))
    batch = examples(rows(0))
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        features = pool.submit(fn.preprocess, batch).result()
    fresh = pickle.loads(pickle.dumps(fn))
    assert_close(jax.jit(fresh.core)(params, features)[0], function(batch))
