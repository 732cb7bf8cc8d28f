"""Sixteen threads begin at once, in a process that has not imported JAX. Run as a module."""

import sys

import tf2jax
from tests.programs.threads import in_sixteen_threads
from tests.promises.support import TABULAR
from tests.stored import CLASSIFIER, RECURRENT, SESSION, assert_close, recorded

# Each thread comes in by one of these, and so imports other modules first.
DOORS = ["load", "override_config", "save", "supported_ops", "trees", "trim", "Static", "convert"]
# What to load, whose recorded results to take, the inputs among those, and the output.
CALLS = [
    (CLASSIFIER, CLASSIFIER, lambda want: (want["x"], 1.0), "logits"),
    (RECURRENT, RECURRENT, lambda want: (want["xs"],), "states"),
    (SESSION / "frozen.pb", SESSION, lambda want: (want["x"],), "probs"),
    (TABULAR, TABULAR, lambda want: (want["age"], want["rooms"], want["city"]), "price"),
]
# Read first: `np.load` calls `ast.parse`, which is not thread-safe before Python 3.11.8.
RECORDED = {model: recorded(model) for _, model, _, _ in CALLS}


def load_and_call(number):
    getattr(tf2jax, DOORS[number % len(DOORS)])
    path, model, inputs, name = CALLS[number // 4]
    want = RECORDED[model]
    fn, params = tf2jax.load(path)
    import jax

    (got,) = jax.tree.leaves(fn.apply(params, *inputs(want)))
    assert_close(got, want[name])


def race():
    assert "jax" not in sys.modules
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    in_sixteen_threads(load_and_call)
    sys.setswitchinterval(interval)


if __name__ == "__main__":
    race()
