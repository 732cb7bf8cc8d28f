import keras
import numpy as np
import pytest
import tf_keras

import tf2jax
from tests.stored import DATA, assert_close
from tf2jax._cli import main
from tf2jax.errors import ModelFormatError, UnsupportedError

X = np.float32([[1, 2], [3, 5]])
WRITERS = pytest.mark.parametrize(("library", "name"), [(keras, "m.keras"), (tf_keras, "m.h5")])


def saved(library, layer, path):
    x = library.Input([2], name="x")
    (model := library.Model(x, layer(x))).save(path)
    return model


@WRITERS
def test_both_modes_and_the_commands(tmp_path, library, name):
    model = saved(library, library.layers.BatchNormalization(name="y"), path := tmp_path / name)
    fn, params = tf2jax.load(path)
    assert_close(fn.apply(params, x=X)["y"], model(X))
    assert_close(fn.train_mode().apply(params, x=X)["y"], model(X, training=True))
    assert [main([command, str(path)]) for command in ("inspect", "run", "check")] == [0] * 3
    assert main(["export", str(path), str(tmp_path / "out")]) == 0
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ModelFormatError, match="truncated"):
        tf2jax.load(path)


@WRITERS
def test_stored_code_is_refused(tmp_path, library, name):
    saved(library, library.layers.Lambda(lambda x: x), tmp_path / name)
    with pytest.raises(UnsupportedError, match=r"Lambda.*never runs code"):
        tf2jax.load(tmp_path / name)


@WRITERS
def test_custom_objects(tmp_path, library, name):
    class Twice(library.layers.Layer):
        def call(self, x):
            return 2 * x

    saved(library, Twice(name="y"), tmp_path / name)
    with pytest.raises(tf2jax.Tf2JaxError, match="custom_objects="):
        tf2jax.load(tmp_path / name)
    fn, params = tf2jax.load(tmp_path / name, custom_objects={"Twice": Twice})
    assert_close(fn.apply(params, X)["y"], 2 * X)


def test_a_tfjs_model_is_checked_with_tensorflow():
    assert main(["check", str(DATA / "web_model")]) == 0
