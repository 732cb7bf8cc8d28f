"""Compare tf2jax with TensorFlow on random graphs, and print a reproduction of each failure.

    python tools/fuzz_graphs.py 0 20000

A seed always gives the same graph. In `tests/ops/random_graphs`, `judging.py`, `edges.py` and
`trials.py` say what a failure is.
"""

import argparse
import collections
import gc
import logging
import os
import pathlib
import sys
import time

# Each compiled program holds memory maps, of which a process may have only so many.
_BATCHES_BETWEEN_CLEARS = 50


def _summary(report):
    names = collections.Counter(mode.name for mode in report.graphs.elements())
    modes = ", ".join(f"{count} {name}" for name, count in names.most_common())
    with_x64 = sum(count for mode, count in report.graphs.items() if mode.x64)
    errors = ", ".join(f"{op} {count}" for op, count in report.errors.most_common())
    lines = [
        f"{report.graphs.total()} graphs ({modes}; {with_x64} with x64 on) with"
        f" {report.ops.total()} nodes of {len(report.ops)} ops, in {time.process_time():.0f} CPU"
        " seconds.",
        f"Both raised in {report.errors.total()} calls: {errors}.",
        *(f"{what.capitalize()}: {count}." for what, count in sorted(report.counts.items())),
    ]
    for name, limit in sorted({key[:2] for key in report.thresholds}):
        counts = [report.thresholds[name, limit, side] for side in (-1, 0, 1)]
        lines.append(f"Below, at and above {name} = {limit}: {counts}.")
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
    # JAX logs each error that compiled code raises.
    logging.getLogger("jax").setLevel(logging.CRITICAL)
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
