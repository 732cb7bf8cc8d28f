"""One of each thing that users pickle.

`python tests/promises/pickles.py VERSION` stores them, with a checkout of that version on the path.
"""

import gzip
import pickle
import sys
from pathlib import Path

import numpy as np

import tf2jax
from tests.trees.planted import FEATURES, as_function, plant

TESTS = Path(__file__).parents[1]
X = np.float32([[1, 2, 3], [0, -1, 0.5]])


def loaded():
    """Each is a function, its arguments and its keywords."""
    fn, params = tf2jax.load(TESTS / "data/classifier", function="__call__")
    yield fn, (params, X), {"training": False}
    yield fn.core, (params, fn.preprocess(X, training=False)), {}
    fn, params = tf2jax.load(TESTS / "data/recurrent")
    yield fn.apply, (params, X), {}
    fn, params = tf2jax.load(TESTS / "promises/data/tabular", signature="visit")
    yield fn, (params, np.array([b"Oslo", b"Bern"], object)), {}
    yield fn.core, (params, fn.preprocess(np.array([b"Oslo"], object))), {}
    fn, params = as_function(plant(4, 2), "traversal")
    yield fn, (params, np.resize(X, (2, FEATURES))), {}


def converted():
    import tensorflow as tf

    w = tf.Variable([1.0, 2.0, 3.0], name="w")
    fn, params = tf2jax.convert(tf.function(lambda x: tf.nn.silu(x * w)), X)
    yield fn, (params, X), {}
    sums = tf.function(lambda r: tf.sparse.reduce_sum(r.to_sparse(), 1))
    fn = tf2jax.convert_functional(sums, tf.RaggedTensorSpec([None, None]))
    yield fn, (tf2jax.Ragged(X[0], (np.int64([0, 1, 3]),)),), {}


def with_results(calls):
    return [(f, args, kwargs, f(*args, **kwargs)) for f, args, kwargs in calls]


if __name__ == "__main__":
    for make in (loaded, converted):
        path = TESTS / f"promises/data/pickles/{make.__name__}_{sys.argv[1]}.pkl.gz"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(pickle.dumps(with_results(make())), mtime=0))
