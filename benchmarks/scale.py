"""How the time and memory of loading and tracing grow with the size of a model.

Run: python benchmarks/scale.py [--peer-python PATH] [--cases NAME ...]

Each figure comes from a fresh process, and leaves out what its imports take. Only the peer,
DeepMind's tf2jax in an environment of its own, needs TensorFlow.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MEGABYTE = 10**6
VARIABLES = 100


def wide(count):
    def body(nodes, x):
        return nodes.floats("AddN", *(nodes.floats("Sin", x) for _ in range(count)), N=count)

    return body


def small_functions(model, count):
    """Each function has three nodes, and a fourth calls it."""

    def body(nodes, x):
        for number in range(count // 4):
            x = nodes.call(model.function(f"f{number}", built().chain(3)), x)
        return x

    return body


def built():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests import built

    return built


def write_graph(folder, case, count):
    layout, kind = case.split("-")
    model = built().Model((4,))
    bodies = {"chain": built().chain, "wide": wide}
    body = small_functions(model, count) if kind == "functions" else bodies[kind](count)
    return getattr(model, layout)(folder, body)


def write_constant(folder, _, megabytes):
    values = np.arange(megabytes * MEGABYTE // 4, dtype=np.float32).reshape(-1, 4)
    return built().Model((4,)).tf1(folder, lambda n, x: n.floats("AddV2", x, n.const(values)))


def write_checkpoint(folder, _, megabytes):
    model, dtype = built().Model((4,)), np.dtype(np.float32)
    from tests.formats.support import write_bundle

    values = np.arange(megabytes * MEGABYTE // 4 // VARIABLES, dtype=dtype).reshape(-1, 4)
    names = [f"v{number}" for number in range(VARIABLES)]

    def body(nodes, x):
        for name in names:
            variable = nodes.add("VariableV2", name=name, dtype=dtype, shape=values.shape)
            x = nodes.floats("AddV2", x, variable)
        return x

    (folder / "variables").mkdir()
    write_bundle(folder / "variables" / "variables", dict.fromkeys(names, values))
    return model.tf1(folder, body)


GRAPHS = [
    f"{layout}-{kind}" for layout in ("tf1", "tf2") for kind in ("chain", "wide", "functions")
]
WRITERS = dict.fromkeys(GRAPHS, write_graph)
WRITERS |= {"constant": write_constant, "checkpoint": write_checkpoint}


def our_loader():
    import tf2jax

    return tf2jax.load


def peer_loader():
    import tensorflow as tf
    from tensorflow.core.protobuf import saved_model_pb2

    import tf2jax

    def load(folder):
        saved = saved_model_pb2.SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())

        @tf.function(autograph=False)
        def function(x):
            return tf.graph_util.import_graph_def(saved.meta_graphs[0].graph_def, {"x": x}, ["y:0"])

        return tf2jax.convert(function, tf.TensorSpec([4]))

    return load


def usage():
    """CPU seconds, and the peak of resident memory in MB."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `getrusage` starts from the peak of the parent process.
        peak = int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return np.array([time.process_time(), peak / MEGABYTE])


def measure(engine, folder, seconds):
    import jax

    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
    load, x = (our_loader if engine == "ours" else peer_loader)(), jax.numpy.ones(4)
    start = usage()
    fn, params = load(folder)
    loaded = usage()
    jax.jit(fn).trace(params, x)
    traced = usage()
    print(json.dumps([loaded[0] - start[0], traced[0] - loaded[0], traced[1] - start[1]]))


def cells(python, engine, folder, seconds):
    command = [python, __file__, "--measure", engine, str(folder), str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode < 0:
        return [f"over {seconds}", "", ""]
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
        return ["fails", "", ""]
    load, trace, memory = json.loads(done.stdout.splitlines()[-1])
    return [f"{load:.2f}", f"{trace:.2f}", f"{memory:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 200_000])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[500])
    parser.add_argument("--peer-python", help="the Python of an environment that has the peer")
    parser.add_argument("--peer-nodes", type=int, default=10_000, help="its largest graphs")
    parser.add_argument("--timeout", type=int, default=150, help="CPU seconds for each process")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    titles = ["Case", "Size", "Load, s", "Trace, s", "Peak, MB"]
    titles += ["Peer: load, s", "Trace, s", "Peak, MB"] * bool(options.peer_python)
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for case in options.cases:
        for size in options.nodes if case in GRAPHS else options.megabytes:
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[case](Path(folder), case, size)
                row = [case, f"{size:,} {'nodes' if case in GRAPHS else 'MB'}"]
                row += cells(sys.executable, "ours", folder, options.timeout)
                # The peer has no reader of checkpoints.
                if options.peer_python and case != "checkpoint" and size <= options.peer_nodes:
                    row += cells(options.peer_python, "peer", folder, options.timeout)
            print(f"| {' | '.join(row + [''] * (len(titles) - len(row)))} |", flush=True)
    return None


if __name__ == "__main__":
    main()
