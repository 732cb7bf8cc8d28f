"""Train a SavedModel recommender on tf.Examples whose histories differ in length.

Needs: pip install '.[host,tensorflow,train]' tqdm
Run:   python examples/recommender.py OUTPUT_FOLDER
"""

import argparse
import collections
import concurrent.futures
import functools
import multiprocessing
from pathlib import Path

import jax
import numpy as np
import optax
import tqdm

import tf2jax

FILMS, GENRES, BATCH = 60, 4, 128


def make_model_and_data(folder, count):
    """What a team would have already. A user likes the films of one genre."""
    import tensorflow as tf

    random, model = np.random.default_rng(0), tf.Module()
    model.films = tf.Variable(np.float32(random.normal(0, 0.1, (4096, 8))), name="films")
    schema = {
        "history": tf.io.RaggedFeature(tf.string),
        "film": tf.io.FixedLenFeature([], tf.string),
    }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def rank(records):
        vectors = {
            name: tf.gather(model.films, tf.strings.to_hash_bucket_fast(titles, 4096))
            for name, titles in tf.io.parse_example(records, schema).items()
        }
        return {"logit": tf.reduce_sum(tf.reduce_mean(vectors["history"], 1) * vectors["film"], 1)}

    tf.saved_model.save(model, str(folder), rank)
    records, (genres, films) = [], random.integers((GENRES, FILMS), size=(count, 2)).T
    for genre, film in zip(genres, films, strict=True):
        history = genre + GENRES * random.integers(FILMS // GENRES, size=random.integers(1, 20))
        example = tf.train.Example()
        for name, numbers in (("history", history), ("film", [film])):
            example.features.feature[name].bytes_list.value.extend(b"film %d" % n for n in numbers)
        records.append(example.SerializeToString())
    return np.array(records, object), np.float32(films % GENRES == genres)


@functools.cache
def load(folder):
    return tf2jax.load(folder)


def preprocess(folder, records):
    return load(folder)[0].preprocess(records)


def loader(folder, records, labels, steps, workers):
    """Features and labels of random batches, which worker processes prepare a few steps ahead."""
    random, pending = np.random.default_rng(1), collections.deque()
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(workers, spawn) as pool:
        for step in range(steps):
            while len(pending) < min(4 * workers, steps - step):
                rows = random.integers(len(records), size=BATCH)
                pending.append((pool.submit(preprocess, folder, records[rows]), labels[rows]))
            features, batch_labels = pending.popleft()
            yield features.result(), batch_labels


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    original, held_out = options.folder / "original", 500
    records, labels = make_model_and_data(original, 5000)
    fn, params = load(original)
    optimizer = optax.adam(0.05)

    def loss(params, features, labels):
        results, _ = fn.core(params, features)
        return optax.sigmoid_binary_cross_entropy(results["logit"], labels).mean()

    @jax.jit
    def train(params, state, features, labels):
        value, gradients = jax.value_and_grad(loss)(params, features, labels)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    state = optimizer.init(params)
    batches = loader(
        original, records[held_out:], labels[held_out:], options.steps, options.workers
    )
    for features, batch_labels in (progress := tqdm.tqdm(batches, total=options.steps)):
        params, state, value = train(params, state, features, batch_labels)
        progress.set_postfix(loss=f"{value:.3f}", refresh=False)

    tf2jax.save(options.folder / "trained", params, like=original, overwrite=True)
    fn, params = tf2jax.load(options.folder / "trained")
    logits = fn.apply(params, records[:held_out])["logit"]
    print(f"Accuracy on held-out examples: {np.mean((logits > 0) == labels[:held_out]):.3f}")


if __name__ == "__main__":
    main()
