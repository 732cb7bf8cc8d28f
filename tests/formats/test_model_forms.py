"""Every form of a model gives what its clean folder gives, through every door."""

import gc
import json
import os
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import tf2jax
from tests.checking.support import RECORDING, run_command
from tests.formats import forms
from tests.formats.forms import FORMS, TAGGER, assert_is_tagger, assert_loads, contents
from tests.stored import CLASSIFIER, RECURRENT, SESSION, assert_close, recorded
from tests.trees.stored import MODEL as FORESTS
from tf2jax._formats.model_files import read_model

pytestmark = pytest.mark.usefixtures("temporary")


@pytest.mark.parametrize("form", FORMS)
def test_load_and_save(tmp_path, form):
    path = FORMS[form](tmp_path / "given")
    fn, params = tf2jax.load(path)
    assert_is_tagger(fn, params)
    tf2jax.save(tmp_path / "saved", {"embeddings": params["embeddings"] + 1}, like=path)
    saved = read_model(tmp_path / "saved")
    assert saved.suffix == (".pbtxt" if form == "text" else ".pb")
    assert saved.meta_graphs == read_model(TAGGER).meta_graphs
    assert contents(saved.assets) == contents(TAGGER / "assets")
    assert_close(tf2jax.load(tmp_path / "saved")[1]["embeddings"], params["embeddings"] + 1)


def test_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    forms.zip_of(tmp_path / "m.zip", contents())
    forms.folder_of(tmp_path / "m", contents())
    for path in ("~/m", Path("~/m"), "~/m.zip"):
        assert_loads(path)


@pytest.mark.parametrize("archive", [None, forms.tar_of])
@pytest.mark.parametrize(
    ("folder", "stored"), [("v1", "/home/them/model"), ("v2", r"D:\\a\\model")]
)
def test_checkpoint_folder_of_another_machine(tmp_path, folder, stored, archive):
    state = {"run/checkpoint": f'model_checkpoint_path: "{stored}"\r\n'.encode()}
    files = contents(SESSION / folder, "run/") | state
    files["run/graph.meta"] = files.pop("run/model.meta")
    path = archive(tmp_path / "m", files) if archive else forms.folder_of(tmp_path, files) / "run"
    fn, params = tf2jax.load(path, inputs="x", outputs="probs")
    assert_close(fn(params, recorded(SESSION)["x"])[0]["probs"], recorded(SESSION)["probs"])


def test_forest_from_an_archive(tmp_path):
    files = contents(FORESTS, "top/") | {"top/assets/._data_spec.pb": b"\0\5"}
    path = forms.zip_of(tmp_path / "forests.zip", files)
    fn, params = pickle.loads(pickle.dumps(tf2jax.load(path, signature="network")))
    results = recorded(FORESTS)
    inputs = {name: results[f"in/{name}"] for name in fn.structured_inputs[1]}
    assert_close(fn(params, inputs)[0]["y"], results["network/y"])
    tuned = {key: value + 1 for key, value in params.items()}
    tf2jax.save(tmp_path / "tuned", tuned, like=path)
    for key, value in tf2jax.load(tmp_path / "tuned", signature="network")[1].items():
        assert_close(value, tuned[key])


def test_an_archive_leaves_no_files_and_its_function_pickles(tmp_path, temporary):
    fn, params = tf2jax.load(FORMS["zip"](tmp_path / "m"))
    assert list(temporary.iterdir()) == []
    assert_is_tagger(pickle.loads(pickle.dumps(fn)), params)


def test_an_asset_whose_path_is_returned_lives_as_long_as_the_function(tmp_path):
    fn, params = tf2jax.load(FORMS["zip"](tmp_path / "m"), signature="vocabulary")
    path = Path(os.fsdecode(np.asarray(fn(params)[0]["path"]).item()))
    assert path.read_bytes() == contents()[forms.WORDS]
    del fn
    gc.collect()
    assert not path.exists()


def open_and_mapped():
    links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    return "\n".join(links) + Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("model", "options", "inputs"),
    [
        (TAGGER, {}, lambda fn: {"words": forms.TF["words"]}),
        (SESSION / "v1", {"outputs": "probs"}, lambda fn: recorded(SESSION)["x"]),
        (SESSION, {"lift_constants": True}, lambda fn: recorded(SESSION)["x"]),
        (
            FORESTS,
            {"signature": "network"},
            lambda fn: {name: recorded(FORESTS)[f"in/{name}"] for name in fn.structured_inputs[1]},
        ),
    ],
    ids=["vocabulary", "partitioned", "frozen", "forest"],
)
def test_nothing_depends_on_the_files_afterwards(tmp_path, model, options, inputs):
    folder = forms.folder_of(tmp_path / "m", contents(model))
    fn, params = tf2jax.load(folder, **options)
    if os.path.isdir("/proc/self"):
        assert str(folder) not in open_and_mapped()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size)
            file.flush()
            file.truncate(1)
    shutil.rmtree(folder)
    clean, clean_params = tf2jax.load(model, **options)
    jax.tree.map(
        np.testing.assert_array_equal, fn(params, inputs(fn)), clean(clean_params, inputs(fn))
    )


def test_commands_take_an_archive(tmp_path, capsys):
    path = forms.tar_of(tmp_path / "m.tar.gz", contents(CLASSIFIER, "top/"))
    archived, clean = (run_command(capsys, "inspect", m, "--json") for m in (path, CLASSIFIER))
    assert json.loads(archived.out) == json.loads(clean.out) | {"path": str(path)}
    archived, clean = (run_command(capsys, "run", model) for model in (path, CLASSIFIER))
    assert (archived.status, archived.out) == (0, clean.out)
    assert run_command(capsys, "export", path, tmp_path / "out").status == 0
    assert "dense/kernel" in np.load(tmp_path / "out" / "params.npz")


def test_a_recording_of_a_folder_fits_its_archive(tmp_path, capsys):
    path = forms.zip_of(tmp_path / "m.zip", contents(RECURRENT, "top/") | forms.LITTER)
    finished = run_command(capsys, "check", path, "--against", RECORDING)
    assert finished.status == 0
    assert str(path) in finished.out


def test_limits_on_the_command_line(tmp_path, capsys):
    path = FORMS["zip"](tmp_path / "m")
    refused = run_command(capsys, "inspect", path, "--limit", "max_archive_bytes=100")
    assert refused.status == 2
    assert "is 100" in refused.err and "--limit max_archive_bytes=none" in refused.err
    with tf2jax.override_config("max_archive_bytes", 100):
        assert run_command(capsys, "run", path, "--limit", "max_archive_bytes=none").status == 0
    for wrong, words in {"size=1": "choose from", "max_archive_bytes=0": "positive"}.items():
        assert words in run_command(capsys, "run", path, "--limit", wrong).err
