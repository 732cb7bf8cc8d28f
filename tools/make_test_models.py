"""Write the small models in tests/data, with TensorFlow's results for them.

The tests that run without TensorFlow load these. They also stand for what users have stored, so
add new models instead of writing the old ones again: python tools/make_test_models.py NAME...
"""

import argparse
import collections
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
DATA = Path(__file__).parents[1] / "tests" / "data"
Pair = collections.namedtuple("Pair", ["low", "high"])


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


class Encoder(tf.Module):
    def __init__(self) -> None:
        self.kernel = tf.Variable(normal(3, 4), name="dense/kernel")
        self.bias = tf.Variable(normal(4))

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def call(self, x):
        return tf.tanh(x @ self.kernel + self.bias, name="squash")


class Classifier(tf.Module):
    def __init__(self) -> None:
        self.encoder = Encoder()
        self.heads = [tf.Variable(normal(4, n), name="head") for n in (2, 5)]
        self.calls = tf.Variable(0, trainable=False, name="calls")
        self.offset = tf.constant(normal(2))

    @tf.function
    def __call__(self, x, training=False):
        hidden = self.encoder.call(x)
        if training:
            self.calls.assign_add(1)
            hidden = tf.nn.dropout(hidden, 0.5)
        return hidden @ self.heads[0] + self.offset

    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([])])
    def serve(self, x, scale):
        return {"logits": self(x) * scale}

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3])])
    def tokens(self, x):
        shape = tf.shape(x)
        logits = self.encoder.call(tf.reshape(x, [shape[0] * shape[1], 3])) @ self.heads[1]
        return {"logits": tf.reshape(logits, [shape[0], shape[1], -1])}

    @tf.function(input_signature=[{"a": tf.TensorSpec([2]), "b": (tf.TensorSpec([2]),) * 2}])
    def nested(self, batch):
        return Pair(tf.minimum(*batch["b"]), [batch["a"] + 1, None])


def classifier(path: Path) -> dict:
    model, x, sequence = Classifier(), normal(5, 3), normal(2, 4, 3)
    for training in (False, True):
        model.__call__.get_concrete_function(tf.TensorSpec([None, 3]), training=training)
    tf.saved_model.save(model, str(path), {"serving_default": model.serve, "tokens": model.tokens})
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(x) ** 2)
    return {
        "x": x,
        "logits": model(x),
        "hidden": model.encoder.call(x),
        "kernel_gradient": tape.gradient(loss, model.encoder.kernel),
        "sequence": sequence,
        "token_logits": model.tokens(sequence)["logits"],
    }


@tf.custom_gradient
def clip_gradient(x):
    return tf.identity(x), lambda upstream: tf.clip_by_value(upstream, -0.1, 0.1)


class Recurrent(tf.Module):
    def __init__(self) -> None:
        self.kernel = tf.Variable(normal(3, 3), name="kernel")
        self.mean = tf.Variable(tf.zeros(3), trainable=False, name="mean")

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, xs):
        def step(state, x):
            state = tf.tanh(tf.linalg.matvec(self.kernel, state) + x)
            self.mean.assign(0.9 * self.mean + 0.1 * state)
            return tf.cond(state[0] > 0, lambda: state, lambda: state * 0.5)

        return clip_gradient(tf.scan(step, xs, tf.zeros(3)))

    @tf.function(input_signature=[tf.TensorSpec([])])
    def halve(self, x):
        return tf.while_loop(lambda y: y > 1.0, lambda y: (y / 2,), (x,), name="halving")[0]


def recurrent(path: Path) -> dict:
    model, xs = Recurrent(), normal(6, 3)
    tf.saved_model.save(model, str(path))
    with tf.GradientTape() as tape:
        states = model(xs)
        loss = tf.reduce_sum(states**2)
    gradient = tape.gradient(loss, model.kernel)
    return {"xs": xs, "states": states, "mean": model.mean, "kernel_gradient": gradient}


def session_graph(path: Path) -> dict:
    """One TF1 graph as a SavedModel with two tag sets, as checkpoints, and frozen."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6], "x")
        halved = v1.placeholder_with_default(False, [], "halved")
        parts = v1.fixed_size_partitioner(2)
        v1.set_random_seed(0)
        kernel = v1.get_variable("kernel", [6, 2], partitioner=parts, use_resource=False)
        bias = v1.get_variable("bias", initializer=normal(2), use_resource=True)
        steps = v1.get_variable("steps", initializer=0, trainable=False, use_resource=False)
        hidden = tf.matmul(x, kernel, name="hidden")
        logits = tf.add(hidden * (1 - 0.5 * tf.cast(halved, tf.float32)), bias, "logits")
        probs, count = tf.nn.softmax(logits, name="probs"), v1.assign_add(steps, 1, name="count")
        session.run(v1.global_variables_initializer())

        predict = v1.saved_model.predict_signature_def
        builder = v1.saved_model.Builder(str(path / "saved_model"))
        served = {"serving_default": predict({"features": x}, {"probs": probs})}
        builder.add_meta_graph_and_variables(session, ["serve"], served)
        builder.add_meta_graph(["train"], {"step": predict({"features": x}, {"count": count})})
        builder.save()
        for version in (1, 2):
            (path / f"v{version}").mkdir()
            saver = v1.train.Saver(write_version=version, save_relative_paths=True)
            saver.save(session, str(path / f"v{version}" / "model"))
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["probs"]
        )
        tf.io.write_graph(frozen, str(path), "frozen.pb", as_text=False)
        tf.io.write_graph(frozen, str(path), "frozen.pbtxt")
        results = {"x": x, "hidden": hidden, "logits": logits, "probs": probs}
        return session.run(results, {x: normal(3, 6)})


def tagger(path: Path) -> dict:
    """A vocabulary file, a variable, and constants outside and inside of a function."""
    (words := path / "words.txt").write_text("red\ngreen\nblue\n")
    model = tf.Module()
    model.words = tf.saved_model.Asset(str(words))
    lines = tf.lookup.TextFileInitializer(model.words, tf.string, -2, tf.int64, -1)
    model.table = tf.lookup.StaticHashTable(lines, 3)
    model.embeddings = tf.Variable(normal(4, 3), name="embeddings")
    model.offset = tf.constant(normal(3))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(words):
        embedded = tf.gather(model.embeddings, model.table.lookup(words))
        return {"scores": tf.reshape(embedded + model.offset, [-1, 3]) @ normal(3, 2)}

    @tf.function(input_signature=[])
    def vocabulary():
        return {"path": tf.identity(model.words)}

    tf.saved_model.save(model, str(path), {"serving_default": serve, "vocabulary": vocabulary})
    given = np.array([b"blue", b"pink", b"red"])
    results = {"words": given, **serve(given)}
    words.unlink()
    return results


def keras_export(path: Path) -> dict:
    """A Keras 3 export with a batch norm, and one call of the live model in training."""
    keras.utils.set_random_seed(0)
    layers, y = keras.layers, (image := keras.Input((6, 6, 1), name="image"))
    for layer in (
        layers.Conv2D(4, 3, name="conv"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(),
        layers.GlobalAveragePooling2D(name="pool"),
        layers.Dense(2, name="logits"),
    ):
        y = layer(y)
    model, given = keras.Model(image, y), normal(16, 6, 6, 1)
    model.export(str(path), verbose=False)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((logits := model(given, training=True)) ** 2)
    gradient = tape.gradient(loss, model.get_layer("conv").kernel)
    variance = model.get_layer("norm").moving_variance.numpy()
    return {"image": given, "logits": logits, "gradient": gradient, "variance": variance}


BUILDERS = (classifier, keras_export, recurrent, session_graph, tagger)
MODELS = {build.__name__: build for build in BUILDERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=MODELS)
    for name in parser.parse_args().names:
        shutil.rmtree(DATA / name, ignore_errors=True)
        (DATA / name).mkdir(parents=True)
        np.savez(DATA / f"{name}.npz", **MODELS[name](DATA / name))


if __name__ == "__main__":
    main()
