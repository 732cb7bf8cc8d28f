"""A short run of the random graphs. `tools/fuzz_graphs.py` makes long ones."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax._ops  # noqa: F401 - registers the rules
from tests.ops.random_graphs import campaign
from tf2jax._eval.registry import RULES


@pytest.mark.parametrize("seeds", campaign.batches(0, 80), ids=str)
def test_graphs_agree_with_tensorflow(seeds):
    report = campaign.Report()
    campaign.check_batch(seeds, report)
    assert report.graphs.total() == len(seeds)
    assert not report.failures, "\n\n".join(report.failures)


def _first_seed_with(op, mode):
    """A graph in which the op makes float32 fractions from traced values."""
    for seed in range(10_000):
        if campaign.settings(seed) == (mode, False):
            for node in campaign.generate(seed):
                is_traced = node.op == op and not node.inputs[0].is_static
                y = node.outputs[0]
                if is_traced and y.dtype == "float32" and np.sum(np.modf(y.value)[0] > 0) > 3:
                    return seed
    raise AssertionError(f"No graph has {op}.")


@pytest.mark.parametrize(
    ("op", "mode", "wrong"),
    [
        ("AddV2", "jit", lambda x, y: (x + y) * (1 + 2e-5)),
        ("AddV2", "gradient", lambda x, y: jax.lax.stop_gradient(x) + y),
        ("Mul", "host", lambda x, y: jnp.expand_dims(x * y, 0)),
    ],
)
def test_a_planted_fault_is_found(op, mode, wrong, monkeypatch):
    seed = _first_seed_with(op, mode)
    monkeypatch.setitem(RULES, op, dataclasses.replace(RULES[op], function=wrong))
    report = campaign.Report()
    campaign.check_batch([seed], report)
    assert any(f"tf.raw_ops.{op}(" in failure for failure in report.failures)
