"""The models in `data/`, which tools/make_test_models.py wrote, and TensorFlow's results."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).with_name("data")
CLASSIFIER, RECURRENT, SESSION = DATA / "classifier", DATA / "recurrent", DATA / "session_graph"
KERAS_EXPORT = DATA / "keras_export"


def recorded(model):
    with np.load(model.with_suffix(".npz")) as arrays:
        return dict(arrays)


def assert_close(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
