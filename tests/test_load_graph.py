"""`load` on TF1 SavedModels, checkpoints and frozen graphs."""

import shutil

import jax
import numpy as np
import pytest

import tf2jax
from tests.built import Model, chain
from tests.stored import SESSION, assert_close, recorded
from tf2jax import errors

TF = recorded(SESSION)
X = TF["x"]
KEYS = {"kernel/part_0", "kernel/part_1", "bias"}


def test_a_saved_model_defaults_to_serving():
    fn, params = tf2jax.load(SESSION / "saved_model")
    assert set(params) == KEYS
    assert_close(jax.jit(fn)(params, features=X)[0]["probs"], TF["probs"])


def test_tags_choose_another_graph_whose_write_lands_in_params():
    fn, params = tf2jax.load(SESSION / "saved_model", tags=["train"])
    for expected in (1, 2):
        outputs, params = jax.jit(fn)(params, X)
        assert outputs["count"] == params["steps"] == expected


@pytest.mark.parametrize("path", ["v1/model.meta", "v2/model.meta", "v2/model", "v2"])
def test_a_checkpoint_with_its_graph(path):
    fn, params = tf2jax.load(SESSION / path, inputs=["x:0"], outputs=["probs:0", "hidden"])
    assert set(params) == KEYS
    outputs, _ = fn(params, {"x:0": X})
    assert_close(outputs["probs:0"], TF["probs"])
    assert_close(outputs["hidden"], TF["hidden"])


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_a_frozen_graph_uses_its_placeholders_and_its_ends(name):
    fn, params = tf2jax.load(SESSION / name)
    assert params == {}
    assert_close(fn(params, X)[0]["probs:0"], TF["probs"])
    assert not np.allclose(fn(params, X, halved=True)[0]["probs:0"], TF["probs"])


def test_a_graph_can_be_fed_in_the_middle():
    fn, params = tf2jax.load(SESSION / "v2", inputs="logits:0", outputs="probs:0")
    assert params == {}
    assert_close(fn(params, TF["logits"])[0]["probs:0"], TF["probs"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"outputs=.*placeholders are \['x:0'.*'probs:0'"),
        ({"outputs": "prob:0"}, "Did you mean 'probs'"),
        ({"outputs": "probs:3"}, "1 outputs"),
        ({"inputs": "halved", "outputs": "probs"}, r"also need the placeholders \['x:0'\]"),
    ],
)
def test_an_unclear_cut_lists_the_candidates(options, message):
    with pytest.raises(errors.InputError, match=message):
        tf2jax.load(SESSION / "v2", **options)


def test_a_missing_shard_is_named(tmp_path):
    shutil.copytree(SESSION / "saved_model", tmp_path / "model")
    (tmp_path / "model/variables/variables.data-00000-of-00001").unlink()
    with pytest.raises(errors.ModelNotFoundError, match=r"variables\.data-00000-of-00001"):
        tf2jax.load(tmp_path / "model")


def test_an_old_file_gets_defaults_and_its_stale_notes_are_ignored(tmp_path):
    float32 = "{ type: DT_FLOAT } }"
    (tmp_path / "old.pbtxt").write_text(f"""
        node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {float32}
                attr {{ key: 'shape' value {{ shape {{}} }} }} }}
        node {{ name: 'y' op: 'MatMul' input: 'x' input: 'x' device: '/job:worker/gpu:7'
                attr {{ key: 'T' value {float32}
                attr {{ key: '_output_shapes' value {{ list {{ shape {{}} }} }} }} }}
    """)
    fn, params = tf2jax.load(tmp_path / "old.pbtxt")
    assert_close(fn(params, X[:, :3])[0]["y:0"], X[:, :3] @ X[:, :3])


@pytest.mark.parametrize(
    "name",
    [
        "saved_model_assets",
        "saved_model_main_op",
        "legacy_init_op",
        "trainable_variables",
        "variables",
    ],
)
def test_a_collection_of_the_wrong_kind_is_named(tmp_path, name):
    model = Model()
    model.meta.collection_def[name].int64_list.value.append(1)
    with pytest.raises(errors.ModelFormatError, match=f"'{name}' is stored as int64_list"):
        tf2jax.load(model.tf1(tmp_path, chain(1)))
