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


def test_gradients_at_a_kink_are_recorded_in_float64():
    x = np.random.default_rng(0).uniform(1, 2, 64).astype(np.float32)
    core = SimpleNamespace(
        params={"a": x, "b": x * x}, run=lambda p, xs: ([jax.nn.relu(xs[0] * p["a"] - p["b"])], {})
    )
    with jax.enable_x64(True):
        twin = proof.with_gradients(core, [x]).twin
        assert proof.with_gradients(core, [2 * x]).twin is None
    is_above = x.astype(np.float64) ** 2 > x * x
    assert 0 < is_above.sum() < 64
    np.testing.assert_array_equal(twin.param_gradients["b"], -twin.cotangents[0] * is_above)


@pytest.mark.parametrize("name", ["class", "a'\n)", '"""', "1x", "", "{0}", "self"])
def test_names_stay_text(name):
    ast.parse(f"def f(self, {argument_name(name)}): pass")
    assert argument_name(name).isidentifier() and argument_name(name) != "self"
    assert ast.literal_eval(ast.unparse(py("[{}]", name))) == [name]
