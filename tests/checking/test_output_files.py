"""A command replaces only the files that it is told to, and keeps them as private as they were."""

import functools
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from tests.checking.support import RECORDING, run_command
from tests.formats.forms import contents, zip_of
from tests.stored import CLASSIFIER, RECURRENT, recorded
from tf2jax import errors, test_util
from tf2jax._check.files import replacing

CHECK = ["check", "model", "--against", "recording"]
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")


@pytest.fixture
def tf2jax(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RECURRENT, "model")
    shutil.copyfile(RECORDING, "recording")
    zip_of(tmp_path / "model.zip", contents(RECURRENT, "top/"))
    np.save("xs.npy", recorded(RECURRENT)["xs"])
    Path("alias.npy").symlink_to("xs.npy")
    return functools.partial(run_command, capsys)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "model", "--inputs", "xs.npy", "-o", "./xs.npy"],
        ["run", "model", "--inputs", "xs=xs.npy", "-o", "alias.npy"],
        [*CHECK, "--junit", "recording"],
        [*CHECK, "--junit", "report", "--html", "report"],
        [*CHECK, "--html", "model/variables/variables.index"],
        ["check", "model", "--inputs", "xs.npy", "--record", "xs.npy"],
        ["check", "model", "--record", "model/saved_model.pb"],
        ["check", "model.zip/top", "--record", "model.zip"],
    ],
    ids=" ".join,
)
def test_an_output_never_replaces_what_is_read_or_written(tf2jax, tmp_path, arguments):
    before = contents(tmp_path)
    done = tf2jax(*arguments)
    assert done.status == 2 and "Cannot write" in done.err
    assert contents(tmp_path) == before


def test_nor_does_a_recording_from_python(tf2jax):
    with pytest.raises(errors.InputError, match="Cannot write over"):
        test_util.compare("model.zip", record="model.zip")


@posix
@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["run", "model", "-o", "y.npz"], "y.npz"),
        ([*CHECK, "--html", "page"], "page"),
        (["export", CLASSIFIER, ".", "--force"], "params.npz"),
    ],
)
def test_a_private_file_stays_private(tf2jax, arguments, name):
    (path := Path(name)).touch(0o600)
    assert tf2jax(*arguments).status == 0
    assert path.stat().st_size and stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
def test_and_so_is_its_draft(tmp_path):
    (path := tmp_path / ("y" * 250)).touch(0o600)
    with replacing(path) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600


def test_export_writes_through_no_link_in_its_folder(tf2jax):
    Path("model/params.npz").symlink_to("../elsewhere")
    assert "--force" in tf2jax("export", CLASSIFIER, "model").err
    assert tf2jax("export", CLASSIFIER, "model", "--force").status == 0
    assert "dense/kernel" in np.load("model/params.npz") and not Path("elsewhere").exists()
