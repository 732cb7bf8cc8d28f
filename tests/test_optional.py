"""The error for an optional package says whether it is absent or broken, and why."""

import importlib
import sys

import pytest

import tf2jax
from tests.stored import CLASSIFIER
from tf2jax._cli import main
from tf2jax.errors import MissingDependencyError

USES = [
    ("flax", "train", lambda: importlib.import_module("tf2jax.nnx")),
    ("tensorflow", "tensorflow", lambda: tf2jax.convert(abs, 1.0)),
    ("tensorflow", "tensorflow", lambda: tf2jax.load(CLASSIFIER, tensorflow_fallback=True)),
    ("tensorflow", "tensorflow", lambda: importlib.import_module("tf2jax._check.tensorflow")),
]
FAULTS = {
    "raise AttributeError('no _tf_api_names')": "AttributeError: no _tf_api_names",
    "from os import _registry": "ImportError: cannot import name '_registry'",
    "import its_own_dependency": "No module named 'its_own_dependency'",
}


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Puts this source in the place of a package."""

    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        for name in (package, f"{package}.nnx", "tf2jax.nnx", "tf2jax._check.tensorflow"):
            monkeypatch.delitem(sys.modules, name, raising=False)

    return install


@pytest.mark.parametrize(("package", "extra", "use"), USES)
def test_an_absent_package_names_its_extra(package, extra, use, install):
    install(package, f"raise ModuleNotFoundError(name={package!r})")
    with pytest.raises(MissingDependencyError, match=rf"needs \w+: pip install '\.\[{extra}\]'"):
        use()


@pytest.mark.parametrize("source", FAULTS)
@pytest.mark.parametrize(("package", "extra", "use"), USES)
def test_a_broken_package_names_the_cause(package, extra, use, source, install):
    install(package, source)
    with pytest.raises(MissingDependencyError, match=rf"is installed.*{FAULTS[source]}.*{extra}"):
        use()


def test_the_command_line_names_the_cause(install, capsys):
    install("tensorflow", "raise AttributeError('no _tf_api_names')")
    assert main(["check", str(CLASSIFIER)]) == 2
    assert "TensorFlow, which is installed but" in " ".join(capsys.readouterr().err.split())
