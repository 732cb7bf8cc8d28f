"""Give a Keras 3 image model a new head, train it with batch norm and dropout, and serve it.

Needs: pip install '.[train,tensorflow]' matplotlib scikit-learn tqdm
Run:   python examples/new_head.py OUTPUT_FOLDER
"""

import argparse
from pathlib import Path

import jax
import keras
import numpy as np
import optax
import tensorflow as tf
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import tf2jax

# The layer that the new head reads; `print(fn.layers(params))` lists a model's. A Keras 3 export
# does not record the momentum of its batch norms.
LAYER, MOMENTUM = "pool", 0.9


def export_pretrained(path, images, labels):
    """Stands for the export that you have, such as one of `keras.applications`."""
    keras.utils.set_random_seed(0)
    layers = [keras.Input((8, 8, 1))]
    for filters in (16, 64):
        norm = keras.layers.BatchNormalization(momentum=MOMENTUM)
        layers += [keras.layers.Conv2D(filters, 3, use_bias=False), norm, keras.layers.ReLU()]
    layers += [keras.layers.GlobalAveragePooling2D(name=LAYER), keras.layers.Dense(5, "softmax")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=2, verbose=0)
    model.export(str(path), verbose=False)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args(arguments)
    images, labels = load_digits(return_X_y=True)
    images, random = (images / 16).reshape(-1, 8, 8, 1).astype(np.float32), np.random.default_rng(0)
    seen, unseen = np.split(random.permutation(len(images)), [1400])
    # The old model knows the digits up to 4, and the new one is to know all ten.
    low = seen[labels[seen] < 5]
    export_pretrained(options.folder / "original", images[low], labels[low])

    backbone, params = tf2jax.load(options.folder / "original", outputs=LAYER)
    print(train := backbone.train_mode(MOMENTUM, dropout={LAYER: 0.1}))
    trainable, statistics = backbone.split(params)
    width = backbone.apply(params, images[:1])[LAYER].shape[1]
    head = {"kernel": np.zeros((width, 10), np.float32), "bias": np.zeros(10, np.float32)}
    weights, optimizer = (trainable, head), optax.adam(1e-2)

    def logits(head, features):
        return features[LAYER] @ head["kernel"] + head["bias"]

    @jax.jit
    def step(weights, statistics, moments, images, labels, key):
        def loss(weights):
            features, after = train(weights[0] | statistics, images, rng=key)
            scores = logits(weights[1], features)
            losses = optax.softmax_cross_entropy_with_integer_labels(scores, labels)
            return losses.mean(), {name: after[name] for name in statistics}

        (value, after), gradients = jax.value_and_grad(loss, has_aux=True)(weights)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(weights, updates), after, moments, value

    state, losses = (weights, statistics, optimizer.init(weights)), []
    for key in (progress := tqdm(jax.random.split(jax.random.key(0), options.steps))):
        batch = random.choice(seen, 64)
        *state, value = step(*state, images[batch], labels[batch], key)
        losses.append(float(value))
        progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    axes = Figure(figsize=(6, 3.5), layout="constrained").subplots()
    axes.plot(losses)
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    axes.figure.savefig(options.folder / "loss.png")

    def predict(weights, image):
        return {"logits": logits(weights["head"], backbone.apply(weights["backbone"], image))}

    (trainable, head), statistics, _ = state
    weights, tuned = {"backbone": trainable | statistics, "head": head}, options.folder / "tuned"
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 8, 8, 1"), "float32")
    tf2jax.save_function(tuned, predict, weights, inputs={"image": spec}, overwrite=True)

    served = tf.saved_model.load(str(tuned))
    scores = served.signatures["serving_default"](image=images[unseen])["logits"].numpy()
    accuracy = float((scores.argmax(1) == labels[unseen]).mean())
    print(f"Served by TensorFlow, {accuracy:.1%} of the test digits are right")
    return accuracy


if __name__ == "__main__":
    main()
