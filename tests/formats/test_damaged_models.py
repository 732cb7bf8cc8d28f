"""What is wrong with one of a model's files is said by that file's name."""

import os
import re

import numpy as np
import pytest

import tf2jax
from tests.formats import forms
from tests.formats.forms import GRAPH, INDEX, SHARD, WORDS, contents, folder_of, with_graph
from tests.formats.support import LFS_POINTER
from tests.stored import SESSION
from tests.trees.stored import MODEL as FORESTS
from tf2jax import errors
from tf2jax._formats import protos

pytestmark = pytest.mark.usefixtures("temporary")
folder_or_archive = pytest.mark.parametrize("pack", [folder_of, forms.zip_of])
STAND_INS = {
    "LFS": (LFS_POINTER, "is a Git LFS pointer"),
    "HTML": (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n", "is an HTML"),
    "XML": (b"<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>", "is an HTML or XML"),
    "empty": (b"", "is empty"),
    "missing": (None, "(does not exist|is missing)"),
}


def replaced(files, name, content):
    return {k: v for k, v in (files | {name: content}).items() if v is not None}


def assert_refused(path, name, words, **options):
    with pytest.raises(tf2jax.Tf2JaxError, match=words) as caught:
        tf2jax.load(path, **options)
    assert str(path / name) in str(caught.value)
    assert "tf2jax-" not in str(caught.value)


@folder_or_archive
@pytest.mark.parametrize("stand_in", STAND_INS)
@pytest.mark.parametrize("name", [GRAPH, INDEX, SHARD, WORDS])
def test_something_else_in_place_of_a_file(tmp_path, pack, name, stand_in):
    content, words = STAND_INS[stand_in]
    assert_refused(pack(tmp_path / "m", replaced(contents(), name, content)), name, words)


@pytest.mark.parametrize("name", ["model", "model.meta", "checkpoint"])
def test_pointer_in_a_v1_checkpoint(tmp_path, name):
    path = folder_of(tmp_path, contents(SESSION / "v1") | {name: LFS_POINTER})
    assert_refused(path, name, "Git LFS", outputs="probs")


@pytest.mark.parametrize("stand_in", ["LFS", "HTML", "missing"])
@pytest.mark.parametrize("ending", ["data_spec.pb", "header.pb", "nodes-00000-of-00001"])
def test_something_else_in_place_of_a_forest(tmp_path, ending, stand_in):
    content, words = STAND_INS[stand_in]
    files = contents(FORESTS)
    for name in [name for name in files if name.endswith(ending)]:
        files = replaced(files, name, content)
    path = folder_of(tmp_path, files)
    assert_refused(path, "assets", f"{re.escape(ending)} {words}", signature="network")


def test_a_vocabulary_of_tags_is_not_a_page(tmp_path):
    path = folder_of(tmp_path, contents() | {WORDS: b"<html>\n<title>\n</title>\n"})
    fn, params = tf2jax.load(path)
    scores = fn(params, np.array([b"</title>", b"pink", b"<html>"]))[0]["scores"]
    forms.assert_close(scores, forms.TF["scores"])


@folder_or_archive
@pytest.mark.parametrize("name", [GRAPH, INDEX, SHARD])
def test_truncated_file(tmp_path, pack, name):
    path = pack(tmp_path / "m", contents() | {name: contents()[name][:-30]})
    assert_refused(path, name, "truncated")


@folder_or_archive
@pytest.mark.parametrize("name", [INDEX, SHARD])
def test_flipped_bit(tmp_path, pack, name):
    data = bytearray(contents()[name])
    data[20] ^= 1
    assert_refused(pack(tmp_path / "m", contents() | {name: bytes(data)}), name, "checksum")


@folder_or_archive
def test_attribute_from_a_newer_tensorflow(tmp_path, pack):
    model = forms.graph()
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == "MatMul":
                node.attr["round_oddly"].b = True
    path = pack(tmp_path / "m", with_graph(model))
    assert_refused(path, GRAPH, "(?s)'round_oddly'.*newer TensorFlow.*MatMul")


@pytest.mark.parametrize(
    "name", ["../../secret", "{}/secret", "a/../../../secret", "..\\secret", "C:secret", "a\0"]
)
def test_no_asset_lies_outside(tmp_path, name):
    (tmp_path / "secret").write_bytes(contents()[WORDS])
    model = forms.graph()
    model.meta_graphs[0].asset_file_def[0].filename = name.format(tmp_path)
    assert_refused(folder_of(tmp_path / "m", with_graph(model)), GRAPH, "outside of its folder")


def test_no_constant_names_a_vocabulary(tmp_path):
    (tmp_path / "secret").write_bytes(contents()[WORDS])
    text = f"""
        node {{ name: "table" op: "HashTableV2"
               attr {{ key: "key_dtype" value {{ type: DT_INT64 }} }}
               attr {{ key: "value_dtype" value {{ type: DT_STRING }} }} }}
        node {{ name: "file" op: "Const" attr {{ key: "dtype" value {{ type: DT_STRING }} }}
               attr {{ key: "value" value {{ tensor {{
                   dtype: DT_STRING string_val: "{tmp_path / "secret"}" }} }} }} }}
        node {{ name: "fill" op: "InitializeTableFromTextFileV2" input: ["table", "file"]
               attr {{ key: "key_index" value {{ i: -1 }} }}
               attr {{ key: "value_index" value {{ i: -2 }} }} }}
        node {{ name: "size" op: "LookupTableSizeV2" input: "table" }}
    """
    path = folder_of(tmp_path / "m", {"g.pbtxt": text.encode()})
    assert_refused(path, "g.pbtxt", "not one of the model's assets", outputs="size")


def test_no_forest_lies_outside(tmp_path):
    model = protos.SavedModel.FromString(contents(FORESTS)[GRAPH])
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if "file_prefix" in node.attr:
                node.attr["file_prefix"].s = b"../../assets/" + node.attr["file_prefix"].s
    folder_of(tmp_path, contents(FORESTS))
    path = folder_of(tmp_path / "m", contents(FORESTS) | {GRAPH: model.SerializeToString()})
    assert_refused(path, "assets", "outside", signature="network")


@pytest.mark.parametrize("stored", ["../model", "{}/model"])
def test_no_checkpoint_lies_outside(tmp_path, stored):
    files = contents(SESSION / "v2")
    state = f'model_checkpoint_path: "{stored.format(folder_of(tmp_path, files))}"'
    path = folder_of(tmp_path / "m", {"g.meta": files["model.meta"], "checkpoint": state.encode()})
    assert_refused(path, "g.index", "is missing", outputs="probs")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="It needs a named pipe.")
@pytest.mark.parametrize("name", [GRAPH, INDEX, SHARD, WORDS])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    os.mkfifo(folder_of(tmp_path, contents()).joinpath("pipe"))
    (tmp_path / "pipe").replace(tmp_path / name)
    assert_refused(tmp_path, name, "is a device or a pipe")


def test_a_file_that_the_user_may_not_read(tmp_path):
    (folder_of(tmp_path, contents()) / SHARD).chmod(0)
    if os.access(tmp_path / SHARD, os.R_OK):
        pytest.skip("This user may read anything.")
    with pytest.raises(errors.ModelNotFoundError, match=f"{SHARD} cannot be read") as caught:
        tf2jax.load(tmp_path)
    assert isinstance(caught.value, PermissionError)
