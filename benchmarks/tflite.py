"""A TFLite model under `jax.jit`, beside TFLite's default interpreter on as many threads.

Run: python -m benchmarks.tflite ZOO
The zoo is that of tools/check_tflite.py, whose converted files `--cache` can share.
"""

import argparse
import functools
import os
import tempfile
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import tensorflow as tf

import tf2jax
from tools.check_tflite import SIGNATURE, converted, recorded

MODELS = ("keras3_unet", "keras2_mobilenet_v2", "keras3_mobilenet_v3", "keras3_resnet50")
ROUNDS, CALLS = 5, 10


def milliseconds(calls, clock):
    """The median of each. They take turns by rounds, as one's idle threads spin for a while."""
    times = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, seen in zip(calls, times, strict=True):
            call()
            for _ in range(CALLS):
                start = clock()
                call()
                seen.append(clock() - start)
    return np.median(times, axis=1) * 1000


def calls_of(path, inputs, threads):
    fn, params = tf2jax.load(path)
    apply, params = jax.jit(fn.apply), jax.device_put(params)
    with warnings.catch_warnings(action="ignore"):
        runner = tf.lite.Interpreter(str(path), num_threads=threads).get_signature_runner(SIGNATURE)
    return lambda: jax.device_get(apply(params, inputs)), functools.partial(runner, **inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--forms", nargs="+", default=["float32", "int8"])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    options, threads = parser.parse_args(), len(os.sched_getaffinity(0))
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(f"JAX {jax.__version__}, TFLite {tf.__version__}, {threads} threads\n")
    print("| Model | Form | Batch | tf2jax, ms | TFLite, ms | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for form in options.forms:
            for name in options.models:
                path = converted(options.zoo / name, form, options.cache or Path(scratch))
                inputs = recorded(options.zoo / name)
                ours, theirs = milliseconds(calls_of(path, inputs, threads), clock)
                batch = len(next(iter(inputs.values())))
                figures = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}"
                print(f"| {name} | {form} | {batch} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
