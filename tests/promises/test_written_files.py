"""A program that reads the stored samples must be able to read what we write now.

`tests/checking/test_recordings.py` does the same for recordings.
"""

import json
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

from tests.promises.samples import STORED, write
from tests.stored import CLASSIFIER, assert_close, recorded


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("written"))
    return folder


def layout(value, path=""):
    """The place and type of each value, with all items of a list in one place."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in layout(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {entry for item in value for entry in layout(item, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


def read_json(path):
    return json.loads(path.read_text())


def read_xml(path):
    def nest(element):
        return {element.tag: [element.attrib, *map(nest, element)]}

    return nest(ElementTree.parse(path).getroot())


def read_npz(path):
    with np.load(path) as arrays:
        return dict(arrays)


@pytest.mark.parametrize(
    ("name", "read"),
    [("inspect.json", read_json), ("check.json", read_json), ("check.xml", read_xml)],
)
def test_a_report_keeps_its_fields(fresh, name, read):
    assert sorted(layout(read(STORED / name)) - layout(read(fresh / name))) == []


def test_outputs_are_the_same(fresh):
    assert read_json(fresh / "outputs.json") == read_json(STORED / "outputs.json")
    new, old = (read_npz(folder / "outputs.npz") for folder in (fresh, STORED))
    assert new.keys() == old.keys()
    for name in old:
        np.testing.assert_array_equal(new[name], old[name], strict=True)


def test_old_and_new_exports_take_each_others_params(fresh):
    want = recorded(CLASSIFIER)
    for code, weights in [(STORED, fresh), (fresh, STORED)]:
        exported = jax.export.deserialize(bytearray((code / "export/function.jax").read_bytes()))
        params = read_npz(weights / "export/params.npz")
        with jax.default_device(jax.devices("cpu")[0]):
            outputs, after = exported.call(params, {"x": want["x"], "scale": np.float32(1)})
        assert_close(outputs["logits"], want["logits"])
        assert after.keys() == params.keys()
