"""Checking models in 16-bit floats, and under the option `mixed_precision`."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.checking.support import planted, run_command
from tests.stored import CLASSIFIER
from tf2jax import errors
from tf2jax.test_util import compare


def test_the_gradient_of_a_float16_bias_is_summed_in_float32():
    specs = tf.TensorSpec([3, 32, 32, 8], tf.float16), tf.TensorSpec([8], tf.float16)

    def biased(x, bias):
        return tf.nn.bias_add(x, bias)

    assert compare(biased, *specs, grad=True, nodes=True)
    with planted("BiasAdd", lambda x: x + 0.1 * (x - jax.lax.stop_gradient(x))):
        assert compare(biased, *specs, grad=True).first_bad_node.op == "BiasAdd"


def test_a_sum_that_tensorflow_rounds_at_each_term(tmp_path):
    def total(x):
        return tf.reduce_sum(x, 1)

    x = np.random.default_rng(0).uniform(0, 1, (4, 3000, 3)).astype(np.float16)
    for how in ("record", "against"):
        report = compare(total, x, nodes=True, **{how: tmp_path / "recording"})
        assert report.passed and "against the float32 kernel" in str(report.nodes)
    with planted("Sum", lambda x: x * 1.03):
        assert compare(total, x, nodes=True).first_bad_node.op == "Sum"
    stalled = compare(total, np.ones((1, 30_000, 8), np.float16))
    assert stalled.status == "mismatch" and "summing in 16 bits in the nodes ['Sum']" in str(
        stalled
    )


def test_mixed_precision_passes_and_hides_no_fault():
    report = compare(CLASSIFIER, grad=True, mixed_precision=True)
    assert report.passed and report.tensors[0].error > 1e-4
    with tf2jax.override_config("mixed_precision", True):
        assert compare(lambda x: x @ x, tf.TensorSpec([8, 8]))
        for op in ("MatMul", "Tanh"):
            with planted(op):
                report = compare(CLASSIFIER)
            assert (report.status, report.first_bad_node.op) == ("mismatch", op)


def test_a_recording_lends_its_noise_to_no_check_in_full_precision(tmp_path, capsys):
    for flag in ("--record", "--against"):
        done = run_command(capsys, "check", CLASSIFIER, "--mixed-precision", flag, tmp_path / "r")
        assert done.status == 0 and "tolerance of bfloat16" in done.out
    with pytest.raises(errors.InputError, match="was made with mixed_precision"):
        compare(CLASSIFIER, against=tmp_path / "r")
