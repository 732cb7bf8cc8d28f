"""Links in a model's folder lead to its own files, and to no others."""

import hashlib
import os
import shutil

import pytest

import tf2jax
from tests.formats import forms
from tests.formats.forms import GRAPH, INDEX, SHARD, TAGGER, WORDS, assert_loads, contents
from tests.formats.support import read_table, write_table
from tests.stored import CLASSIFIER, SESSION
from tests.trees.stored import MODEL as FORESTS
from tf2jax._check.subjects import open_stored
from tf2jax._formats import protos
from tf2jax.errors import ModelFormatError


def move_and_link(path, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    path.symlink_to(place)


def linked(tmp_path, places, source=TAGGER):
    """A model in which these files are links to these places under `tmp_path`."""
    model = forms.folder_of(tmp_path / "model", contents(source))
    for name, place in places.items():
        move_and_link(model / name, tmp_path / place)
    return model


def each_in(store, source=TAGGER):
    return {name: f"{store}/{index}" for index, name in enumerate(contents(source))}


def by_digest(store):
    digests = {name: hashlib.md5(data).hexdigest() for name, data in contents().items()}
    return {name: f"{store}/{digest[:2]}/{digest[2:]}" for name, digest in digests.items()}


OWN = {
    "graph and weights": {GRAPH: "a/graph", "variables": "b/weights"},
    "within the folder": {WORDS: "model/data/words"},
    "assets within the folder": {"assets": "model/data"},
    "flat store": each_in("store"),
    "store by digest": by_digest("cache"),
    "hidden store by digest": by_digest("model/.git/annex"),
    "mirror of files": {name: f"original/{name}" for name in contents()},
    "mirror of folders": {name: f"original/{name}" for name in (GRAPH, "assets")},
    "hidden mirror": {name: f"model/..data/{name}" for name in (GRAPH, "assets", "variables")},
}
UNRELATED = {
    "outside": {WORDS: "notes"},
    "linked folder": {"assets": "documents"},
    "hidden folder": {WORDS: "model/.git/config"},
    "beside a linked graph": {GRAPH: "home/graph", WORDS: "home/notes"},
    "outside of the store": each_in("home/store") | {WORDS: "home/secrets/notes"},
    "below the store": each_in("home") | {WORDS: "home/secrets/notes"},
    "store around the model": each_in("."),
    "another store": by_digest("cache") | {WORDS: by_digest("other")[WORDS]},
}


@pytest.mark.parametrize("case", OWN)
def test_links_to_the_models_own_files(tmp_path, case):
    assert_loads(model := linked(tmp_path, OWN[case]))
    tf2jax.save(tmp_path / "new", {}, like=model)
    assert_loads(tmp_path / "new")
    assert not any(path.is_symlink() for path in (tmp_path / "new").rglob("*"))


@pytest.mark.parametrize("case", UNRELATED)
def test_an_asset_reaches_no_unrelated_file(tmp_path, case):
    model = linked(tmp_path, UNRELATED[case])
    for signature in ("serving_default", "vocabulary"):
        with pytest.raises(ModelFormatError, match=f"{WORDS} .*outside of the model"):
            tf2jax.load(model, signature=signature)
    with pytest.raises(ModelFormatError, match="outside of the model"):
        tf2jax.save(tmp_path / "new", {}, like=model)
    assert not (tmp_path / "new").exists()


def test_a_link_in_the_store_cannot_lead_on_out_of_it(tmp_path):
    model = linked(tmp_path, each_in("store"))
    move_and_link((model / WORDS).resolve(), tmp_path / "notes")
    with pytest.raises(ModelFormatError, match="outside of the model"):
        tf2jax.load(model)


def test_a_link_to_the_model(tmp_path):
    (tmp_path / "latest").symlink_to(forms.hub_cache(tmp_path / "cache"))
    assert_loads(tmp_path / "latest")


@pytest.mark.parametrize(
    "name", ["assets/unused", "assets.extra", "debug/info", "keras_metadata.pb", "tfhub_module.pb"]
)
@pytest.mark.parametrize("target", ["private", "private/notes", "missing", "model"])
def test_save_leaves_behind_an_unused_link(tmp_path, name, target):
    forms.folder_of(tmp_path, {"private/notes": b"PRIVATE"})
    link = (model := linked(tmp_path, {})) / name
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(tmp_path / target)
    with pytest.warns(UserWarning, match=f"{name}.* not copied") as caught:
        tf2jax.save(tmp_path / "new", {}, like=model)
    assert caught[0].filename == __file__
    assert contents(tmp_path / "new").keys() == contents().keys() - {"fingerprint.pb"}


def test_beside_a_meta_file_only_the_assets_are_the_models(tmp_path):
    model = forms.folder_of(tmp_path / "home", contents(SESSION / "v2") | {"notes": b"PRIVATE"})
    (model / "assets").mkdir()
    (model / "assets" / "x").symlink_to("../notes")
    with pytest.warns(UserWarning, match="assets/x"):
        tf2jax.save(tmp_path / "new", {}, like=model, outputs="probs")
    assert b"PRIVATE" not in contents(tmp_path / "new").values()


def test_links_do_not_multiply_what_is_saved(tmp_path):
    model = linked(tmp_path, {})
    for index in range(5):
        (model / "assets" / f"file{index}").symlink_to("words.txt")
        (model / "assets" / f"folder{index}").symlink_to(".")
    with pytest.warns(UserWarning, match="folder0"):
        tf2jax.save(tmp_path / "new", {}, like=model)
    copies = list((tmp_path / "new" / "assets").iterdir())
    assert len(copies) == 6 and len({path.stat().st_ino for path in copies}) == 1


def test_a_link_in_an_asset_that_is_a_folder(tmp_path):
    graph = forms.graph()
    graph.meta_graphs[0].asset_file_def.add(filename="tokenizer")
    files = forms.with_graph(graph) | {"assets/tokenizer/merges": b"a b"}
    model = forms.folder_of(tmp_path / "model", files)
    tf2jax.save(tmp_path / "whole", {}, like=model)
    assert contents(tmp_path / "whole")["assets/tokenizer/merges"] == b"a b"
    move_and_link(model / "assets/tokenizer/merges", tmp_path / "notes")
    with pytest.raises(ModelFormatError, match="merges is part of an asset"):
        tf2jax.save(tmp_path / "new", {}, like=model)


def test_a_linked_shard_cannot_pass_any_file_off_as_variants(tmp_path):
    model = linked(tmp_path, {SHARD: "notes"})
    (tmp_path / "notes").write_bytes(b"PRIVATE")
    entry = protos.BundleEntryProto(dtype=21, size=7).SerializeToString()
    write_table(model / INDEX, {b"": read_table(model / INDEX)[b""], b"state": entry})
    with pytest.raises(ModelFormatError, match="damaged"):
        tf2jax.save(tmp_path / "new", {}, like=model)


def test_an_error_does_not_quote_a_linked_state_file(tmp_path):
    model = linked(tmp_path, {"checkpoint": "notes"}, SESSION / "v2")
    (tmp_path / "notes").write_text("token: PRIVATE")
    with pytest.raises(ModelFormatError, match="CheckpointState") as caught:
        tf2jax.load(model)
    assert "PRIVATE" not in str(caught.value)


def test_a_recording_holds_no_digest_of_an_unrelated_file(tmp_path):
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    (model / "assets").mkdir(exist_ok=True)
    (tmp_path / "notes").write_text("PRIVATE")
    (model / "assets" / "x").symlink_to(tmp_path / "notes")
    assert open_stored(model, {}).fingerprint() == open_stored(CLASSIFIER, {}).fingerprint()


def test_forests(tmp_path):
    model = linked(tmp_path / "cache", each_in("blobs", FORESTS), FORESTS)
    params = {key: x + 1 for key, x in tf2jax.load(model, signature="network")[1].items()}
    tf2jax.save(tmp_path / "tuned", params, like=model)
    saved = tf2jax.load(tmp_path / "tuned", signature="network")[1]
    assert all((saved[key] == params[key]).all() for key in params)

    nodes = [name for name in contents(FORESTS) if "nodes" in name]
    model = linked(tmp_path, {name: f"private/{name}" for name in nodes}, FORESTS)
    with pytest.raises(ModelFormatError, match=r"nodes-.*outside of the model"):
        tf2jax.load(model, signature="network")


def test_a_forests_own_folder(tmp_path):
    prefix = min(os.listdir(FORESTS / "assets")).removesuffix("data_spec.pb")
    files = {k: x for k, x in contents(FORESTS / "assets").items() if k.startswith(prefix)}
    source = forms.folder_of(tmp_path / "source", files)
    cached = linked(tmp_path / "cache", each_in("blobs", source), source)
    assert tf2jax.trees.from_model(cached)[1].keys() == tf2jax.trees.from_model(source)[1].keys()
    with pytest.raises(ModelFormatError, match="outside of the model"):
        tf2jax.trees.from_model(linked(tmp_path, {f"{prefix}nodes-00000-of-00001": "x"}, source))
