"""Time fresh batches of varying length beside TensorFlow, and count compilations and memory.

Usage: python benchmarks/batches.py [BATCHES [BATCH_SIZE]]

A training step is one of plain gradient descent, with the preprocessing of its batch.
"""

import os
import resource
import statistics
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import jax
import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

import tf2jax

RANDOM, STRINGS = np.random.default_rng(0), tf.TensorSpec([None], tf.string)


def example():
    record, count = tf.train.Example(), RANDOM.integers(1, 20)
    feature = record.features.feature
    feature["items"].int64_list.value.extend(RANDOM.integers(0, 1000, count))
    feature["weights"].float_list.value.extend(RANDOM.random(count))
    feature["age"].float_list.value.append(RANDOM.random())
    for name, most, kinds in (("genres", 3, 5), ("tags", 5, 500)):
        numbers = RANDOM.integers(0, kinds, RANDOM.integers(most))
        feature[name].bytes_list.value.extend(b"%d" % number for number in numbers)
    return record.SerializeToString()


def text():
    return b" ".join(b"W%d," % word for word in RANDOM.integers(0, 600, RANDOM.integers(1, 30)))


def head():
    return tf_keras.Sequential([layers.Dense(32, "relu"), layers.Dense(1)])


def ranker():
    kinds = tf.feature_column
    items = kinds.categorical_column_with_identity("items", 1000)
    columns = [
        kinds.numeric_column("age"),
        kinds.indicator_column(kinds.categorical_column_with_vocabulary_list("genres", "0123")),
        kinds.embedding_column(kinds.categorical_column_with_hash_bucket("tags", 100), 4, "sqrtn"),
        kinds.embedding_column(kinds.weighted_categorical_column(items, "weights"), 8),
        kinds.embedding_column(kinds.crossed_column(["genres", "tags"], 50), 4, "sum"),
    ]
    features, rest = layers.DenseFeatures(columns), head()
    schema = kinds.make_parse_example_spec(columns)
    return lambda records: rest(features(tf.io.parse_example(records, schema))), example


def ragged_recommender():
    history = tf_keras.Input([None], dtype="int64", ragged=True)
    vectors = layers.Embedding(1000, 16)(history)
    pooled = [layers.GlobalAveragePooling1D()(vectors), layers.GRU(16)(vectors)]
    model = tf_keras.Model(history, head()(layers.Concatenate()(pooled)))
    schema = {"items": tf.io.RaggedFeature(tf.int64)}
    return lambda records: model(tf.io.parse_example(records, schema)["items"]), example


def text_classifier():
    vectorize = layers.TextVectorization(vocabulary=[f"w{word}" for word in range(500)])
    pooled = [layers.Embedding(502, 16, mask_zero=True), layers.GlobalAveragePooling1D()]
    return tf_keras.Sequential([vectorize, *pooled, head()]), text


def ways_of(model):
    """TensorFlow's call and ours, and then the two training steps."""
    call = tf.function(model, [STRINGS]).get_concrete_function()
    fn, params = tf2jax.convert(call)
    state = [params]

    @tf.function(input_signature=[STRINGS])
    def their_step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(batch) ** 2)
        variables = call.trainable_variables
        for variable, slope in zip(variables, tape.gradient(loss, variables), strict=True):
            if isinstance(slope, tf.IndexedSlices):
                variable.scatter_sub(tf.IndexedSlices(0.01 * slope.values, slope.indices))
            else:
                variable.assign_sub(0.01 * slope)
        return loss

    @jax.jit
    def update(params, features):
        loss, slopes = jax.value_and_grad(lambda p: (fn.core(p, features)[0] ** 2).mean())(params)
        return loss, jax.tree.map(lambda x, slope: x - 0.01 * slope, params, slopes)

    def our_step(batch):
        loss, state[0] = update(state[0], fn.preprocess(batch))
        return loss

    return [lambda x: call(tf.constant(x)), lambda x: fn.apply(params, x), their_step, our_step]


def main(count=1000, size=256):
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    print("| Model | Compilations | Growth, MB | TF call, ms | Call | TF step, ms | Step |")
    print("|---" * 7 + "|")
    for make in (ranker, ragged_recommender, text_classifier):
        model, sample = make()
        ways, pool = ways_of(model), np.array([sample() for _ in range(20 * size)], object)
        times, peaks = [[] for _ in ways], []
        events.clear()
        for _ in range(count):
            batch = RANDOM.choice(pool, size)
            for way, seconds in zip(ways, times, strict=True):
                start = time.perf_counter()
                np.asarray(way(batch))
                seconds.append(time.perf_counter() - start)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        call, ours, step, our_step = map(statistics.median, times)
        compilations = sum(name.endswith("jaxpr_to_mlir_module_duration") for name in events)
        print(
            f"| {make.__name__} | {compilations} | {peaks[-1] - peaks[count // 10]:.0f} |"
            f" {call * 1e3:.2f} | {ours / call:.2f} | {step * 1e3:.2f} | {our_step / step:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
