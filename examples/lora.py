"""Tune MiniLM's attention with LoRA to sort support messages, and serve it in TensorFlow.

Needs: pip install '.[train,tensorflow]' matplotlib tf-keras tqdm 'transformers<4.50'
Run:   python examples/lora.py OUTPUT_FOLDER
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tensorflow as tf
from matplotlib.figure import Figure
from tqdm import tqdm
from transformers import AutoTokenizer, TFAutoModel

import tf2jax

# The pretrained model groups these by product. The task is to group them by what the writer wants.
INTENTS = [
    ["i want my money back for the {}", "please refund the {}", "can i return the {}"],
    ["my {} has not arrived", "where is the {} that i ordered", "still waiting for the {}"],
    ["the {} is broken", "my {} stopped working", "there is a crack in the {}"],
]
PRODUCTS = {"train": ["lamp", "phone", "kettle"], "test": ["bicycle", "printer", "camera"]}
RANK, ALPHA = 8, 16


def messages(tokenizer, products):
    rows = [(t.format(p), label) for label, ts in enumerate(INTENTS) for t in ts for p in products]
    texts, labels = zip(*rows, strict=True)
    tokens = tokenizer(list(texts), padding=True)
    return {name: np.int32(value) for name, value in tokens.items()}, np.array(labels)


def new_adapters(fn, params, key):
    """Two thin factors for each query and value kernel. Their product starts at zero."""
    blocks = [layer for layer in fn.layers(params).values() if layer.kind == "attention"]
    names = [block.layers[part].params[0] for block in blocks for part in ("query", "value")]
    adapters = {}
    for name, its_key in zip(names, jax.random.split(key, len(names)), strict=True):
        rows, columns = params[name].shape
        down = jax.random.normal(its_key, (rows, RANK)) / rows**0.5
        adapters[name] = down, jnp.zeros((RANK, columns))
    return adapters


def merged(params, adapters):
    return params | {name: params[name] + ALPHA / RANK * a @ b for name, (a, b) in adapters.items()}


def contrastive_loss(outputs, inputs, labels):
    """How unlikely it is that a message's neighbour has the same intent."""
    totals = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(1)
    embeddings = totals / jnp.linalg.norm(totals, axis=1, keepdims=True)
    others = ~jnp.eye(len(labels), dtype=bool)
    scores = jax.nn.log_softmax(jnp.where(others, 10 * embeddings @ embeddings.T, -1e9))
    return -jnp.mean(scores, where=others & (labels[:, None] == labels))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rate", type=float, default=2e-3)
    options = parser.parse_args(arguments)
    original, tuned = options.folder / "original" / "saved_model" / "1", options.folder / "tuned"
    model = TFAutoModel.from_pretrained(options.model, use_safetensors=True)
    model.save_pretrained(str(options.folder / "original"), saved_model=True)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    batch, test = (messages(tokenizer, PRODUCTS[part]) for part in ("train", "test"))

    fn, params = tf2jax.load(original)
    print(train := fn.train_mode())
    adapters, optimizer = new_adapters(fn, params, jax.random.key(0)), optax.adam(options.rate)

    @jax.jit
    def step(adapters, state, params, inputs, labels, key):
        def loss(adapters):
            outputs = train.apply(merged(params, adapters), inputs, rng=key)
            return contrastive_loss(outputs, inputs, labels)

        value, gradients = jax.value_and_grad(loss)(adapters)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(adapters, updates), state, value

    state, losses = optimizer.init(adapters), []
    for key in (progress := tqdm(jax.random.split(jax.random.key(1), options.steps))):
        adapters, state, value = step(adapters, state, params, *batch, key)
        losses.append(float(value))
        progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    axes = Figure(figsize=(6, 3.5), layout="constrained").subplots()
    axes.plot(losses)
    axes.set(xlabel="step", ylabel="training loss")
    axes.figure.savefig(options.folder / "loss.png")

    tf2jax.save(tuned, merged(params, adapters), like=original, overwrite=True)
    served = tf.saved_model.load(str(tuned))
    results = [fn.apply(weights, test[0]) for weights in (params, merged(params, adapters))]
    results.append(jax.tree.map(np.asarray, served.signatures["serving_default"](**test[0])))
    before, after, in_tensorflow = (float(contrastive_loss(outputs, *test)) for outputs in results)
    print(f"Loss on other products: {before:.4f} before, {after:.4f} after")
    print(f"The same, served by TensorFlow: {in_tensorflow:.4f}")
    return before, after, in_tensorflow


if __name__ == "__main__":
    main()
