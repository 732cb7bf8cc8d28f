"""A quick run of each target. tools/fuzz_files.py makes a long one."""

import sys

import pytest

import tf2jax
from tests.fuzzing.targets import is_refused
from tf2jax._stablehlo.parsing import artifact, trial
from tf2jax._trees.sources import lightgbm
from tf2jax.errors import LimitError, ModelFormatError

ROUNDS = {
    "checkpoint": 100,
    "checkpoint_with_valid_checksums": 150,
    "tensor": 200,
    "graph": 100,
    "tf1_control_flow": 60,
    "ydf_forest": 25,
    "recording": 25,
    "recording_with_valid_checksums": 8,
    "stablehlo": 50,
    "tflite": 60,
    "tfjs": 60,
}


@pytest.mark.parametrize("target", ROUNDS)
def test_a_mutant_gives_the_right_value_or_one_of_our_errors(target):
    assert {is_refused(target, seed) for seed in range(ROUNDS[target])} == {False, True}


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Puts a program with a fault in the place of the one that tries modules."""

    def replace(fault):
        (path := tmp_path / "worker.py").write_text(
            f"import os; print(flush=True); input(); {fault}"
        )
        monkeypatch.setattr(trial, "_PROGRAM", path)

    monkeypatch.setattr(trial, "_worker", worker := trial._Worker())
    yield replace
    worker.stop()


def test_a_module_that_crashes_the_reader(reader):
    reader("os.kill(os.getpid(), 9)")
    with pytest.raises(ModelFormatError, match="crashes jaxlib's reader"):
        artifact.parse(b"module {}")


def test_a_module_that_takes_the_reader_too_long(reader):
    reader("import faulthandler as f, time; f.dump_traceback_later(0.01, exit=True); time.sleep(9)")
    with pytest.raises(LimitError, match="max_stablehlo_seconds"):
        artifact.parse(b"module {}")


def test_a_module_is_read_without_a_trial_where_none_can_be_made(reader, monkeypatch):
    reader("os.kill(os.getpid(), 9)")
    module = b"func.func @main() { return }"
    with tf2jax.override_config("max_stablehlo_seconds", None):
        assert artifact.parse(module).arg_types == ()
    monkeypatch.setattr(sys, "executable", "/missing/python")
    assert artifact.parse(module).arg_types == ()


def test_the_trial_works_with_this_jaxlib():
    assert "custom op 'nonsense' is unknown" in trial.refusal(b"nonsense")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("left_child=1 -1", "left_child=5 -1"),
        ("left_child=1 -1", "left_child=1 0"),
        ("decision_type=2 2", "decision_type=22"),
        ("decision_type=2 2", "decision_type=2 1"),
        ("Tree=1", "Tvee=1"),
    ],
)
def test_a_lightgbm_tree_is_checked_before_treelite_gets_it(old, new):
    tree = (
        "num_leaves=3\nnum_cat=0\nsplit_feature=0 0\nthreshold=1 0\ndecision_type=2 2\n"
        "left_child=1 -1\nright_child=-3 -2\nleaf_value=1 2 3\n"
    )
    with pytest.raises(ModelFormatError, match="A tree of the LightGBM model is damaged"):
        lightgbm.from_text(f"tree\nTree=0\n{tree}Tree=1\n{tree}\nend of trees".replace(old, new))


def test_a_name_that_aborts_the_bindings():
    with pytest.raises(ModelFormatError, match="damaged"):
        artifact.parse(rb'module attributes {mhlo.frontend_attributes = {"\FF" = "a"}} {}')
