"""Time stored models through every way of calling, beside TensorFlow's signature.

Usage: python benchmarks/calls.py FOLDER [NAME ...]

FOLDER holds a folder for each SavedModel, with a case.json that gives its `path` and `signature`,
and a reference.npz that has its inputs as `in/NAME`. The large batch repeats those 100 times.
"""

import json
import math
import os
import statistics
import sys
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import jax
import numpy as np
import tensorflow as tf
from flax import nnx

import tf2jax

REPEATS, ROUNDS, ROUND_SECONDS = 100, 5, 0.05
# A batch that would take TensorFlow longer than this is left out.
LONGEST_SECONDS = 3
WAYS = ("plain", "jit", "stages", "Flax")


def waited(result):
    return [np.asarray(leaf) for leaf in jax.tree.leaves(result)]


def ways_of(fn, params, signature, inputs):
    """Each takes NumPy arrays, and gives its outputs as NumPy arrays."""
    compiled, core = jax.jit(fn.apply), jax.jit(lambda p, features: fn.core(p, features)[0])
    ways = {
        "TF": lambda: signature(**{name: tf.constant(x) for name, x in inputs.items()}),
        "plain": lambda: fn.apply(params, inputs),
        "stages": lambda: fn.postprocess(core(params, fn.preprocess(inputs)), inputs),
    }
    specs = jax.tree.leaves((fn.structured_inputs, fn.structured_outputs))
    if not any(spec.dtype == object for spec in specs):
        graph, state = nnx.split(tf2jax.nnx.Module(fn, params))
        module = jax.jit(lambda state, x: nnx.merge(graph, state)(x))
        ways["jit"] = lambda: tf2jax.trim(compiled(params, inputs))
        ways["Flax"] = lambda: tf2jax.trim(module(state, inputs))
    return ways


def seconds_of(ways):
    """The median over rounds in which the ways take turns. One that raises is left out."""
    times = {}
    for name, way in ways.items():
        try:
            waited(way())
            times[name] = []
        except (tf2jax.Tf2JaxError, tf.errors.OpError, TypeError):
            if name == "TF":
                return {}
    for _ in range(ROUNDS):
        for name in times:
            start, calls = time.perf_counter(), 0
            while not calls or time.perf_counter() - start < ROUND_SECONDS:
                waited(ways[name]())
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(found) for name, found in times.items()}


def measure(folder):
    case = json.loads((folder / "case.json").read_text())
    with np.load(folder / "reference.npz") as arrays:
        inputs = {key[3:]: arrays[key] for key in arrays if key.startswith("in/")}
    inputs = {name: x.astype(object) if x.dtype.kind == "S" else x for name, x in inputs.items()}
    name = case.get("signature", "serving_default")
    fn, params = tf2jax.load(folder / case["path"], signature=name)
    model = tf.saved_model.load(str(folder / case["path"]))
    small = seconds_of(ways_of(fn, params, model.signatures[name], inputs))
    yield "small", small
    specs = fn.structured_inputs[1]
    grown = {
        k: np.concatenate([x] * REPEATS)
        for k, x in inputs.items()
        if specs[k].shape and specs[k].shape[0] is None
    }
    if grown and small and small["TF"] * REPEATS < LONGEST_SECONDS:
        yield "large", seconds_of(ways_of(fn, params, model.signatures[name], inputs | grown))


def main(root, *names):
    ratios = {way: [] for way in WAYS}
    print(f"| Model | Batch | TF, ms | {' | '.join(WAYS)} |\n{'|---' * (3 + len(WAYS))}|")
    for folder in sorted(path.parent for path in Path(root).glob("*/case.json")):
        if names and folder.name not in names:
            continue
        for batch, times in measure(folder):
            if not times:
                continue
            row = {way: times[way] / times["TF"] for way in WAYS if way in times}
            for way, ratio in row.items():
                ratios[way].append(ratio)
            cells = " | ".join(f"{row[way]:.2f}" if way in row else "" for way in WAYS)
            print(f"| {folder.name} | {batch} | {times['TF'] * 1e3:.3g} | {cells} |", flush=True)
        jax.clear_caches()
    for title, combine in (("Geometric mean", statistics.geometric_mean), ("Worst", max)):
        cells = " | ".join(f"{combine(ratios[way] or [math.nan]):.2f}" for way in WAYS)
        print(f"| {title} | | | {cells} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
