"""Port a `.tflite` image classifier to Flax source, and fine-tune it there on digits.

Needs: pip install '.[train]' scikit-learn tqdm
Run:   python examples/tflite_to_flax.py MODEL.tflite OUTPUT_FOLDER

The model must take float images and give the probabilities of ten classes. A public one is MLPerf
Tiny's ResNet for CIFAR-10 (Apache-2.0): `pretrainedResnet.tflite`, or its int8 form
`pretrainedResnet_quant.tflite`, in github.com/mlcommons/tiny, under
benchmark/training/image_classification/trained_models.
"""

import argparse
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from safetensors.flax import save_file
from sklearn.datasets import load_digits
from tqdm import tqdm

import tf2jax


def digits(shape, brightest):
    """Images of this height, width and depth, with their labels."""
    images, labels = load_digits(return_X_y=True)
    images = images.reshape(-1, 8, 8, 1).astype(np.float32) * (brightest / 16)
    return np.asarray(jax.image.resize(images, (len(images), *shape), "linear")), labels


@nnx.jit
@nnx.vmap(in_axes=(None, 0))
def predict(model, image):
    """One image at a time, as many `.tflite` files have a batch of one built in."""
    (probabilities,) = model(image[None]).values()
    return probabilities.ravel()


@nnx.jit
def step(model, optimizer, images, labels):
    def loss(model):
        return -jnp.log(predict(model, images)[jnp.arange(len(labels)), labels] + 1e-12).mean()

    value, gradients = nnx.value_and_grad(loss)(model)
    optimizer.update(model, gradients)
    return value


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--brightest", type=float, default=255, help="the largest pixel value")
    options = parser.parse_args(arguments)

    # A quantised model trains only as a float one.
    fn, _ = tf2jax.load(options.model, dequantize=True)
    tf2jax.port(options.model, options.folder, dequantize=True)
    load = runpy.run_path(str(options.folder / "model.py"))["load"]

    (spec,) = fn.structured_inputs[1].values()
    images, labels = digits(spec.shape[1:], options.brightest)
    random = np.random.default_rng(0)
    seen, unseen = np.split(random.permutation(len(images)), [1400])

    def accuracy(model):
        return float((predict(model, images[unseen]).argmax(1) == labels[unseen]).mean())

    model, schedule = load(), optax.cosine_decay_schedule(options.rate, options.steps)
    optimizer = nnx.Optimizer(model, optax.adam(schedule), wrt=nnx.Param)
    for _ in (progress := tqdm(range(options.steps))):
        batch = random.choice(seen, 32)
        loss = step(model, optimizer, images[batch], labels[batch])
        progress.set_postfix(loss=f"{loss:.3f}", refresh=False)

    # The original weights stay, since the folder's test compares the source with the original.
    tuned, weights = options.folder / "tuned.safetensors", nnx.to_flat_state(nnx.state(model))
    save_file({".".join(map(str, keys)): x[...] for keys, x in weights}, tuned)

    before, after = accuracy(load()), accuracy(load(tuned))
    print(f"Right test digits: {before:.1%} with load(), and {after:.1%} with load({str(tuned)!r})")
    return before, after


if __name__ == "__main__":
    main()
