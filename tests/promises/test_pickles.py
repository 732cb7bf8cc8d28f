"""Pickles of every version open, and new ones name nothing that may move."""

import gzip
import io
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest

from tests.promises import pickles
from tests.promises.support import DATA
from tf2jax import _pickles, errors

SAMPLES = sorted((DATA / "pickles").iterdir())


def assert_same(got, want):
    if np.asarray(want).dtype.kind == "f":
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_stored_pickle_gives_the_results_that_it_gave_then(path):
    if path.name.startswith("converted"):
        pytest.importorskip("tensorflow")
    for function, args, kwargs, want in pickle.loads(gzip.decompress(path.read_bytes())):
        jax.tree.map(assert_same, function(*args, **kwargs), want)


def test_each_version_has_a_sample():
    assert {path.name for path in SAMPLES} >= {
        f"loaded_{version}.pkl.gz" for version in range(1, _pickles.VERSION + 1)
    }


def our_names_in(data):
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return {name for name in named if name.startswith("tf2jax")}


def test_a_new_pickle_names_one_function_and_opens_in_a_new_process():
    data = pickle.dumps(list(pickles.loaded()))
    assert our_names_in(data) == {"tf2jax._pickles.restore"}
    program = "import pickle, sys; [f(*a, **k) for f, a, k in pickle.load(sys.stdin.buffer)]"
    subprocess.run([sys.executable, "-c", program], input=data, check=True)


def test_a_pickle_from_a_later_version_says_so():
    with pytest.raises(errors.UnsupportedError, match="Upgrade"):
        _pickles.restore(_pickles.VERSION + 1, "Program", (), {})
