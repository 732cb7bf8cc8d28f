"""tf2jax beside TensorFlow, OpenVINO, DeepMind's tf2jax and Keras on JAX, on the same inputs.

Run: python benchmarks/models/run.py FOLDER [--peer-python PYTHON] [--chart FILE.svg]

FOLDER keeps the exported models and the raw times. Exporting needs the test dependencies; after
that, an engine that is not installed is left out. PYTHON is the interpreter of an environment of
its own that has TensorFlow, OpenVINO and the `tf2jax` from PyPI.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import report
from report import ENGINES, KERAS, OPENVINO, OURS, PEER, PLAIN, TENSORFLOWS, TF, WARM, XLA

HERE = Path(__file__).parent
MODELS = ["ResNet50", "MobileNetV2", "EfficientNetB0", "U-Net", "MiniLM", "DistilGPT2", "LSTM"]
# As a share of the largest value. A gradient's norm moves more, as ReLUs flip in the last digit.
TOLERANCES = {"inference": 2e-3, "gradient": 3e-2}
# The engines share one GPU, and must multiply float32 there in full to give the same numbers.
ON_A_GPU = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "NVIDIA_TF32_OVERRIDE": "0",
    "JAX_DEFAULT_MATMUL_PRECISION": "float32",
}


class Worker:
    def __init__(self, engine, folder, python, **environment):
        inherited = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [python, HERE / "worker.py", engine, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=ON_A_GPU | inherited | environment,
            bufsize=0,
        )

    def send(self, task, batch, is_timed=False):
        request = json.dumps({"task": task, "batch": batch, "is_timed": is_timed})
        if self.process.poll() is None:
            self.process.stdin.write(f"{request}\n".encode())
        return self

    def receive(self):
        line = self.process.stdout.readline()
        return json.loads(line) if line else {"error": "the process ended"}

    def cold_start(self, batch):
        """Seconds from starting the process to its first result, and its peak megabytes."""
        reply = self.send("inference", batch).receive()
        return (
            None if "error" in reply else (time.perf_counter() - self.started, reply["megabytes"])
        )

    def close(self):
        self.process.kill()
        self.process.wait()


def faults(replies, task):
    """Why each engine that is not to be timed is not."""
    found = {engine: reply["error"] for engine, reply in replies.items() if "error" in reply}
    reference = TF if "values" in replies.get(TF, {}) else OURS
    want = np.array(replies[reference].get("values", np.nan))
    for engine in replies.keys() - found.keys():
        error = np.abs(replies[engine]["values"] - want).max() / np.abs(want).max()
        if not error <= TOLERANCES[task]:
            found[engine] = f"differs from {reference} by {error:.1e}"
    return found


def measure(workers, task, batch, rounds):
    """Each engine's times. They compile together, and then take turns."""
    for worker in workers.values():
        worker.send(task, batch)
    failed = faults({engine: worker.receive() for engine, worker in workers.items()}, task)
    times = {engine: [] for engine in workers if engine not in failed}
    for _ in range(rounds):
        for engine, seconds in times.items():
            seconds.append(workers[engine].send(task, batch, True).receive()["seconds"])
    return {"task": task, "batch": batch, "times": times, "failed": failed}


def start(pythons, folder, batch, repeats):
    """A worker for each engine, and the cold starts. Those that we compare are repeated."""
    workers, starts = {}, {engine: [] for engine in (WARM, *pythons)}

    def once_more(engine, **environment):
        worker = Worker(engine, folder, pythons[engine], **environment)
        result = worker.cold_start(batch)
        worker.close()
        return result

    with tempfile.TemporaryDirectory() as cache:
        cached = {
            "JAX_COMPILATION_CACHE_DIR": cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        once_more(OURS, **cached)
        for engine, python in pythons.items():
            workers[engine] = Worker(engine, folder, python)
            starts[engine].append(workers[engine].cold_start(batch))
        starts[WARM].append(once_more(OURS, **cached))
        for _ in range(repeats - 1):
            for engine in {OURS, PEER} & pythons.keys():
                starts[engine].append(once_more(engine))
            starts[WARM].append(once_more(OURS, **cached))
    return workers, starts


def interpreters(folder, peer_python):
    is_present = dict.fromkeys(TENSORFLOWS, importlib.util.find_spec("tensorflow")) | {
        OURS: True,
        PLAIN: True,
        OPENVINO: peer_python,
        PEER: peer_python,
        KERAS: importlib.util.find_spec("keras") and (folder / "model.keras").exists(),
    }
    return {
        e: peer_python if e in (PEER, OPENVINO) else sys.executable
        for e in ENGINES
        if is_present[e]
    }


def benchmark(model, options):
    folder = options.folder / model
    if not (folder / "x.npy").exists():
        build = [sys.executable, HERE / "build.py", model, folder]
        subprocess.run(build, check=True, stdout=sys.stderr)
    pythons = interpreters(folder, options.peer_python)
    workers, starts = start(pythons, folder, options.batches[0], options.starts)
    rows = []
    for task in ("inference",) if model == "DistilGPT2" else TOLERANCES:
        # Under XLA, the gradient of a restored function is compiled again for each input.
        without = (XLA, PLAIN, OPENVINO) if task == "gradient" else ()
        taking_part = {engine: x for engine, x in workers.items() if engine not in without}
        # The last batch is large, and is only for inference on the smaller models.
        has_large = task == "inference" and model != "DistilGPT2"
        batches = [*options.batches, options.large_batch][: len(options.batches) + has_large]
        rows += [measure(taking_part, task, batch, options.rounds) for batch in batches]
    for worker in workers.values():
        worker.close()
    return {"rows": rows, "starts": starts}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 9])
    parser.add_argument("--large-batch", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--starts", type=int, default=3, help="how often to time a cold start")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()

    results = {}
    for model in options.models:
        print(f"Timing {model}", file=sys.stderr)
        results[model] = benchmark(model, options)
        (options.folder / "results.json").write_text(json.dumps(results))
    print(report.text(results))
    if options.chart:
        report.draw(results, options.chart)


if __name__ == "__main__":
    main()
