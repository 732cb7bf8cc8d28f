"""One engine with one model, in a process of its own. It answers each line of JSON with one."""

import itertools
import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

SECONDS_PER_TURN = 0.15
CALLS = itertools.count(1)


def on_jax(forward, trainable, others):
    """`forward(trainable, others, x)` as a compiled inference and a compiled gradient."""
    import jax

    trainable, others = jax.device_put((trainable, others))
    tasks = {
        "inference": jax.jit(forward),
        "gradient": jax.jit(jax.grad(lambda *args: (forward(*args) ** 2).mean())),
    }
    return lambda task, x: jax.tree.leaves(jax.block_until_ready(tasks[task](trainable, others, x)))


def ours(folder):
    import tf2jax

    fn, params = tf2jax.load(folder / "saved_model")
    return on_jax(lambda a, b, x: fn.apply(a | b, x)["y"], *fn.split(params))


def plain_call(folder):
    import jax

    import tf2jax

    fn, params = tf2jax.load(folder / "saved_model")
    return lambda task, x: [jax.block_until_ready(fn(params, x)[0]["y"])]


def openvino(folder):
    import openvino

    # On some CPUs it would otherwise compute in bfloat16.
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": os.cpu_count()}
    model = openvino.Core().compile_model(folder / "saved_model", "CPU", options)
    return lambda task, x: [model(x)[0]]


def peer(folder):
    import tensorflow as tf

    import tf2jax

    # It fails on EfficientNet's custom gradient, which is only the derivative of swish.
    tf2jax.update_config("convert_custom_gradient", False)
    model = tf.saved_model.load(str(folder / "saved_model"))
    converted = {}

    def run(task, x):
        # It fixes shapes when it converts, so each batch size has a function of its own.
        if x.shape not in converted:
            fn, params = tf2jax.convert(model.serve, x)
            parts = [
                {k: np.asarray(v) for k, v in params.items() if v.trainable == flag}
                for flag in (True, False)
            ]
            converted[x.shape] = on_jax(lambda a, b, x: fn(a | b, x)[0]["y"], *parts)
        return converted[x.shape](task, x)

    return run


def keras_on_jax(folder):
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    model = keras.saving.load_model(folder / "model.keras")
    parts = [
        [v.value for v in vs] for vs in (model.trainable_variables, model.non_trainable_variables)
    ]
    return on_jax(lambda a, b, x: model.stateless_call(a, b, x)[0], *parts)


def tensorflow(folder, jit_compile=False, has_onednn=False):
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(has_onednn))
    import tensorflow as tf

    model = tf.saved_model.load(str(folder / "saved_model"))

    def gradient(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model.serve(x)["y"] ** 2)
        found = tape.gradient(loss, [v for v in model.weights if v.trainable])
        return [tf.convert_to_tensor(g) for g in found if g is not None]

    tasks = {
        "inference": tf.function(lambda x: [model.serve(x)["y"]], jit_compile=jit_compile),
        "gradient": tf.function(gradient, jit_compile=jit_compile),
    }

    def run(task, x):
        results = tasks[task](x)
        tf.test.experimental.sync_devices()
        return results

    return run


ENGINES = {
    "tf2jax": ours,
    "plain call": plain_call,
    "OpenVINO": openvino,
    "TF": tensorflow,
    "TF with oneDNN": lambda folder: tensorflow(folder, has_onednn=True),
    "TF with XLA": lambda folder: tensorflow(folder, jit_compile=True),
    "peer": peer,
    "Keras on JAX": keras_on_jax,
}


def check(run, inputs, task, batch):
    """Numbers to compare with those of the other engines, and the peak memory so far."""
    results = run(task, inputs[:batch])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if task == "inference":
        values = np.asarray(results[0], np.float64).ravel()[-1000:].tolist()
    else:
        values = [sum(float((np.asarray(g, np.float64) ** 2).sum()) for g in results) ** 0.5]
    return {"values": values, "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def timed(run, inputs, task, batch):
    """The median of as many calls as fit in a turn, each with other inputs than the last."""
    times = []
    while sum(times) < SECONDS_PER_TURN:
        x = inputs[(np.arange(batch) + next(CALLS) * batch) % len(inputs)]
        start = time.perf_counter()
        run(task, x)
        times.append(time.perf_counter() - start)
    return {"seconds": float(np.median(times))}


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    folder, run = Path(sys.argv[2]), None
    inputs = np.load(folder / "x.npy")
    for line in sys.stdin:
        try:
            run = run or ENGINES[sys.argv[1]](folder)
            request = json.loads(line)
            reply = (timed if request.pop("is_timed") else check)(run, inputs, **request)
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:100]}"}
        print(json.dumps(reply), file=replies, flush=True)
