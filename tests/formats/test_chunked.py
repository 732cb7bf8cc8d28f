"""saved_model.cpb, from the writer in chunks.py."""

import contextlib
import random
import sys

import pytest

import tf2jax
from tests.formats import forms
from tests.formats.chunks import BLOCK, RecordFile, chunked_bytes
from tf2jax import errors
from tf2jax._formats import graph_file, protos, riegeli
from tf2jax._formats.chunked import read_chunked

NAME = "saved_model.cpb"
MODEL = forms.graph()


@pytest.fixture(params=["plain", "brotli"])
def compress(request):
    if request.param == "plain":
        return None
    brotli = pytest.importorskip("brotli")
    return lambda data: brotli.compress(data, quality=1)


def read(tmp_path, data):
    (tmp_path / NAME).write_bytes(data)
    return read_chunked(protos.SavedModel, tmp_path / NAME)


def test_chunks_merge_into_the_original(tmp_path, compress):
    assert read(tmp_path, chunked_bytes(MODEL, compress=compress)) == MODEL


def test_records_across_blocks(tmp_path, compress):
    rng = random.Random(0)
    # The second chunk starts at each place near the first block's end.
    for first in range(BLOCK - 160, BLOCK - 100):
        file, written = RecordFile(compress), {}
        for records in ([rng.randbytes(first)], [b"a", rng.randbytes(2 * BLOCK), b""], [b"z"]):
            written |= zip(file.add(records), records, strict=True)
        (tmp_path / NAME).write_bytes(file.data)
        assert riegeli.read_records(tmp_path / NAME) == written


def test_padding_after_many_small_records(tmp_path, compress):
    file = RecordFile(compress)
    positions = file.add([b""] * (BLOCK - 60)) + file.add([b"z"])
    (tmp_path / NAME).write_bytes(file.data)
    assert list(riegeli.read_records(tmp_path / NAME)) == positions


def _use_twice(metadata):
    metadata.message.chunked_fields.append(metadata.message.chunked_fields[0])


EDITS = {
    "used twice": _use_twice,
    "left over": lambda m: m.message.chunked_fields.pop(0),
    "wrong size": lambda m: setattr(m.chunks[1], "size", 1),
    "wrong place": lambda m: setattr(m.chunks[1], "offset", 1),
    "unknown field": lambda m: setattr(m.message.chunked_fields[0].field_tag[0], "field", 99),
    "distant index": lambda m: setattr(m.message.chunked_fields[0].field_tag[1], "index", 2**60),
}


@pytest.mark.parametrize("edit", EDITS)
def test_chunks_that_do_not_fit(tmp_path, edit):
    with pytest.raises(errors.ModelFormatError, match=f"{NAME} .*do not fit together"):
        read(tmp_path, chunked_bytes(MODEL, EDITS[edit]))


def test_newer_format(tmp_path):
    with pytest.raises(errors.UnsupportedError, match=f"{NAME} has a newer format"):
        read(tmp_path, chunked_bytes(MODEL, lambda m: setattr(m.version, "join_version", 1)))


def test_damage_gives_our_errors(tmp_path, compress):
    data, rng = chunked_bytes(MODEL, compress=compress), random.Random(0)
    for size in (64, 100, len(data) // 2, len(data) - 1):
        with pytest.raises(errors.ModelFormatError, match=NAME):
            read(tmp_path, data[:size])
    for _ in range(300):
        changed = bytearray(data)
        changed[rng.choice([rng.randrange(64, 120), -rng.randrange(1, 900)])] = rng.randrange(256)
        with contextlib.suppress(tf2jax.Tf2JaxError):
            read(tmp_path, changed)


def test_expansion_is_limited(tmp_path, compress):
    (tmp_path / NAME).write_bytes(chunked_bytes(MODEL, compress=compress))
    with pytest.raises(errors.LimitError, match=f"{NAME} .*max_archive_bytes"):
        tf2jax.load(tmp_path, max_archive_bytes=1000)


def test_without_brotli(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "brotli", None)
    with pytest.raises(errors.MissingDependencyError, match=f"{NAME}.*pip install 'brotli"):
        read(tmp_path, chunked_bytes(MODEL, compress=bytes))


def test_a_graph_that_is_too_large_stays_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_file, "_LARGEST_MESSAGE", 1000)
    like = forms.FORMS["chunks"](tmp_path / "like")
    tf2jax.save(tmp_path / "saved", {}, like=like)
    assert (tmp_path / "saved" / NAME).read_bytes() == (like / NAME).read_bytes()
    _, params = tf2jax.load(like, lift_constants=True)
    with pytest.raises(errors.UnsupportedError, match="2 GiB"):
        tf2jax.save(tmp_path / "edited", params, like=like)
