"""What `from_model` and its function take, and what they refuse."""

import pickle
import sys

import jax
import numpy as np
import pytest

from tests.trees.planted import as_function, make_rows, plant
from tf2jax import errors, trees
from tf2jax._trees.encoding import encode
from tf2jax._trees.features import Feature

UNPICKLED = []


def note_unpickling():
    UNPICKLED.append(True)


class Telltale:
    def __reduce__(self):
        return note_unpickling, ()


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_file_is_never_unpickled(tmp_path, protocol):
    (path := tmp_path / "model.json").write_bytes(pickle.dumps(Telltale(), protocol))
    with pytest.raises(errors.Tf2JaxError, match="is a pickle" if protocol else "not an XGBoost"):
        trees.from_model(path)
    assert not UNPICKLED


def test_what_is_not_a_model(tmp_path, monkeypatch):
    with pytest.raises(errors.UnsupportedError, match="dict is not supported"):
        trees.from_model({})
    with pytest.raises(errors.ModelNotFoundError):
        trees.from_model(tmp_path / "absent.json")
    with pytest.raises(errors.ModelFormatError, match="0 YDF models"):
        trees.from_model(tmp_path)
    with pytest.raises(errors.InputError, match="'traversal'"):
        trees.from_model(tmp_path, "fastest")
    with pytest.raises(errors.InputError, match="'margin'"):
        trees.from_model(tmp_path, output="logits")
    monkeypatch.setitem(sys.modules, "treelite", None)
    (path := tmp_path / "model.json").write_text('{"learner": {}}')
    with pytest.raises(errors.MissingDependencyError, match="pip install 'treelite"):
        trees.from_model(path)


def test_inputs():
    fn, params = as_function(plant(4, 2), "traversal")
    x = make_rows(6)
    want = fn(params, x)[0]
    np.testing.assert_array_equal(fn(params, x.reshape(2, 3, 4))[0], want.reshape(2, 3))
    np.testing.assert_array_equal(fn(params, x.tolist(), rng=jax.random.key(0))[0], want)
    assert fn.split(params | {"other": 1}) == (params, {"other": 1})
    with pytest.raises(errors.InputError, match="needs 4 features"):
        fn(params, x[:, :3])
    with pytest.raises(errors.InputTypeError, match="matrix of numbers"):
        fn(params, [["a"] * 4])
    with pytest.raises(errors.InputTypeError, match="by position"):
        fn(params, {"a": x[:, 0]})
    with pytest.raises(errors.MissingInputError, match="'leaves'"):
        fn(x, x)
    with pytest.raises(errors.InputError, match="has the shape"):
        fn({"leaves": params["leaves"][1:]}, x)


def test_large_integers_keep_their_size_beside_a_column_on_the_device():
    data = {"time": np.int64([2**40]), "size": jax.numpy.ones(1)}
    matrix = encode([Feature(name) for name in data], data, False)
    assert matrix.tolist() == [[2.0**40, 1]]
