"""Save functions here, and have other releases of TensorFlow run them at two batch sizes.

Run: python tools/check_saved_functions.py PYTHON...
This interpreter needs no TensorFlow, and those that are named need nothing else.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DATA = Path(__file__).parents[1] / "tests" / "data"
BATCHES = (1, 5)


def write(folder: Path) -> None:
    import jax
    import jax.numpy as jnp

    import tf2jax

    random = np.random.default_rng(0)
    backbone, params = tf2jax.load(DATA / "keras_export", outputs="pool")
    tagger, embeddings = tf2jax.load(DATA / "tagger")

    def head(weights, features):
        hidden = jax.nn.gelu(features @ weights["head"], approximate=False)
        return {"y": jax.lax.top_k(jnp.cumsum(hidden, 1), 2)[0]}

    def of_images(weights, image):
        return head(weights, backbone.apply(weights["body"], image)["pool"])

    def of_words(weights, features):
        return head(weights, tagger.core(weights["body"], features)[0]["scores"])

    def loss(weights, function, given):
        y = function(weights, given)["y"]
        return y.sum(), y

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 6, 6, 1"), "float32")
    images = random.standard_normal((5, 6, 6, 1), np.float32)
    words = np.array(["red", "pink", "blue", "green", "red"])
    for function, body, width, x, prepare, options in (
        (of_images, params, 4, images, np.asarray, {"inputs": {"image": spec}}),
        (of_words, embeddings, 2, words, tagger.preprocess, {"preprocess": tagger}),
    ):
        weights = {"body": body, "head": random.standard_normal((width, 3), np.float32)}
        tf2jax.save_function(path := folder / function.__name__, function, weights, **options)
        for size in BATCHES:
            gradients, y = jax.grad(loss, has_aux=True)(weights, function, prepare(x[:size]))
            np.savez(path / f"{size}.npz", x=x[:size], y=y, gradient=gradients["head"])


def read(folder: Path) -> None:
    import tensorflow as tf

    for path in sorted(folder.glob("*/*.npz")):
        model, want = tf.saved_model.load(str(path.parent)), np.load(path)
        (name,) = model.signatures["serving_default"].structured_input_signature[1]
        with tf.GradientTape() as tape:
            y = model.signatures["serving_default"](**{name: tf.constant(want["x"])})["y"]
        got = {"y": y, "gradient": tape.gradient(y, model.weights["head"])}
        for name, value in got.items():
            np.testing.assert_allclose(value, want[name], rtol=1e-5, atol=1e-5)
        print(f"TensorFlow {tf.__version__} agrees on {path.parent.name} with {len(y)} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*")
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return read(options.read)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        for python in options.pythons or [sys.executable]:
            subprocess.run([python, __file__, "--read", folder], check=True)


if __name__ == "__main__":
    main()
