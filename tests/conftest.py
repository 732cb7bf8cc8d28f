import importlib.util
import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN replaces some of the kernels that are our oracle.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

if importlib.util.find_spec("tensorflow") is None:
    collect_ignore = ["ops", "with_tf"]


def pytest_addoption(parser):
    parser.addoption("--unoptimized", action="store_true", help="compile with less optimisation")


def pytest_configure(config):
    if config.getoption("unoptimized"):
        from tests.compiling import compile_cheaply

        compile_cheaply()


@pytest.fixture(autouse=True)
def comparable_arithmetic():
    """An accelerator's default precision is not TensorFlow's, and the CPU's already is."""
    import jax

    if jax.default_backend() == "cpu":
        yield
        return
    from tf2jax.test_util import same_arithmetic

    with same_arithmetic():
        yield
