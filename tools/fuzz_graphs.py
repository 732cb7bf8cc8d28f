"""Compare tf2jax with TensorFlow on random graphs, and print a reproduction of each failure.

    python tools/fuzz_graphs.py 0 20000

A seed always gives the same graph. `tests/ops/random_graphs/judging.py` says what a failure is.
"""

import argparse
import gc
import logging
import os
import pathlib
import sys
import time

# Each compiled program holds memory maps, of which a process may have only so many.
_BATCHES_BETWEEN_CLEARS = 50


def _summary(report):
    modes = ", ".join(f"{count} {mode}" for mode, count in sorted(report.graphs.items()))
    lines = [
        f"{report.graphs.total()} graphs ({modes}) with {report.ops.total()} nodes of"
        f" {len(report.ops)} ops, in {time.process_time():.0f} CPU seconds."
    ]
    for excuse in sorted({excuse for excuse, _ in report.excuses}):
        ops = [f"{op} {n}" for (kind, op), n in report.excuses.most_common() if kind == excuse]
        lines.append(f"Excused by {excuse}: {', '.join(ops)}.")
    return "\n".join([*lines, f"{len(report.failures)} failures."])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--optimize", action="store_true", help="compile as JAX does by default")
    parser.add_argument("--show-xla", action="store_true", help="list what only XLA excuses")
    arguments = parser.parse_args()

    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
    sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))
    import jax

    from tests.compiling import compile_cheaply

    if not arguments.optimize:
        compile_cheaply()
    from tests.ops.random_graphs import campaign

    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    # The collector would walk through all of TensorFlow's and JAX's modules again and again.
    gc.freeze()
    gc.set_threshold(50_000)
    report = campaign.Report()
    for count, seeds in enumerate(campaign.batches(arguments.start, arguments.stop), 1):
        known = len(report.failures)
        campaign.check_batch(seeds, report)
        for failure in report.failures[known:]:
            print(failure, end="\n\n", flush=True)
        if count % _BATCHES_BETWEEN_CLEARS == 0:
            jax.clear_caches()
            print(f"Done up to seed {seeds[-1]}.", file=sys.stderr)
    if arguments.show_xla:
        print("Only TensorFlow's XLA kernel agrees on these:", *report.xla_only, sep="\n\n")
    print(_summary(report))
    return bool(report.failures)


if __name__ == "__main__":
    sys.exit(main())
