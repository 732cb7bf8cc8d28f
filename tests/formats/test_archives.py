"""Archives that are hostile or damaged."""

import contextlib
import gzip
import random
import re
import shutil
import stat
import struct
import tarfile
import zipfile

import pytest

import tf2jax
from tests.formats.forms import GRAPH, WORDS, assert_loads, contents, tar_of, with_graph, zip_of
from tests.formats.forms import graph as tagger_graph
from tf2jax._formats.local_copy import local_copy
from tf2jax.errors import LimitError, ModelFormatError, ModelNotFoundError

pytestmark = pytest.mark.usefixtures("temporary")
SIZE = sum(map(len, contents().values()))
either_kind = pytest.mark.parametrize("archive", [zip_of, tar_of])


def refused(path, words, kind=ModelFormatError, **options):
    with pytest.raises(kind, match=f"^{re.escape(str(path))} .*{words}"):
        tf2jax.load(path, **options)


def zip_member(name, mode):
    member = zipfile.ZipInfo(name)
    member.external_attr = mode << 16
    return member


@either_kind
@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "../../../x", "..\\x", "{}/x", "C:/x", "a/C:x"]
)
def test_no_member_leaves_the_folder(tmp_path, archive, name):
    path = archive(tmp_path / "m", contents() | {name.format(tmp_path): b"x"})
    refused(path, "lies outside")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", ["symbolic", "hard", "zip"])
@pytest.mark.parametrize("target", ["{}/secret", "../../secret", "missing", ".", "words.txt"])
def test_no_link_leaves_the_archive(tmp_path, kind, target):
    (tmp_path / "secret").write_text("a\nb\n")
    target, files = target.format(tmp_path), contents()
    del files[WORDS]
    if kind == "zip":
        path = zip_of(tmp_path / "m", files | {zip_member(WORDS, stat.S_IFLNK): target})
    else:
        link = {"type": tarfile.LNKTYPE if kind == "hard" else tarfile.SYMTYPE, "linkname": target}
        path = tar_of(tmp_path / "m", files | {WORDS: link})
    refused(path, "links to .*, not to a file in it")


def test_nothing_is_written_through_a_link(tmp_path):
    link = {"type": tarfile.SYMTYPE, "linkname": str(tmp_path)}
    path = tar_of(tmp_path / "m", {"door": link, "door/x": b"x"} | contents())
    refused(path, "links to")
    assert list(tmp_path.iterdir()) == [path]


def test_links_within_an_archive(tmp_path):
    files = contents() | {"blob": contents()[WORDS]}
    del files[WORDS]
    assert_loads(zip_of(tmp_path / "a", files | {zip_member(WORDS, stat.S_IFLNK): "../blob"}))
    links = {WORDS: {"type": tarfile.SYMTYPE, "linkname": "../twin"}}
    links["twin"] = {"type": tarfile.LNKTYPE, "linkname": "./blob"}
    assert_loads(tar_of(tmp_path / "b", files | links))


def test_devices_and_pipes(tmp_path):
    for kind in (tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE):
        refused(tar_of(tmp_path / "m", {GRAPH: {"type": kind}}), "not a file or a folder")
    refused(zip_of(tmp_path / "m", {zip_member(GRAPH, stat.S_IFCHR): ""}), "not a file or a folder")


@either_kind
@pytest.mark.parametrize("name", [f"./{GRAPH}", f"{GRAPH}/x", "assets"])
def test_a_name_twice(tmp_path, archive, name):
    refused(archive(tmp_path / "m", contents() | {name: b"x"}), "is there twice")


@either_kind
def test_names_that_no_folder_can_hold(tmp_path, archive):
    refused(archive(tmp_path / "m", {"a/" * 2000 + "x": b""}), "folders deep")
    refused(archive(tmp_path / "m", {"x" * 300: b""}), "cannot be written")


def test_utf8_names_without_their_flag(tmp_path):
    model = tagger_graph()
    model.meta_graphs[0].asset_file_def[0].filename = "wörds.txt"
    files = with_graph(model) | {"assets/wXXrds.txt": contents()[WORDS]}
    path = zip_of(tmp_path / "m", files)
    path.write_bytes(path.read_bytes().replace(b"wXXrds", "wörds".encode()))
    assert_loads(path)


@either_kind
def test_limits(tmp_path, archive):
    path = archive(tmp_path / "m", contents())
    refused(path, "max_archive_bytes", LimitError, max_archive_bytes=SIZE - 1)
    refused(path, "max_archive_members", LimitError, max_archive_members=6)
    assert_loads(path, max_archive_bytes=SIZE, max_archive_members=7)
    assert_loads(path, max_archive_bytes=None, max_archive_members=None)
    with tf2jax.override_config("max_archive_bytes", 10), pytest.raises(LimitError):
        tf2jax.save(tmp_path / "saved", {}, like=path)
    litter = archive(tmp_path / "m", {f"._{n}": b"" for n in range(20)})
    refused(litter, "max_archive_members", LimitError, max_archive_members=10)


def test_copies_for_links_count(tmp_path):
    links = {f"{n}": {"type": tarfile.LNKTYPE, "linkname": GRAPH} for n in range(5)}
    path = tar_of(tmp_path / "m", contents() | links)
    refused(path, "max_archive_bytes", LimitError, max_archive_bytes=2 * SIZE)


def test_a_huge_size_is_refused_from_the_header_alone(tmp_path):
    member = tarfile.TarInfo(GRAPH)
    member.size = 2**50
    (path := tmp_path / "m").write_bytes(gzip.compress(member.tobuf()))
    refused(path, "max_archive_bytes", LimitError)
    refused(path, "TMPDIR", LimitError, max_archive_bytes=None)


def test_a_zip_that_understates_a_size(tmp_path):
    data = zip_of(tmp_path / "m", {GRAPH: bytes(2**22)}).read_bytes()
    (tmp_path / "m").write_bytes(data.replace(struct.pack("<I", 2**22), struct.pack("<I", 10)))
    refused(tmp_path / "m", "damaged", max_archive_bytes=100)


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_tar_header_that_would_fill_the_memory(tmp_path, kind):
    member = tarfile.TarInfo("x")
    member.type, member.size = kind, 2**23
    link = tarfile.TarInfo("link")
    link.type, link.size = tarfile.SYMTYPE, 2**23
    for before in (b"", link.tobuf()):
        (path := tmp_path / "m").write_bytes(gzip.compress(before + member.tobuf() + bytes(2**16)))
        refused(path, "far more than its members")


def test_endless_zeros_after_a_tar(tmp_path):
    path = tar_of(tmp_path / "m", contents())
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(2**20)) * 10_000)
    refused(path, "far more than its members")


def test_zips_that_we_do_not_inflate(tmp_path):
    refused(zip_of(tmp_path / "m", contents(), zipfile.ZIP_BZIP2), "Unpack it yourself")


def test_a_full_disk(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    refused(zip_of(tmp_path / "m", contents()), "TMPDIR", LimitError)


@pytest.mark.parametrize("archive", [zip_of, tar_of, lambda *args: tar_of(*args, "")])
def test_truncation(tmp_path, archive):
    data = archive(path := tmp_path / "m", contents()).read_bytes()
    for size in (600, 1024, 1536, len(data.rstrip(b"\0")) - 3):
        path.write_bytes(data[:size])
        refused(path, "truncated or damaged")


@either_kind
def test_damage_never_gives_other_files(tmp_path, archive):
    data, rng = archive(path := tmp_path / "m", contents()).read_bytes(), random.Random(0)
    original, refusals = contents(), 0
    for _ in range(150):
        changed = bytearray(data)
        place = rng.choice([rng.randrange(len(data)), rng.randrange(80), -rng.randrange(1, 400)])
        changed[place] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        refusals += 1
        with contextlib.suppress(ModelFormatError, ModelNotFoundError), local_copy(path) as copy:
            assert copy.path == path or contents(copy.path).items() <= original.items()
            refusals -= 1
    assert refusals > 50


def test_an_archive_of_several_models_says_how_to_choose(tmp_path):
    path = zip_of(tmp_path / "m.zip", contents(under="a/") | contents(under="b/"))
    refused(path, "holds SavedModels: a, b. Pass the path of one", ModelNotFoundError)
    assert_loads(path / "b")
    refused(path / "c", "does not exist", ModelNotFoundError)


def test_other_things_in_archives(tmp_path):
    keras = {"metadata.json": b'{"keras_version": "3"}', "model.weights.h5": b"\x89HDF"}
    with pytest.raises(tf2jax.Tf2JaxError, match="Keras file"):  # It is damaged, or needs h5py.
        tf2jax.load(zip_of(tmp_path / "m.zip", keras, zipfile.ZIP_STORED))
    with pytest.raises(ModelFormatError, match=r"m/top/1\.tflite is a truncated"):
        tf2jax.load(tar_of(tmp_path / "m", {"top/1.tflite": b"\x1c\0\0\0TFL3"}) / "top")
