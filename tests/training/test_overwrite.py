"""What a target keeps when `save` replaces the model in it."""

import errno
import os
import stat

import pytest

import tf2jax
from tests.formats.forms import GRAPH, SHARD, TAGGER, WORDS, assert_loads, contents, folder_of
from tests.stored import CLASSIFIER, SESSION
from tf2jax import errors

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
WARM_UP = "assets.extra/tf_serving_warmup_requests"
OTHERS = {
    name: name.encode()
    for name in (WARM_UP, "assets/LICENSE", "variables/README", "debug/log", "a/b/c", ".DS_Store")
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def refuse(*_):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_other_files_stay_and_the_old_model_goes(tmp_path, monkeypatch, has_hard_links):
    stale = dict.fromkeys(["keras_metadata.pb", "variables/variables.data-00001-of-00002"], b"x")
    target = folder_of(tmp_path / "served", contents() | OTHERS | stale)
    (target / "latest").symlink_to("nowhere")
    (target / "empty").mkdir()
    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    tf2jax.save(tmp_path / "fresh", {}, like=CLASSIFIER)
    tf2jax.save(target, {}, like=CLASSIFIER, overwrite=True)
    assert contents(target) == contents(tmp_path / "fresh") | OTHERS
    assert os.readlink(target / "latest") == "nowhere" and (target / "empty").is_dir()
    assert sorted(os.listdir(tmp_path)) == ["fresh", "served"]


def test_where_both_have_a_file(tmp_path):
    target = folder_of(tmp_path / "served", contents(CLASSIFIER) | {WARM_UP: b"mine", WORDS: b"x"})
    like = folder_of(tmp_path / "like", contents() | {WARM_UP: b"theirs", "assets.extra/b": b"b"})
    tf2jax.save(target, {}, like=like, overwrite=True)
    assert_loads(target)
    extra = contents(target / "assets.extra")
    assert extra == {"tf_serving_warmup_requests": b"mine", "b": b"b"}


def test_a_folder_in_the_way_of_a_file_is_not_deleted(tmp_path):
    target = folder_of(tmp_path / "served", contents(CLASSIFIER) | {f"{WORDS}/mine": b"x"})
    before = contents(target)
    with pytest.raises(errors.TargetExistsError, match="in the way"):
        tf2jax.save(target, {}, like=TAGGER, overwrite=True)
    assert contents(target) == before


def test_a_mounted_folder_is_not_emptied(tmp_path, monkeypatch):
    target = folder_of(tmp_path / "served", contents() | {"data/rows": b"x"})
    monkeypatch.setattr(os.path, "ismount", lambda path: path == target / "data")
    with pytest.raises(errors.TargetExistsError, match="mount point"):
        tf2jax.save(target, {}, like=TAGGER, overwrite=True)


def test_nothing_is_written_through_the_targets_links(tmp_path):
    shared = folder_of(tmp_path / "shared", contents(CLASSIFIER) | {"assets/mine": b"x"})
    (target := tmp_path / "served").mkdir()
    for name in (GRAPH, "variables", "assets"):
        (target / name).symlink_to(shared / name)
    before = contents(shared)
    tf2jax.save(target, {}, like=TAGGER, overwrite=True)
    assert_loads(target)
    assert contents(shared) == before


@posix
def test_an_open_log_and_a_pipe_go_on(tmp_path):
    target = folder_of(tmp_path / "served", contents())
    os.mkfifo(target / "pipe")
    with (target / "log").open("w") as log:
        tf2jax.save(target, {}, like=target, overwrite=True)
        log.write("saved")
    assert (target / "log").read_text() == "saved" and (target / "pipe").is_fifo()


@posix
def test_modes_are_kept(tmp_path):
    target = folder_of(tmp_path / "served", contents(CLASSIFIER) | OTHERS)
    modes = {".": 0o2750, "variables": 0o700, "a/b": 0o500, GRAPH: 0o640, SHARD: 0o600}
    modes |= {WARM_UP: 0o400}
    for name, bits in modes.items():
        (target / name).chmod(bits)
    os.utime(target / GRAPH, (0, 0))
    tf2jax.save(target, {}, like=TAGGER, overwrite=True)
    assert {name: mode(target / name) for name in modes} == modes
    assert mode(target / WORDS) == 0o600 and (target / GRAPH).stat().st_mtime > 0
    assert os.listdir(tmp_path) == ["served"]


@posix
def test_modes_of_an_empty_folder_and_of_a_frozen_graph(tmp_path):
    (tmp_path / "empty").mkdir(0o700)
    (tmp_path / "frozen.pb").touch(0o600)
    tf2jax.save(tmp_path / "empty", {}, like=TAGGER)
    tf2jax.save(tmp_path / "frozen.pb", {}, like=SESSION / "frozen.pb", overwrite=True)
    assert (mode(tmp_path / "empty"), mode(tmp_path / "frozen.pb")) == (0o700, 0o600)


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root may give files away")
@pytest.mark.parametrize("may_chown", [True, False])
def test_the_group_is_kept_or_gets_no_more_than_others(tmp_path, monkeypatch, may_chown):
    target = folder_of(tmp_path / "served", contents())
    os.chown(target / GRAPH, 1234, 5678)
    (target / GRAPH).chmod(0o664)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse)
    tf2jax.save(target, {}, like=TAGGER, overwrite=True)
    found = (target / GRAPH).stat()
    want = (1234, 5678, 0o664) if may_chown else (0, os.getegid(), 0o644)
    assert (found.st_uid, found.st_gid, mode(target / GRAPH)) == want
