import re

import h5py
import keras
import numpy as np
import pytest
import tf_keras

import tf2jax
from tests.formats.keras_configs import edit_config
from tests.fuzzing.targets import is_refused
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


@pytest.fixture
def unopened(monkeypatch):
    for library in (keras, tf_keras):
        monkeypatch.setattr(library.models, "load_model", lambda *_, **__: pytest.fail("Opened"))


@pytest.mark.parametrize(
    ("library", "name"),
    [(library, name) for library in (keras, tf_keras) for name in ("m.keras", "m.h5")],
)
def test_a_lambda_in_an_inner_model_is_refused(tmp_path, unopened, library, name):
    saved(library, library.Sequential([library.layers.Lambda(lambda x: x)]), tmp_path / name)
    with pytest.raises(UnsupportedError, match=r"Lambda.*never runs code"):
        tf2jax.load(tmp_path / name)


def described(kind, config, module=None):
    return {"class_name": kind, "config": config, "module": module}


@WRITERS
@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (described("function", "sqrt", "math"), "'sqrt' from the module 'math'"),
        (described("function", "get_file", "keras.utils"), "'get_file' from"),
        (described("Fraction", {}, "fractions"), "'Fraction' from the module 'fractions'"),
        (described("__lambda__", {"value": []}), "__lambda__"),
        (described("TFSMLayer", {"filepath": "other"}, "keras.layers"), "TFSMLayer"),
        (described("TFOpLambda", {"function": "io.read_file"}), "tf.io.read_file"),
        (described("TensorFlowOpLayer", {"node_def": {"op": "ReadFile"}}), "the op ReadFile"),
        (described("StringLookup", {"vocabulary": "words.txt"}), "reads the file 'words.txt'"),
    ],
)
def test_other_stored_code_is_refused(tmp_path, unopened, library, name, stored, words):
    def edit(config):
        config["config"]["layers"][-1]["config"]["activation"] = stored
        return config

    saved(library, library.layers.Dense(2), tmp_path / name)
    edit_config(tmp_path / name, edit)
    with pytest.raises(UnsupportedError, match=f"{words}.*never runs code"):
        tf2jax.load(tmp_path / name)


def test_weights_in_another_file_are_refused(tmp_path, unopened):
    saved(tf_keras, tf_keras.layers.Dense(2), path := tmp_path / "m.h5")
    with h5py.File(path, "r+") as file:
        file["model_weights/more"] = h5py.ExternalLink(tmp_path / "other.h5", "/")
    with pytest.raises(ModelFormatError, match="from another file"):
        tf2jax.load(path)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "name"), [(keras, "m.h5"), (tf_keras, "m.keras")])
def test_each_library_opens_its_other_format(tmp_path, library, name):
    model = saved(library, library.layers.Dense(3, "gelu", name="y"), tmp_path / name)
    fn, params = tf2jax.load(tmp_path / name)
    assert_close(fn.apply(params, x=X)["y"], model(X))


@pytest.mark.slow
def test_a_mutant_loads_or_gives_one_of_our_errors():
    assert {is_refused("keras_file", seed) for seed in range(20)} == {False, True}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["m.h5", "web_model", "small_int8.tflite"])
def test_each_format_is_ported(tmp_path, name):
    saved(tf_keras, tf_keras.layers.Dense(2), tmp_path / "m.h5")
    path = (tmp_path if name == "m.h5" else DATA) / name
    options = ["--dequantize"] * name.endswith("tflite")
    assert main(["port", str(path), str(tmp_path / "out"), *options]) == 0
    assert re.search(r"nnx\.(Linear|Conv)", (tmp_path / "out/model.py").read_text())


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
