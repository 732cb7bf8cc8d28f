"""Load and call models again and again, and count what stays behind.

python -m tests.programs.repeated_loads 1000
"""

import collections
import gc
import os
import sys

import jax

import tf2jax
from tests.promises.support import TABULAR
from tests.stored import CLASSIFIER, DATA, SESSION, recorded

X, IMAGE = recorded(CLASSIFIER)["x"], recorded(SESSION)["x"]
FORESTS = DATA.parent / "trees" / "data" / "forests"
USES = {
    CLASSIFIER: lambda fn, params: (fn(params, X, 1.0), jax.eval_shape(fn.apply, params, X, 1.0)),
    SESSION / "v2": lambda fn, params: None,
    SESSION / "frozen.pb": lambda fn, params: fn(params, IMAGE),
    TABULAR: lambda fn, params: fn.preprocess([[1.0]], [1], ["Oslo"]),
    FORESTS: lambda fn, params: None,
}
CHOICES = {SESSION / "v2": {"inputs": "x", "outputs": "probs"}, FORESTS: {"signature": "cart"}}


def load_in_turn(count):
    for number in range(count):
        path = list(USES)[number % len(USES)]
        USES[path](*tf2jax.load(path, **CHOICES.get(path, {})))


def census():
    """Python's objects by type, JAX's arrays, open files and mapped files."""
    while gc.collect():
        pass
    counts = collections.Counter(type(thing).__qualname__ for thing in gc.get_objects())
    counts["(arrays)"], counts["(files)"] = len(jax.live_arrays()), len(os.listdir("/dev/fd"))
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps") as maps:
            counts["(mapped)"] = sum(str(DATA.parent) in line for line in maps)
    return counts


def growth(count):
    """What there is more of after `count` loads, once the caches are warm."""
    load_in_turn(2 * len(USES))
    before = census()
    load_in_turn(count)
    return census() - before - collections.Counter(Counter=1)


if __name__ == "__main__":
    import resource

    for _ in range(2):
        print(growth(int(sys.argv[1])), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
