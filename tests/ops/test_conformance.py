"""Every rule against TensorFlow's kernel, from the table in `samples/`."""

import collections
import importlib
import pkgutil

import pytest

import tf2jax
from tests.ops import conformance, kernels, samples, test_bound_ops, variants
from tests.trees import stored


def _table():
    counts = collections.Counter()
    for module in pkgutil.walk_packages(samples.__path__, f"{samples.__name__}."):
        family = module.name.removeprefix(f"{samples.__name__}.")
        for sample in getattr(importlib.import_module(module.name), "SAMPLES", []):
            name = f"{family}-{sample.ops[0]}"
            yield pytest.param(sample, id=f"{name}-{counts[name]}")
            counts[name] += 1


TABLE = list(_table())
COMPARED = [row for row in TABLE if not row.values[0].raises]


@pytest.mark.parametrize("sample", TABLE)
def test_sample(sample):
    conformance.check(sample)


@pytest.mark.slow
@pytest.mark.parametrize("sample", COMPARED)
def test_other_dtypes(sample):
    variants.check(sample)


@pytest.mark.slow
def test_every_dtype_of_every_cpu_kernel_has_a_sample():
    ops = set(tf2jax.supported_ops()) - test_bound_ops.OPS
    needed = set().union(*map(kernels.cpu_uses, ops))
    compared = set().union(*(variants.uses_of(row.values[0]) for row in COMPARED))
    assert sorted((op, attr, dtype.name) for op, attr, dtype in needed - compared) == []


def test_every_rule_has_a_sample():
    sampled = {op for entry in TABLE for op in entry.values[0].ops}
    assert sorted(set(tf2jax.supported_ops()) - sampled - test_bound_ops.OPS - stored.OPS) == []
