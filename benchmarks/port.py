"""How long `port` takes, and how fast its source runs beside Flax that was written by hand.

Run: python benchmarks/port.py ZOO
ZOO has the SavedModels `keras3_resnet50` and `hf_minilm`.
"""

import argparse
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx


class ConvNorm(nnx.Module):
    def __init__(self, ins, outs, size, strides, rngs):
        self.conv = nnx.Conv(ins, outs, (size, size), strides, padding=size // 2, rngs=rngs)
        self.norm = nnx.BatchNorm(outs, use_running_average=True, rngs=rngs)

    def __call__(self, x):
        return self.norm(self.conv(x))


class Bottleneck(nnx.Module):
    def __init__(self, ins, width, strides, rngs):
        self.narrow = ConvNorm(ins, width, 1, strides, rngs)
        self.mix = ConvNorm(width, width, 3, 1, rngs)
        self.widen = ConvNorm(width, 4 * width, 1, 1, rngs)
        self.shortcut = ConvNorm(ins, 4 * width, 1, strides, rngs) if ins != 4 * width else None

    def __call__(self, x):
        y = self.widen(nnx.relu(self.mix(nnx.relu(self.narrow(x)))))
        return nnx.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet50(nnx.Module):
    def __init__(self, rngs):
        self.stem, self.blocks, ins = ConvNorm(3, 64, 7, 2, rngs), nnx.List(), 64
        for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for index in range(count):
                strides = 2 if width > 64 and not index else 1
                self.blocks.append(Bottleneck(ins, width, strides, rngs))
                ins = 4 * width
        self.head = nnx.Linear(ins, 10, rngs=rngs)

    def __call__(self, image):
        x = nnx.max_pool(nnx.relu(self.stem(image)), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean((1, 2)))


class EncoderLayer(nnx.Module):
    def __init__(self, rngs):
        self.attention = nnx.MultiHeadAttention(12, 384, decode=False, rngs=rngs)
        self.up, self.down = nnx.Linear(384, 1536, rngs=rngs), nnx.Linear(1536, 384, rngs=rngs)
        self.norms = nnx.List([nnx.LayerNorm(384, rngs=rngs) for _ in range(2)])

    def __call__(self, x, mask):
        x = self.norms[0](x + self.attention(x, mask=mask))
        return self.norms[1](x + self.down(nnx.gelu(self.up(x), approximate=False)))


class MiniLM(nnx.Module):
    def __init__(self, rngs):
        self.words, self.places, self.types = (
            nnx.Embed(rows, 384, rngs=rngs) for rows in (30522, 512, 2)
        )
        self.norm, self.pooler = nnx.LayerNorm(384, rngs=rngs), nnx.Linear(384, 384, rngs=rngs)
        self.layers = nnx.List([EncoderLayer(rngs) for _ in range(6)])

    def __call__(self, input_ids, attention_mask, token_type_ids):
        places = self.places(jnp.arange(input_ids.shape[1]))
        x = self.norm(self.words(input_ids) + places + self.types(token_type_ids))
        for layer in self.layers:
            x = layer(x, attention_mask[:, None, None] > 0)
        return x, jnp.tanh(self.pooler(x[:, 0]))


def images(rng):
    return {"image": rng.random((8, 96, 96, 3), np.float32)}


def tokens(rng):
    ids = rng.integers(0, 30522, (8, 128), np.int32)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


MODELS = {"keras3_resnet50": (ResNet50, images), "hf_minilm": (MiniLM, tokens)}


def seconds_to_port(path, out):
    """The whole command, with nothing compiled beforehand."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    command = [sys.executable, "-m", "tf2jax", "port", path, out]
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def compiled(model, inputs):
    graph, state = nnx.split(model)
    forward = jax.jit(lambda state, inputs: nnx.merge(graph, state)(**inputs))
    jax.block_until_ready(forward(state, inputs))
    return lambda: jax.block_until_ready(forward(state, inputs))


def medians(calls, repeats):
    """The calls take turns, so that a busy moment slows them alike."""
    seconds = [[] for _ in calls]
    for _ in range(repeats):
        for call, own in zip(calls, seconds, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()
    print(f"{'model':18}{'port s':>8}{'ported ms':>11}{'by hand ms':>12}{'ratio':>7}")
    for name, (by_hand, make_inputs) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / name
            porting = seconds_to_port(options.zoo / name, out)
            ported = runpy.run_path(str(out / "model.py"))["load"]()
        inputs = jax.device_put(make_inputs(np.random.default_rng(0)))
        calls = [compiled(model, inputs) for model in (ported, by_hand(nnx.Rngs(0)))]
        ours, theirs = medians(calls, options.repeats)
        row = f"{porting:8.1f}{1e3 * ours:11.1f}{1e3 * theirs:12.1f}{ours / theirs:7.2f}"
        print(f"{name:18}{row}", flush=True)


if __name__ == "__main__":
    main()
