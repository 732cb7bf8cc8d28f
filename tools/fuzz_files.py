"""Read mutated files for a while, and print the seed of each that is not handled well.

    python tools/fuzz_files.py --seconds 60 graph checkpoint

A mutant must give the right value or one of our errors, within a cap on time and memory.
`tests/fuzzing/targets.py` has the targets; `is_refused(target, seed)` there repeats a failure.
"""

import argparse
import collections
import multiprocessing
import pathlib
import resource
import signal
import sys
import time
import traceback

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

_SECONDS_FOR_ONE = 10
_MEMORY = 6 * 2**30


def _work(target, seed, seconds, pipe):
    from tests.fuzzing.targets import is_refused

    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    while seconds > 0:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_ONE)
        start = _cpu_seconds()
        try:
            outcome = "refused" if is_refused(target, seed) else "read"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            outcome = f"{error!r:.150} at {pathlib.Path(place.filename).name}:{place.lineno}"
        pipe.send((outcome, spent := _cpu_seconds() - start))
        seed, seconds = seed + 1, seconds - spent


def _cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _outcomes(target, seed, seconds):
    """Each seed and what came of it. A worker that dies is followed by another."""
    context = multiprocessing.get_context("spawn")
    while seconds > 0:
        ours, theirs = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(target, seed, seconds, theirs))
        worker.start()
        theirs.close()
        try:
            while True:
                outcome, spent = ours.recv()
                yield seed, outcome
                seed, seconds = seed + 1, seconds - spent
        except EOFError:
            worker.join()
        if worker.exitcode:
            is_hung = worker.exitcode == -signal.SIGPROF
            yield seed, "a hang" if is_hung else f"a crash with the status {worker.exitcode}"
            seed, seconds = seed + 1, seconds - (_SECONDS_FOR_ONE if is_hung else 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", help="all of them by default")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time for each target")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    from tests.fuzzing.targets import TARGETS

    failures = set()
    for target in options.targets or TARGETS:
        counts = collections.Counter()
        for seed, outcome in _outcomes(target, options.start, options.seconds):
            has_failed = outcome not in ("read", "refused")
            counts["failed" if has_failed else outcome] += 1
            if has_failed and (target, outcome) not in failures:
                failures.add((target, outcome))
                print(f"{target}, seed {seed}: {outcome}", flush=True)
        print(f"{target}: {counts.total()} mutants, {dict(counts)}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
