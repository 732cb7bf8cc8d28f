"""A model that asks for too much is refused, naming the limit, in little time and memory."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import tf2jax
from tests.built import Model, chain, nested
from tests.formats.support import read_all, read_table, varint, write_bundle, write_table
from tests.stored import DATA, RECURRENT
from tf2jax import _limits
from tf2jax._check import recordings
from tf2jax._formats import protos
from tf2jax.errors import LimitError, ModelFormatError
from tf2jax.test_util import compare

excessive = pytest.importorskip("tests.limits.excessive", reason="needs POSIX's setrlimit")
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def messages():
    command = [sys.executable, "-m", excessive.__name__]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", excessive.CASES)
def test_under_caps_on_memory_and_time(messages, case):
    option, _ = excessive.CASES[case]
    assert messages[case].startswith("LimitError: ")
    assert f"The limit {option} is" in messages[case]
    assert len(messages[case].splitlines()) < 40


@pytest.mark.parametrize(("option", "needed"), [("max_nesting", 5), ("max_nodes", 7)])
def test_a_limit_can_be_met_exactly_or_lifted(tmp_path, option, needed):
    model = Model()
    path = model.frozen(tmp_path, nested(model, 5, lambda nodes, x, inner: nodes.call(inner, x)))
    with pytest.raises(LimitError, match=option):
        tf2jax.load(path, **{option: needed - 1})
    with tf2jax.override_config(option, 1):
        for value in (needed, None):
            fn, params = tf2jax.load(path, **{option: value})
            assert fn.apply(params, 1.0)["y:0"] == pytest.approx(np.sin(1))


def test_traced_nesting(tmp_path):
    def branch(nodes, x, inner):
        return nodes.branch(nodes.floats("Greater", x, nodes.const(0)), x, inner, "f0")

    model = Model()
    path = model.frozen(tmp_path, nested(model, 3, branch, chain(1)))
    fn, params = tf2jax.load(path, max_traced_nesting=2)
    assert fn.apply(params, 1.0)["y:0"] == pytest.approx(np.sin(1))
    with pytest.raises(LimitError, match=r"3 loops and branches .* max_traced_nesting is 2"):
        jax.jit(fn)(params, 1.0)


@pytest.mark.parametrize(("limit", "is_counted"), [(1000, True), (5, False)])
def test_a_loop_that_takes_too_long_to_count_runs_uncounted(tmp_path, limit, is_counted):
    model = Model()
    test = model.function("test", lambda n, x: n.floats("Less", x, n.const(1000)), bool)
    double = model.function("double", lambda n, x: n.floats("AddV2", x, x))
    path = model.frozen(
        tmp_path, lambda n, x: n.floats("AddV2", x, n.loop(n.const(1), test, double))
    )
    fn, params = tf2jax.load(path, max_simulated_ops=limit)
    assert ("while" not in str(jax.make_jaxpr(fn)(params, 1.0))) == is_counted
    assert jax.jit(fn.apply)(params, 1.0)["y:0"] == 1025


def test_a_set_up_that_gives_a_variable_another_dtype(tmp_path):
    model = Model()
    model.meta.saver_def.restore_op_name = "restore"
    variable = model.add("VariableV2", name="v", dtype=np.dtype(np.float32), shape=())
    model.floats("Assign", variable, model.const(b"text", object), name="restore")
    (tmp_path / "variables").mkdir()
    write_bundle(tmp_path / "variables/variables", {})
    with pytest.raises(ModelFormatError, match="'v' a value that is no tensor of float32"):
        tf2jax.load(model.tf1(tmp_path, lambda nodes, x: nodes.floats("AddV2", x, variable)))


def test_a_recording_that_expands():
    with tf2jax.override_config("max_expanded_bytes", 1000), pytest.raises(LimitError):
        compare(RECURRENT, against=DATA / "recurrent.recording")


def test_a_recording_with_an_unknown_compression(tmp_path):
    with zipfile.ZipFile(tmp_path / "r", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("recording.json", "{}")
    with pytest.raises(ModelFormatError, match="compression"), recordings.reading(tmp_path / "r"):
        pass


@pytest.fixture
def index(tmp_path):
    write_bundle(tmp_path / "c", {"a": np.ones(1, np.float32)})
    return tmp_path / "c.index"


def test_checkpoint_entries_that_share_their_data(index):
    records = read_table(index)
    write_table(index, records | {b"b": records[b"a"]})
    with pytest.raises(ModelFormatError, match="overlap"):
        read_all(index.with_suffix(""))


def test_an_empty_checkpoint_entry_with_data(index):
    records = read_table(index)
    entry = protos.BundleEntryProto.FromString(records[b"a"])
    entry.shape.dim[0].size = 0
    write_table(index, records | {b"a": entry.SerializeToString()})
    with pytest.raises(ModelFormatError, match="gives data to a tensor of shape"):
        read_all(index.with_suffix(""))


def test_checkpoint_keys_that_repeat_a_long_prefix(index):
    def repeat(block):
        return block[:-8] + (varint(500) + b"\1\0x") * 500 + block[-8:] if b"kk" in block else block

    write_table(index, read_table(index) | {b"k" * 500: b""}, edit_block=repeat)
    with tf2jax.override_config("max_expanded_bytes", 10**5), pytest.raises(LimitError):
        read_all(index.with_suffix(""))


def test_the_page_gives_each_default():
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d,]+)( GiB)?", (ROOT / "docs/limits.md").read_text(), re.M
    )
    listed = {name: int(n.replace(",", "")) * (2**30 if unit else 1) for name, n, unit in rows}
    assert listed == _limits.DEFAULTS
