"""An SGD step on a Keras 3 export in train mode, beside the live model on TensorFlow.

Keras takes its step with `train_on_batch`, with and without XLA; the ratio is to the faster one.
Run: python benchmarks/train_mode.py
"""

import argparse
import functools
import statistics
import tempfile
import time

import jax
import keras
import numpy as np
import optax

import tf2jax

CLASSES, RATE = 10, 1e-4


def dense():
    layers = [keras.Input((256,))]
    for _ in range(4):
        layers += [keras.layers.Dense(512), keras.layers.BatchNormalization(), keras.layers.ReLU()]
    return keras.Sequential([*layers, keras.layers.Dense(CLASSES)])


def application(name, **options):
    options |= {"weights": None, "classes": CLASSES, "classifier_activation": None}
    return functools.partial(getattr(keras.applications, name), input_shape=(96, 96, 3), **options)


# How to build each, its batch size and its momentum.
MODELS = {
    "dense": (dense, 256, 0.99),
    "mobilenet_v3": (application("MobileNetV3Small", dropout_rate=0), 32, 0.999),
    "resnet50": (application("ResNet50"), 16, 0.99),
}


def in_keras(build, is_compiled):
    keras.utils.set_random_seed(0)
    model, loss = build(), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(RATE), loss, jit_compile=is_compiled)
    return model


def in_jax(model, momentum):
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        fn, params = tf2jax.load(folder)
    train = fn.train_mode(momentum)
    held = list(fn.split(params))

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(trainable, state, x, labels):
        def loss(trainable):
            outputs, after = train(trainable | state, x)
            losses = optax.softmax_cross_entropy_with_integer_labels(outputs["output_0"], labels)
            return losses.mean(), {key: after[key] for key in state}

        (value, after), gradients = jax.value_and_grad(loss, has_aux=True)(trainable)
        return value, jax.tree.map(lambda w, g: w - RATE * g, trainable, gradients), after

    def run(x, labels):
        value, *held[:] = jax.block_until_ready(step(*held, x, labels))
        return value

    return run


def seconds(step, batch):
    start = time.perf_counter()
    float(step(*batch))
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--no-xla", action="store_true", help="leave out Keras with jit_compile")
    options = parser.parse_args()
    print("| Model | Batch | tf2jax, ms | Keras, ms | Keras with XLA, ms | Ratio (quartiles) |")
    print("|---|---|---|---|---|---|")
    for name in options.models:
        build, size, momentum = MODELS[name]
        models = [in_keras(build, flag) for flag in [False, True][: 2 - options.no_xla]]
        steps = [in_jax(models[0], momentum), *(model.train_on_batch for model in models)]
        random = np.random.default_rng(0)
        x = random.uniform(0, 255, (size, *models[0].input_shape[1:])).astype(np.float32)
        batch = x, random.integers(CLASSES, size=size, dtype=np.int32)
        losses = [float(step(*batch)) for step in steps]
        np.testing.assert_allclose(losses, losses[1], rtol=1e-3)
        repeats = options.repeats * (20 if name == "dense" else 1)
        rounds = [[seconds(step, batch) for step in steps] for _ in range(repeats + 1)][1:]
        times = [f"{x:.1f}" for x in np.median(rounds, axis=0) * 1000] + ["-"] * options.no_xla
        low, ratio, high = statistics.quantiles(ours / min(theirs) for ours, *theirs in rounds)
        row = f"| {name} | {size} | {' | '.join(times)} | {ratio:.2f} ({low:.2f} to {high:.2f}) |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
