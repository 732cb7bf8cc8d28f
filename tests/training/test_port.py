import ast
import importlib
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tf2jax
from tf2jax._port import module, proof
from tf2jax._port.syntax import argument_name, py
from tf2jax.errors import PortError, TargetExistsError

try:
    importlib.import_module("flax.nnx")
except Exception:
    pytest.skip("Flax cannot be imported", allow_module_level=True)

DEMO = Path(tf2jax.__file__).parent / "_demo" / "model"


def test_a_model_becomes_stock_layers_and_is_never_replaced(tmp_path):
    summary = tf2jax.port(DEMO, tmp_path / "out")
    assert summary.stock_share > 0.95 and summary.gradient_error < 1e-3
    assert "tf2jax" not in (tmp_path / "out" / "model.py").read_text()
    with pytest.raises(TargetExistsError):
        tf2jax.port(DEMO, tmp_path / "out")


@pytest.mark.slow
def test_the_written_test_fails_after_a_wrong_edit(tmp_path):
    tf2jax.port(DEMO, out := tmp_path / "out")
    command = [sys.executable, "test_model.py"]
    assert subprocess.run(command, cwd=out, capture_output=True).returncode == 0
    source = (out / "model.py").read_text()
    (out / "model.py").write_text(source.replace("] = weights[", "] = -weights["))
    assert b"AssertionError" in subprocess.run(command, cwd=out, capture_output=True).stderr


@pytest.mark.slow
def test_a_mismatch_leaves_no_folder(tmp_path, monkeypatch):
    real = module.template
    monkeypatch.setattr(
        module, "template", lambda x: real(x).replace("] = weights[", "] = -weights[")
    )
    with pytest.raises(PortError, match="differs"):
        tf2jax.port(DEMO, tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_gradients_are_recorded_away_from_a_kink():
    x = np.random.default_rng(0).uniform(1, 2, 8).astype(np.float32)
    core = SimpleNamespace(params={"b": x}, run=lambda p, xs: ([jax.nn.relu(xs[0] - p["b"])], {}))
    case = proof.with_gradients(core, [x])
    (moved,) = case.inputs
    assert np.abs(moved - x).min() > 1e-6 and np.abs(moved - x).max() < 1e-2
    np.testing.assert_allclose(case.input_gradients[0], (moved > x) * case.cotangents[0])


@pytest.mark.parametrize("name", ["class", "a'\n)", '"""', "1x", "", "{0}", "self"])
def test_names_stay_text(name):
    ast.parse(f"def f(self, {argument_name(name)}): pass")
    assert argument_name(name).isidentifier() and argument_name(name) != "self"
    assert ast.literal_eval(ast.unparse(py("[{}]", name))) == [name]
