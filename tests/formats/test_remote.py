"""Models behind fsspec. Only its file systems in memory and on the local disk are used."""

import io
import sys

import pytest

import tf2jax
from tests.checking.support import run_command
from tests.formats import forms
from tests.formats.forms import GRAPH, SHARD, WORDS, assert_loads, contents
from tests.formats.support import LFS_POINTER
from tests.stored import CLASSIFIER, SESSION, assert_close, recorded
from tf2jax import errors

fsspec = pytest.importorskip("fsspec")
pytestmark = pytest.mark.usefixtures("temporary")
URL = "memory://bucket/m"


@pytest.fixture
def memory(monkeypatch):
    """An empty file system, whose `opened` lists what was read."""
    system = fsspec.filesystem("memory")
    kind, opened = type(system), []
    monkeypatch.setattr(kind, "store", {})
    monkeypatch.setattr(kind, "pseudo_dirs", [""])
    original = kind._open

    def spy(self, path, mode="rb", *args, **kwargs):
        opened.extend([path.removeprefix("/bucket/m/")] * ("r" in mode))
        return original(self, path, mode, *args, **kwargs)

    monkeypatch.setattr(kind, "_open", spy)
    monkeypatch.setattr(kind, "opened", opened, raising=False)
    return system


def upload(memory, files):
    for name, content in files.items():
        memory.pipe_file(f"/bucket/m/{name}", content)


@pytest.mark.parametrize("url", [URL, f"{URL}/", f"{URL}/{GRAPH}"])
def test_folder(memory, url):
    upload(memory, contents() | {"pytorch_model.bin": b"x", "logs/events": b"x"})
    assert_loads(url)
    assert sorted(memory.opened) == sorted(contents().keys() - {"fingerprint.pb"})


def test_only_the_highest_version_is_downloaded(memory):
    upload(memory, contents(CLASSIFIER, "saved_model/9/") | contents(under="saved_model/10/"))
    assert_loads(URL)
    assert all(name.startswith("saved_model/10/") for name in memory.opened)


def test_archives(memory, tmp_path):
    data = forms.tar_of(tmp_path / "m", contents(under="top/")).read_bytes()
    upload(memory, {"a [1].tar.gz": data, "download": data})
    for name in ("a [1].tar.gz", "a [1].tar.gz/top", "download"):
        assert_loads(f"{URL}/{name}")


def test_chained_addresses(memory, tmp_path):
    data = forms.zip_of(tmp_path / "m", contents(under="top/")).read_bytes()
    upload(memory, contents() | {"a.zip": data})
    assert_loads(f"zip://top::{URL}/a.zip")
    assert_loads(f"dir://m::{URL.removesuffix('/m')}")


@pytest.mark.parametrize("name", ["", "/model", "/model.meta", "/checkpoint"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_checkpoint(memory, version, name):
    upload(memory, contents(SESSION / version) | {"old.meta": b"x", "old.index": b"x"})
    fn, params = tf2jax.load(URL + name, inputs="x", outputs="probs")
    assert_close(fn(params, recorded(SESSION)["x"])[0]["probs"], recorded(SESSION)["probs"])
    assert sorted(memory.opened) == sorted(contents(SESSION / version))


def test_a_frozen_graph_where_listing_is_forbidden(memory, monkeypatch):
    def forbid(*args, **kwargs):
        raise PermissionError("No listing.")

    upload(memory, contents(SESSION))
    monkeypatch.setattr(type(memory), "ls", forbid)
    fn, params = tf2jax.load(f"{URL}/frozen.pb")
    (probs,) = fn(params, recorded(SESSION)["x"])[0].values()
    assert_close(probs, recorded(SESSION)["probs"])
    with pytest.raises(errors.ModelNotFoundError, match=f"Cannot read {URL}.*No listing"):
        tf2jax.load(URL)


def test_other_doors(memory, tmp_path, capsys):
    upload(memory, contents() | {"assets.extra/deep/notes": b"kept"})
    tf2jax.save(tmp_path / "saved", {}, like=URL)
    assert_loads(tmp_path / "saved")
    assert (tmp_path / "saved" / "assets.extra" / "deep" / "notes").read_bytes() == b"kept"
    assert run_command(capsys, "inspect", URL).out.startswith(f"{URL}: SavedModel")
    with pytest.raises(errors.InputError, match="not a local path"):
        tf2jax.save(f"{URL}2", {}, like=URL)


@pytest.mark.parametrize(
    ("files", "name", "words"),
    [
        ({"x": b""}, "/other", f"{URL}/other does not exist"),
        ({"x": b""}, "/no/such", f"{URL}/no/such does not exist"),
        (contents() | {SHARD: LFS_POINTER}, "", f"{URL}/{SHARD} is a Git LFS pointer"),
        (contents() | {SHARD: LFS_POINTER}, f"/{GRAPH}", f"{URL}/{SHARD} is a Git LFS pointer"),
        (contents(under="a/"), "", f"{URL} is not a model, but holds SavedModels: a"),
        ({"m.keras": b"PK"}, "", f"{URL}.*m.keras is named as a Keras file"),
        ({"m.zip": b"PK\3\4"}, "/m.zip", f"{URL}/m.zip is a truncated or damaged archive"),
        (contents() | {"assets/..\\..\\x": b""}, "", f"{URL} holds .* lies outside"),
    ],
    ids=range(8),
)
def test_errors_name_the_address(memory, files, name, words):
    upload(memory, files)
    with pytest.raises(tf2jax.Tf2JaxError, match=words):
        tf2jax.load(URL + name)


def test_limit(memory):
    upload(memory, contents())
    with pytest.raises(errors.LimitError, match=f"{URL} .*max_archive_bytes"):
        tf2jax.load(URL, max_archive_bytes=1000)
    assert memory.opened == []


def test_each_load_lists_the_store_afresh(memory, monkeypatch):
    kind, listings = type(memory), {}
    fresh = kind.ls

    def kept(self, path, detail=True, **_):
        if path not in listings:
            listings[path] = fresh(self, path, detail)
        return listings[path]

    monkeypatch.setattr(kind, "ls", kept)
    monkeypatch.setattr(kind, "invalidate_cache", lambda *_: listings.clear())
    upload(memory, contents(CLASSIFIER, "1/"))
    assert "dense/kernel" in tf2jax.load(URL)[1]
    upload(memory, contents(under="2/"))
    assert_loads(URL)


@pytest.mark.parametrize(("short", "name"), [(WORDS, ""), (GRAPH, ""), (GRAPH, f"/{GRAPH}")])
def test_a_download_that_ends_early(memory, monkeypatch, short, name):
    upload(memory, contents())

    def cut_short(self, path, *_, **__):
        content = contents()[path.removeprefix("/bucket/m/")]
        return io.BytesIO(content[:4] if path.endswith(short) else content)

    monkeypatch.setattr(type(memory), "_open", cut_short)
    with pytest.raises(errors.ModelNotFoundError, match=f"{short} ended after 4 of"):
        tf2jax.load(URL + name)


def test_links_behind_an_address(tmp_path):
    assert_loads(f"file://{forms.hub_cache(tmp_path / 'cache')}")
    model = forms.folder_of(tmp_path / "m", contents())
    (model / WORDS).rename(tmp_path / "private")
    (model / WORDS).symlink_to(tmp_path / "private")
    with pytest.raises(errors.ModelFormatError, match="outside of the model"):
        tf2jax.load(f"file://{model}")


def test_a_link_in_a_remote_store_is_followed_only_to_the_graph_and_weights(memory, monkeypatch):
    original = type(memory).ls

    def as_links(*args, **kwargs):
        entries = original(*args, **kwargs)
        return [x | {"type": "link", "size": 999} if x["type"] == "file" else x for x in entries]

    monkeypatch.setattr(type(memory), "ls", as_links)
    upload(memory, contents(CLASSIFIER) | {"assets/notes": b"PRIVATE"})
    with pytest.warns(UserWarning, match="assets/notes is a link"):
        assert "dense/kernel" in tf2jax.load(URL)[1]
    assert "assets/notes" not in memory.opened


def test_missing_packages(monkeypatch):
    absent = {"class": "no_such_module.FileSystem", "err": "Install absentfs"}
    monkeypatch.setitem(sys.modules["fsspec.registry"].known_implementations, "absent", absent)
    with pytest.raises(errors.MissingDependencyError, match="Install absentfs"):
        tf2jax.load("absent://bucket/m")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(errors.MissingDependencyError, match=f"{URL} .*pip install fsspec"):
        tf2jax.load(URL)
