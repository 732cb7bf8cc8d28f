import gzip
import io
import re
import zipfile

import numpy as np
import pytest
from google.protobuf import text_format

import tf2jax
from tests.formats.support import LFS_POINTER, read_all, write_bundle
from tf2jax._formats import protos
from tf2jax._formats.model_files import read_model
from tf2jax.errors import InputTypeError, ModelFormatError, ModelNotFoundError

GRAPH = protos.GraphDef(node=[{"name": "x", "op": "Placeholder"}, {"name": "y", "op": "NoOp"}])
META = protos.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"]})
SAVED = protos.SavedModel(saved_model_schema_version=1, meta_graphs=[META])
ENCODINGS = {
    "binary": lambda message: message.SerializeToString(),
    "text": lambda message: text_format.MessageToBytes(message),
    "windows": lambda message: f"# Note\n{message}".replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda message: str(message).encode("utf-16"),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def weights(prefix):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    write_bundle(prefix, {"v": np.int32([1])})
    return prefix


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["model", "model.pbtxt", "saved_model.pb", "x.meta", "x.onnx"])
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("kind", "message"), [("graph_def", GRAPH), ("meta_graph", META), ("saved_model", SAVED)]
)
def test_content_decides_the_kind(tmp_path, name, encoding, kind, message):
    path = write(tmp_path / name, ENCODINGS[encoding](message))
    model = read_model(path)
    assert (model.path, model.kind) == (path, kind)
    assert [meta.graph_def for meta in model.meta_graphs] == [GRAPH]
    assert (model.checkpoint is None) == (kind == "graph_def")


def test_node_name_is_not_taken_for_a_signature(tmp_path):
    graph = protos.GraphDef(node=[{"name": "TFL3", "op": "NoOp"}])
    assert read_model(write(tmp_path / "g.pb", graph)).kind == "graph_def"


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
def test_saved_model(tmp_path, monkeypatch, name):
    folder = tmp_path / "run[1]"
    path = write(folder / name, ENCODINGS["text" if "txt" in name else "binary"](SAVED))
    monkeypatch.chdir(folder)
    for given in (folder, path, f"{folder}/", "."):
        model = read_model(given)
        assert (model.path, model.assets) == (path, folder / "assets")
        assert model.checkpoint == folder / "variables" / "variables"


def test_files_lie_beside_a_link_not_its_target(tmp_path):
    (link := tmp_path / "saved_model.pb").symlink_to(write(tmp_path / "blobs" / "4d7a", SAVED))
    assert read_model(link).checkpoint == tmp_path / "variables" / "variables"
    (tmp_path / "blobs" / "4d7a").unlink()
    with pytest.raises(ModelNotFoundError, match=r"is a link to .*4d7a"):
        read_model(tmp_path)


def test_highest_version_wins(tmp_path):
    for version in ("9", "00010", "temp-11"):
        write(tmp_path / version / "saved_model.pb", SAVED)
    assert read_model(tmp_path).path.parent.name == "00010"


def test_every_way_to_name_a_checkpoint(tmp_path):
    prefix = weights(tmp_path / "m[a].ckpt-5")
    meta = write(tmp_path / "m[a].ckpt-5.meta", META)
    write(tmp_path / "._m[a].ckpt-5.meta", b"\0\5")
    for given in (tmp_path, prefix, meta, f"{prefix}.index", f"{prefix}.data-00000-of-00001"):
        model = read_model(given)
        assert (model.path, model.checkpoint, model.assets) == (meta, prefix, None)


@pytest.mark.parametrize("stored", ["m-2", "/home/them/m-2", r"C:\\runs\\m-2"])
def test_state_file(tmp_path, stored):
    state = write(tmp_path / "checkpoint", f'model_checkpoint_path: "{stored}"'.encode())
    meta = write(tmp_path / "m-1.meta", META)
    assert read_model(meta).checkpoint == tmp_path / "m-1"
    latest = weights(tmp_path / "m-2")
    assert read_model(meta).checkpoint == latest
    own = weights(tmp_path / "m-1")
    assert read_model(meta).checkpoint == own
    (tmp_path / "m-1.index").unlink()  # Other weights must not stand in for damaged ones.
    assert read_model(meta).checkpoint == own
    assert read_model(tmp_path).checkpoint == read_model(state).checkpoint == latest
    write(tmp_path / "m-2.meta", META)
    assert read_model(tmp_path).path.name == "m-2.meta"


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_folder_of_a_tf1_saver(tmp_path, version, sharded):
    tf = pytest.importorskip("tensorflow").compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        variable = tf.Variable(0, name="v")
        saver = tf.train.Saver(write_version=version, sharded=sharded)
        for step in (1, 2):
            session.run(variable.assign(step))
            prefix = saver.save(session, str(tmp_path / "m"), global_step=step)
    for given in (tmp_path, prefix, tmp_path / "m-2.meta"):
        assert read_all(read_model(given).checkpoint) == {"v": 2}


def test_saved_model_of_tensorflow_in_text(tmp_path):
    tf = pytest.importorskip("tensorflow").compat.v1
    asset = write(tmp_path / "words.txt", b"a")
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(3, name="v").initializer)
        builder = tf.saved_model.Builder(str(tmp_path / "m"))
        builder.add_meta_graph_and_variables(
            session, ["serve"], assets_collection=[tf.constant(str(asset))]
        )
        builder.add_meta_graph(["train"])
        builder.save(as_text=True)
    model = read_model(tmp_path / "m")
    assert [meta.meta_info_def.tags for meta in model.meta_graphs] == [["serve"], ["train"]]
    assert read_all(model.checkpoint) == {"v": 3}
    assert (model.assets / "words.txt").read_bytes() == b"a"


OTHER_FILES = {
    "m.keras": (zipped("config.json"), "damaged Keras file"),
    "m.h5": (b"\x89HDF\r\n\x1a\n\0", "damaged Keras file"),
    "lite.pb": (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
    "onnx.pb": (b"\x08\x07\x12\x07pytorch", "ONNX"),
    "model.json": (b'{"format": "graph-model", "modelTopology": {}}', "TensorFlow.js"),
    "m.pt": (zipped("archive/data.pkl"), "PyTorch"),
    "m.pb.gz": (gzip.compress(b"model"), "Unpack it"),
    "m.7z": (b"7z\xbc\xaf\x27\x1c", "Unpack it"),
    "lfs.pb": (LFS_POINTER, "git lfs pull"),
    "lfs.meta": (LFS_POINTER, "git lfs pull"),
    "page.pb": (b"\n\n<!DOCTYPE html><html>", "HTML"),
    "empty.pb": (b"", "empty"),
    "saved_model.pb": (SAVED.SerializeToString()[:-3], "truncated"),
    "header.pb": (SAVED.SerializeToString()[:2], "truncated"),
    "cut.pbtxt": (b'node { name: "x"', "text format"),
    "field.pbtxt": (b'node { name: "x" op: "NoOp" colour: 1 }', "no field named .colour"),
    "labels.pbtxt": (b"item { id: 1 }", "field named 'item'"),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_other_files_are_explained(tmp_path, name):
    content, words = OTHER_FILES[name]
    if "Keras" in words:
        pytest.importorskip("h5py")
    for given in (write(tmp_path / name, content), tmp_path):
        with pytest.raises(ModelFormatError, match=f"{re.escape(name)} .*{words}"):
            tf2jax.load(given)


def test_checkpoint_without_a_graph(tmp_path):
    prefix = weights(tmp_path / "ckpt-1")
    for given in (tmp_path, prefix, f"{prefix}.index"):
        with pytest.raises(ModelFormatError, match="ckpt-1 is a checkpoint without a graph"):
            read_model(given)


def test_near_misses_point_to_the_model(tmp_path):
    weights(tmp_path / "export" / "variables" / "variables")
    with pytest.raises(ModelNotFoundError, match=r"saved_model\.pb does not exist"):
        read_model(tmp_path / "export")
    write(tmp_path / "export" / "saved_model.pb", SAVED)
    with pytest.raises(ModelFormatError, match=r"only the weights.*Load .*export"):
        read_model(tmp_path / "export" / "variables")
    with pytest.raises(ModelNotFoundError, match="holds SavedModels: export"):
        read_model(tmp_path)


def test_folder_of_frozen_graphs(tmp_path):
    path = write(tmp_path / "a.pb", GRAPH)
    assert read_model(tmp_path).path == path
    write(tmp_path / "b.pb", GRAPH)
    with pytest.raises(ModelFormatError, match=r"several graphs: a\.pb, b\.pb"):
        read_model(tmp_path)


def test_paths_that_hold_nothing(tmp_path):
    cases = {tmp_path: "is empty", tmp_path / "a" / "b": "does not exist", "": "empty"}
    for path, words in (cases | {"a\0b": "does not exist", "x" * 5000: "does not exist"}).items():
        with pytest.raises(ModelNotFoundError, match=words):
            tf2jax.load(path)
    with pytest.raises(InputTypeError, match="convert"):
        tf2jax.load(object())


@pytest.mark.parametrize("name", ["tf_model.h5", "model-00001-of-00002.safetensors"])
def test_hugging_face_weights_without_a_graph(tmp_path, name):
    (tmp_path / ".gitattributes").write_text("*.h5 filter=lfs")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / name).write_bytes(b"\x89HDF\r\n" if name.endswith("h5") else b"\2\0\0\0\0\0\0\0{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(ModelFormatError, match=f"{name} .*Hugging Face.*saved_model=True"):
            read_model(path)
