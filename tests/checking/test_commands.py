"""The commands that need no TensorFlow."""

import functools
import io
import json
import subprocess
import sys
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

from tests import built
from tests.boundary.graphs import LONG
from tests.checking.support import RECORDING, planted, replaced_rule, run_command
from tests.stored import CLASSIFIER, RECURRENT, SESSION, assert_close, recorded
from tf2jax._cli import terminal

WANT = recorded(CLASSIFIER)
FROZEN = SESSION / "frozen.pb"


@pytest.fixture
def tf2jax(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", WANT["x"])
    return functools.partial(run_command, capsys)


@pytest.fixture
def odd_graph(tmp_path):
    """A graph with an op that has no rule, and a name that a terminal would obey."""
    text = (SESSION / "frozen.pbtxt").read_text().replace('op: "MatMul"', 'op: "Mystery"')
    (tmp_path / "odd.pbtxt").write_text(text.replace('"x"', r'"x\033[2J"'))
    return tmp_path / "odd.pbtxt"


def test_help_imports_neither_jax_nor_numpy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tf2jax", "check", "--help"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "--against FILE" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"jax", "numpy", "tensorflow"}


def test_inspect_lists_layers(tf2jax):
    entry = json.loads(tf2jax("inspect", CLASSIFIER, "--json", "--layers").out)["entries"][0]
    assert entry["layers"]["dense"] == {
        "kind": "dense",
        "params": ["dense/kernel", "encoder.bias"],
        "output_shape": [None, 4],
        "config": {"in_features": [3], "out_features": [4], "activation": None},
        "layers": {},
    }
    assert (entry["params_in_no_layer"], entry["why_layers_are_partial"]) == ([], None)
    assert "\n    dense  dense " in tf2jax("inspect", CLASSIFIER, "--layers").out


def test_inspect_says_which_layers_it_cannot_see(tf2jax, odd_graph):
    assert (
        "was not looked at: The model uses 1 unsupported op"
        in tf2jax("inspect", odd_graph, "--layers").out
    )


def test_inspect(tf2jax):
    survey = json.loads(tf2jax("inspect", CLASSIFIER, "--json", "--tensors").out)
    assert survey["signatures"] == ["serving_default", "tokens"]
    assert "encoder.call" in survey["functions"]
    entry = survey["entries"][0]
    assert entry["inputs"]["x"] == {"dtype": "float32", "shape": [None, 3]}
    assert entry["params"]["heads.0"] == {"dtype": "float32", "shape": [4, 2], "trainable": True}
    assert (entry["ops"]["MatMul"], entry["converts"], entry["jits"]) == (2, True, True)
    assert entry["tensors"]["squash:0"]["shape"] == [None, 4]
    assert "    logits: float32[?, 2]\n" in tf2jax("inspect", CLASSIFIER).out


def test_inspect_says_why_a_model_does_not_convert(tf2jax, odd_graph):
    done = tf2jax("inspect", odd_graph, "--fetch", "probs")
    assert done.status == 0 and "converts: no" in done.out and "Mystery: 1 node" in done.out
    assert "x\\x1b[2J:0: float32[?, 6]" in done.out and "\x1b" not in done.out


def test_inspect_lists_tensors_around_an_op_without_a_rule(tf2jax, odd_graph):
    done = tf2jax("inspect", odd_graph, "--fetch", "probs", "--tensors", "--json")
    (entry,) = json.loads(done.out)["entries"]
    assert not entry["converts"]
    assert entry["tensors"]["probs:0"] == {"dtype": "float32", "shape": None}


def test_inspect_says_why_a_model_does_not_jit(tf2jax, tmp_path):
    (tmp_path / "range.pbtxt").write_text(
        'node { name: "n" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } }'
        ' attr { key: "shape" value { shape {} } } }'
        ' node { name: "r" op: "Range" input: ["n", "n", "n"] } versions { producer: 99 }'
    )
    (entry,) = json.loads(tf2jax("inspect", "range.pbtxt", "--json").out)["entries"]
    assert (entry["converts"], entry["jits"]) == (True, False)
    assert "node 'r' (Range)" in entry["reason"]


def test_run_reads_and_writes_each_format(tf2jax, tmp_path):
    np.savez("both.npz", x=WANT["x"], scale=np.float32(1))
    (tmp_path / "both.json").write_text(json.dumps({"x": WANT["x"].tolist(), "scale": 1}))
    (tmp_path / "one.json").write_text("1")
    for inputs, output, read in [
        (["both.npz"], "y.json", lambda: json.loads((tmp_path / "y.json").read_text())["logits"]),
        (["both.json"], "y.npy", lambda: np.load("y.npy")),
        (["scale=one.json", "x=x.npy"], "y.npz", lambda: np.load("y.npz")["logits"]),
        (["x.npy", "one.json"], "y.npy", lambda: np.load("y.npy")),
    ]:
        flags = [part for item in inputs for part in ("--inputs", item)]
        assert tf2jax("run", CLASSIFIER, *flags, "-o", output).status == 0
        assert_close(read(), WANT["logits"])


def test_run_takes_extensions_in_upper_case(tf2jax, tmp_path):
    (tmp_path / "x.npy").rename(tmp_path / "ROWS.NPY")
    (tmp_path / "ONE.JSON").write_text("1")
    done = tf2jax("run", CLASSIFIER, "--inputs", "ROWS.NPY", "--inputs", "ONE.JSON", "-o", "Y.Npz")
    assert done.status == 0
    assert_close(np.load("Y.Npz")["logits"], WANT["logits"])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ('[[1.5, "N/A", 2]]', "'N/A' at [0, 1] among numbers"),
        ('[["", 1, 2]]', "'' at [0, 0] among numbers"),
        ('[["a", "b", 2]]', "2 at [0, 2] among strings"),
        ("[[1, 2, {}]]", "{} at [0, 2]"),
        ('[[1, 2, 3]], "x": [[4, 5, 6]]', "the key 'x' twice"),
    ],
)
def test_run_names_the_bad_value(tf2jax, tmp_path, x, message):
    (tmp_path / "in.json").write_text(f'{{"scale": 1, "x": {x}}}')
    done = tf2jax("run", CLASSIFIER, "--inputs", "in.json")
    assert done.status == 2 and message in done.err


def test_import_registers_a_rule_from_the_current_folder(tf2jax, tmp_path, odd_graph, monkeypatch):
    (tmp_path / "my_rules.py").write_text(
        "import tf2jax\ntf2jax.register_op('Mystery')(lambda a, b, **_: a @ b)"
    )
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    with replaced_rule("Mystery", lambda a, b, **_: 0 * a @ b):
        done = tf2jax("run", odd_graph, "--fetch", "probs", "--import", "my_rules")
    assert sys.modules.pop("my_rules") and done.status == 0
    want = tf2jax("run", FROZEN, "--fetch", "probs").out
    assert done.out.splitlines()[-1] == want.splitlines()[-1]


def test_run_takes_nested_inputs_by_path(tf2jax, tmp_path):
    inputs = {"batch/a": [1, 2], "batch/b/0": [3, 9], "batch/b/1": [4, 5]}
    (tmp_path / "in.json").write_text(json.dumps(inputs))
    done = tf2jax("run", CLASSIFIER, "--function", "nested", "--inputs", "in.json")
    assert done.out == "output 'low': float32[2] 3.0 5.0\noutput 'high/0': float32[2] 2.0 3.0\n"


def test_run_makes_up_inputs_and_shows_state(tf2jax):
    lines = tf2jax("run", RECURRENT).out.splitlines()
    assert [line.split(":")[0] for line in lines] == [
        "made-up input 'xs'",
        "output 'output'",
        "state 'mean'",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "nowhere"], "does not exist"),
        (["inspect", CLASSIFIER, "--signature", "token"], "Did you mean 'tokens'"),
        (["inspect", SESSION / "saved_model", "--tags", "gpu"], "as --tags."),
        (["check", CLASSIFIER, "--import", "no_such_ops"], "Cannot import 'no_such_ops'"),
        (["frobnicate"], "invalid choice"),
        (["run", CLASSIFIER, "--inputs", "missing.npy"], "missing.npy: No such file"),
        (["run", CLASSIFIER, "--inputs", "x.npy"], "['scale'] are missing"),
        (["run", CLASSIFIER, "--inputs", "y=x.npy"], "no input 'y'"),
        (["run", CLASSIFIER, "--inputs", "pickled.npy"], "pickled objects"),
        (["run", CLASSIFIER, "--inputs", "broken.json"], "Cannot read broken.json"),
        (["run", FROZEN, "--inputs", "x.npy"], "incompatible input shape"),
        (["run", CLASSIFIER, "-o", "y.txt"], "must be a .npy"),
        (["run", CLASSIFIER, "-o", "no/y.npy"], "folder that does not exist"),
        (["run", CLASSIFIER, "--seed", "-1"], "must be an integer"),
        (["check", RECURRENT, "--against", "x.npy"], "not a tf2jax recording"),
        (["check", RECURRENT, "--against", RECORDING, "--rtol", "nan"], "rtol must be"),
        (["check", RECURRENT, "--against", "a", "--record", "b"], "not allowed with"),
        (["check", RECURRENT, "--against", RECORDING, "--html", "."], "is a folder"),
        (["export", CLASSIFIER, "out", "--platforms", "gpu"], "choose from cpu, cuda"),
        (["export", CLASSIFIER, "out", "--shape", "y=3"], "no input 'y'"),
        (["export", CLASSIFIER, "out", "--shape", "x=b,4"], "incompatible input shape"),
        (["export", CLASSIFIER, "out", "--shape", "x=b+,3"], "not valid"),
        (["export", CLASSIFIER, "x.npy"], "is a file"),
    ],
)
def test_a_mistake_gets_one_message(tf2jax, tmp_path, arguments, message):
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "broken.json").write_text("{")
    done = tf2jax(*arguments)
    assert done.status == 2 and message in done.err
    assert done.err.count("tf2jax: ") == 1 and "Traceback" not in done.err
    assert "unexpected" not in done.err and not (tmp_path / "out").exists()


def test_check_exits_by_its_verdict_and_writes_its_files(tf2jax, tmp_path):
    def check(model):
        files = ["--junit", "report.xml", "--html", "report.html"]
        done = tf2jax("check", model, "--against", RECORDING, "--json", *files)
        suite = ElementTree.parse("report.xml").find("testsuite")
        is_marked = "first bad node" in (tmp_path / "report.html").read_text()
        failed = suite.get("failures") != "0"
        return done.status, json.loads(done.out)["status"], failed, suite.get("errors"), is_marked

    assert check(RECURRENT) == (0, "match", False, "0", False)
    with planted("Tanh"):
        assert check(RECURRENT) == (1, "mismatch", True, "0", True)
    assert check(CLASSIFIER) == (2, "unchecked", False, "1", False)


def test_progress_is_for_terminals_only(monkeypatch):
    class Stream(io.StringIO):
        isatty = staticmethod(lambda: is_terminal)

    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", stream := Stream())
        terminal.show_progress("node \x07")
        assert stream.getvalue() == "\r\x1b[Knode \\x07 ..." * is_terminal


def exported(folder):
    function = jax.export.deserialize(bytearray((folder / "function.jax").read_bytes()))
    return function, dict(np.load(folder / "params.npz"))


def test_export_keeps_dimensions_open_for_each_platform(tf2jax, tmp_path):
    flags = ["--signature", "tokens", "--platforms", "cpu,cuda,tpu"]
    assert "float32[batch,dim1,5]" in tf2jax("export", CLASSIFIER, "out", *flags).out
    function, params = exported(tmp_path / "out")
    assert function.platforms == ("cpu", "cuda", "tpu")
    for part in (np.s_[:], np.s_[:1, :3]):
        outputs, _ = function.call(params, {"x": WANT["sequence"][part]})
        assert_close(outputs["logits"], WANT["token_logits"][part])
    assert "--force" in tf2jax("export", CLASSIFIER, "out").err
    assert tf2jax("export", CLASSIFIER, "out", "--force").status == 0


def test_export_of_a_loop_with_state_and_its_gradient(tf2jax, tmp_path):
    flags = ["--platforms", "cpu,cuda,tpu", "--grad", "--shape", "xs=steps,3"]
    assert tf2jax("export", RECURRENT, "out", *flags).status == 0
    (function, params), want = exported(tmp_path / "out"), recorded(RECURRENT)

    def loss(params):
        outputs, params = function.call(params, {"xs": want["xs"]})
        return (outputs["output"] ** 2).sum(), params

    gradients, updated = jax.grad(loss, has_aux=True)(params)
    assert_close(gradients["kernel"], want["kernel_gradient"])
    assert_close(updated["mean"], want["mean"])


def test_export_names_the_flags_that_an_int64_input_and_a_bool_output_need(tf2jax, tmp_path):
    model = built.Model()
    model.add("Placeholder", name="id", dtype=LONG, shape=(2,))
    quotient = model.add("FloorDiv", "id", "id", T=LONG)
    model.add("Greater", quotient, model.const(0, LONG), T=LONG, name="y")
    (tmp_path / "graph.pb").write_bytes(model.graph.SerializeToString())
    command = ["export", "graph.pb", "out", "--feed", "id", "--fetch", "y"]
    for flag in ("--assume-32-bit-inputs", "--no-checks"):
        assert flag in tf2jax(*command).err
        command.append(flag)
    assert tf2jax(*command).status == 0
    function, params = exported(tmp_path / "out")
    assert function.call(params, {"id": np.int32([3, -3])})[0]["y"].all()
