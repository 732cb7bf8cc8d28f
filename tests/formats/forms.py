"""One stored model, with a vocabulary, a variable and constants, in the forms that people have."""

import codecs
import hashlib
import io
import os
import tarfile
import zipfile

import tf2jax
from tests.formats.chunks import chunked_bytes
from tests.formats.support import read_all, write_bundle
from tests.stored import DATA, assert_close, recorded
from tf2jax._formats import protos

TAGGER = DATA / "tagger"
TF = recorded(TAGGER)
GRAPH, WORDS = "saved_model.pb", "assets/words.txt"
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"
LITTER = {
    "__MACOSX/top/._saved_model.pb": b"\0\5\x16\7",
    "._top": b"\0\5\x16\7",
    ".DS_Store": b"\0\0\0\1Bud1",
    "top/._saved_model.pb": b"\0\5\x16\7",
    "top/assets/._words.txt": b"\0\5\x16\7",
}


def contents(folder=TAGGER, under=""):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {under + path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def graph():
    return protos.SavedModel.FromString((TAGGER / GRAPH).read_bytes())


def with_graph(content, name=GRAPH):
    others = {key: value for key, value in contents().items() if key != GRAPH}
    return others | {name: content if isinstance(content, bytes) else content.SerializeToString()}


def assert_is_tagger(fn, params):
    assert list(params) == ["embeddings"]
    assert_close(fn(params, TF["words"])[0]["scores"], TF["scores"])


def assert_loads(path, **options):
    assert_is_tagger(*tf2jax.load(path, **options))


def folder_of(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def zip_of(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def tar_of(path, files, compression="gz", more=()):
    """A value may also be the fields of a member that has no content."""
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, content in (*files.items(), *more):
            member = tarfile.TarInfo(name)
            fields = content if isinstance(content, dict) else {"size": len(content)}
            for field, value in fields.items():
                setattr(member, field, value)
            archive.addfile(member, None if fields is content else io.BytesIO(content))
    return path


def hub_cache(path):
    for name, content in contents().items():
        blob = (
            folder_of(path / "blobs", {(key := hashlib.sha1(content).hexdigest()): content}) / key
        )
        (link := path / "snapshots" / "4d7a" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    return path / "snapshots" / "4d7a"


def archived_hub_cache(path):
    with tarfile.open(path.with_suffix(".tar"), "w") as archive:
        archive.add(hub_cache(path).parents[1], "cache")
    return path.with_suffix(".tar") / "cache" / "snapshots" / "4d7a"


def read_only(path):
    for entry in (*folder_of(path, contents()).rglob("*"), path):
        entry.chmod(0o555 if entry.is_dir() else 0o444)
    return path


def text(path, start=b"", newline="\n"):
    content = start + str(graph()).replace("\n", newline).encode()
    return folder_of(path, with_graph(content, "saved_model.pbtxt"))


def big_endian(path, model=None):
    prefix = folder_of(path, with_graph(model or graph())) / "variables" / "variables"
    write_bundle(prefix, read_all(prefix), "big")
    return path


_FOLDER = {"type": tarfile.DIRTYPE}
_VERSIONS = contents(DATA / "classifier", "9/") | contents(under="10/") | {"temp-11/x": b""}

# Each takes a path that does not exist yet, and returns what a user would pass.
FORMS = {
    "trailing slash": lambda path: f"{folder_of(path, contents())}/",
    "odd characters": lambda path: folder_of(path / "my [best] (β)*? 模型 100%", contents()),
    "graph file": lambda path: folder_of(path, contents()) / GRAPH,
    "text": text,
    "text with CRLF and a BOM": lambda path: text(path, codecs.BOM_UTF8, "\r\n"),
    "versions": lambda path: folder_of(path, _VERSIONS),
    "litter": lambda path: folder_of(path, contents(under="top/") | LITTER) / "top",
    "save_pretrained": lambda path: folder_of(
        path, contents(under="saved_model/1/") | {"tf_model.h5": b"\x89HDF", "config.json": b"{}"}
    ),
    "hub cache": hub_cache,
    "read-only": read_only,
    "chunks": lambda path: folder_of(path, with_graph(chunked_bytes(graph()), "saved_model.cpb")),
    "zip": lambda path: zip_of(path.with_suffix(".zip"), contents()),
    "zip from macOS": lambda path: zip_of(path, {"top/": b""} | contents(under="top/") | LITTER),
    "zip from Windows": lambda path: zip_of(
        path, {name.replace("/", "\\"): data for name, data in contents(under="top/").items()}
    ),
    "zip with notes": lambda path: zip_of(
        path, contents(under="a/saved_model/") | {"README.md": b"#", "a/images/x.png": b""}
    ),
    "zip of a Keras export": lambda path: zip_of(
        path, {"keras_metadata.pb": b'{"keras_version": "2"}'} | contents(), zipfile.ZIP_STORED
    ),
    "zip of versions": lambda path: zip_of(path, {f"top/{k}": v for k, v in _VERSIONS.items()}),
    "path into a zip": lambda path: zip_of(path, _VERSIONS | {"11/x": b""}) / "10" / GRAPH,
    "tar.gz from TF Hub": lambda path: tar_of(
        path.with_suffix(".tar.gz"), {".": _FOLDER, "./assets": _FOLDER} | contents(under="./")
    ),
    "tgz from macOS": lambda path: tar_of(
        path.with_suffix(".tgz"), LITTER | contents(under="top/")
    ),
    "tar": lambda path: tar_of(path.with_suffix(".tar"), contents(), ""),
    "tar.gz named otherwise": lambda path: tar_of(path.with_suffix(".pb"), contents()),
    "tar.bz2": lambda path: tar_of(path, contents(), "bz2"),
    "tar.xz": lambda path: tar_of(path, contents(), "xz"),
    "tar of a hub cache": archived_hub_cache,
}
