"""`save`, as far as it can be judged without TensorFlow."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import tf2jax
from tests.stored import CLASSIFIER, RECURRENT, SESSION, assert_close, recorded
from tf2jax import errors
from tf2jax._save import staging

FROZEN = SESSION / "frozen.pb"
CASES = {
    "tf2": (CLASSIFIER, {"function": "__call__"}, {}),
    "loop": (RECURRENT, {}, {}),
    "tf1": (SESSION / "saved_model", {}, {}),
    "second graph": (SESSION / "saved_model", {"tags": "train"}, {}),
    "v1 checkpoint": (SESSION / "v1", {"outputs": "probs"}, {"outputs": "probs"}),
    "v2 checkpoint": (SESSION / "v2", {"outputs": "probs"}, {"outputs": "probs"}),
    "frozen": (FROZEN, {"lift_constants": True}, {}),
    "frozen text": (SESSION / "frozen.pbtxt", {"lift_constants": True}, {}),
}


def tuned(params, by=1):
    return {key: value + by for key, value in params.items()}


def assert_same(got, want):
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_array_equal(got[key], want[key], strict=True)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("case", CASES)
def test_params_come_back_bit_for_bit(case, tmp_path):
    like, load_options, save_options = CASES[case]
    params = tuned(tf2jax.load(like, **load_options)[1])
    assert params
    tf2jax.save(tmp_path / "new", params, like=like, **save_options)
    assert_same(tf2jax.load(tmp_path / "new", **load_options)[1], params)
    assert os.listdir(tmp_path) == ["new"]


def test_what_is_not_in_params_is_kept(tmp_path):
    like = shutil.copytree(CLASSIFIER, tmp_path / "old")
    (like / "assets").mkdir(exist_ok=True)
    for name in ("assets/words.txt", "keras_metadata.pb", "fingerprint.pb"):
        (like / name).write_text(name)
    before = tf2jax.load(like, signature="tokens")[1]
    tf2jax.save(tmp_path / "new", {"encoder.bias": np.ones(4, np.float32)}, like=like)
    after = tf2jax.load(tmp_path / "new", signature="tokens")[1]
    assert_same(after, before | {"encoder.bias": np.ones(4, np.float32)})
    old, new = contents(like), contents(tmp_path / "new")
    assert new.keys() == old.keys() - {"fingerprint.pb"}
    assert all(new[name] == old[name] for name in new if not name.startswith("variables"))


def test_a_frozen_graph_trains_and_can_stay_frozen(tmp_path):
    x = recorded(SESSION)["x"]
    fn, params = tf2jax.load(FROZEN, lift_constants=True)
    assert set(fn.split(params)[0]) == {"kernel/part_0", "kernel/part_1", "bias"}
    assert_close(fn(params, x)[0]["probs:0"], recorded(SESSION)["probs"])

    def loss(params):
        return -jax.numpy.log(fn(params, x)[0]["probs:0"][:, 0]).mean()

    better = jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params))
    assert loss(better) < loss(params)
    tf2jax.save(tmp_path / "tuned.pb", better, like=FROZEN)
    again, none = tf2jax.load(tmp_path / "tuned.pb")
    assert_close(again(none, x)[0]["probs:0"], fn(better, x)[0]["probs:0"])


def test_patterns_choose_the_constants_to_lift():
    assert set(tf2jax.load(FROZEN, lift_constants="kernel")[1]) == {
        "kernel/part_0",
        "kernel/part_1",
    }
    with pytest.raises(errors.InputError, match="matches no float constant"):
        tf2jax.load(FROZEN, lift_constants="kernal")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_params_in_16_bits_are_stored_as_a_call_reads_them(tmp_path, dtype):
    for like, options in ((CLASSIFIER, {}), (FROZEN, {"lift_constants": True})):
        half = {k: v.astype(dtype) for k, v in tf2jax.load(like, **options)[1].items()}
        tf2jax.save(tmp_path / like.stem, half, like=like)
        saved = tf2jax.load(tmp_path / like.stem, **options)[1]
        assert_same(saved, {key: value.astype("float32") for key, value in half.items()})


def test_wrong_params_are_all_named_before_anything_is_written(tmp_path):
    params = {
        "dense/kernal": np.ones((3, 4), np.float32),
        "encoder.bias": np.ones(5, np.float32),
        "heads.0": np.ones((4, 2), np.float64),
        "heads.1": "text",
    }
    with pytest.raises(errors.InputError) as caught:
        tf2jax.save(tmp_path / "deep" / "new", params, like=CLASSIFIER)
    for part in ("mean 'dense/kernel'", "'encoder.bias' is float32[5]", "float64[4, 2]", "a str"):
        assert part in str(caught.value)
    assert os.listdir(tmp_path) == []


def test_it_overwrites_only_a_model_and_only_when_told_to(tmp_path):
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    (model / "notes.txt").write_text("mine")
    params, before = tuned(tf2jax.load(model)[1]), contents(model)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tf2jax.save(model, params, like=CLASSIFIER)
    with pytest.raises(errors.TargetExistsError, match="is not a SavedModel"):
        tf2jax.save(tmp_path, params, like=CLASSIFIER, overwrite=True)
    assert contents(model) == before
    tf2jax.save(model, params, like=model, overwrite=True)
    assert_same(tf2jax.load(model)[1], params)
    assert (model / "notes.txt").read_text() == "mine"
    assert os.listdir(tmp_path) == ["model"]


def test_overwriting_where_folders_cannot_be_exchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    params = tuned(tf2jax.load(model)[1])
    tf2jax.save(model, params, like=model, overwrite=True)
    assert_same(tf2jax.load(model)[1], params)
    assert os.listdir(tmp_path) == ["model"]


def test_a_full_disk_leaves_the_old_model(tmp_path, monkeypatch):
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    params, before = tuned(tf2jax.load(model)[1]), contents(model)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(errors.SaveError, match=r"as it was.*No space left") as caught:
        tf2jax.save(model, params, like=model, overwrite=True)
    assert caught.value.errno == errno.ENOSPC
    assert contents(model) == before
    assert os.listdir(tmp_path) == ["model"]


def test_a_damaged_original_is_not_copied(tmp_path):
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    (shard,) = model.glob("variables/*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(errors.ModelFormatError, match="damaged"):
        tf2jax.save(tmp_path / "new", {}, like=model)
    assert os.listdir(tmp_path) == ["model"]


# Forks one `save` for each step that touches the file system, and kills it at that step.
KILLER = """
import itertools, os, shutil, signal, sys
import numpy as np
from tf2jax import save

like, folder, overwrite = sys.argv[1], sys.argv[2], sys.argv[3] == "True"
for point in itertools.count():
    target = f"{folder}/{point}"
    if overwrite:
        shutil.copytree(like, target)
    if (child := os.fork()) == 0:
        steps = itertools.count()
        def hook(event, _):
            if event.startswith(("open", "os.", "shutil.", "ctypes.")) and event != "os.kill":
                if next(steps) == point:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        save(target, {"encoder.bias": np.ones(4, np.float32)}, like=like, overwrite=overwrite)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        print(point)
        sys.exit(status)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork and SIGKILL")
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_kill_at_any_step_leaves_the_target_as_it_was_or_whole(overwrite, tmp_path):
    command = [sys.executable, "-c", KILLER, CLASSIFIER, tmp_path, str(overwrite)]
    last = int(subprocess.run(command, check=True, capture_output=True).stdout)
    before, whole = contents(CLASSIFIER) if overwrite else {}, contents(tmp_path / str(last))
    assert tf2jax.load(tmp_path / str(last))[1]["encoder.bias"].tolist() == [1] * 4
    found = [contents(tmp_path / str(point)) for point in range(last)]
    assert all(state in (before, whole) for state in found)
    assert found.count(before) > 10 and found.count(whole) > 1


def test_bad_paths_and_shapes_without_values_are_named(tmp_path):
    _, params = tf2jax.load(CLASSIFIER)
    with pytest.raises(errors.InputError, match="ShapeDtypeStruct, not an array"):
        tf2jax.save(tmp_path / "new", jax.eval_shape(lambda: params), like=CLASSIFIER)
    with pytest.raises(errors.InputError, match="not a local path"):
        tf2jax.save(tmp_path / "a\0", params, like=CLASSIFIER)
    with pytest.raises(errors.SaveError, match="Could not write"):
        tf2jax.save(tmp_path / ("a" * 300), params, like=CLASSIFIER)
    assert not any(tmp_path.iterdir())
