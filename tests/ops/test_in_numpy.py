"""The kernels of the host's stages against TensorFlow, on the samples of the rules."""

import numpy as np
import pytest

import tf2jax
from tests.ops import conformance
from tests.ops.sample import variable
from tests.ops.test_conformance import TABLE
from tf2jax._api.running import Runner
from tf2jax._eval.registry import RULES

OPS = {name for name, rule in RULES.items() if rule.in_numpy}
ROWS = [
    row
    for row in TABLE
    if OPS.intersection(row.values[0].ops)
    and not any(isinstance(arg, variable) for arg in row.values[0].args)
]


def on_host(case):
    program = case.converted[0].fn
    whole = program.runner(program.traces[0])
    if case.converted[1]:  # The host has no params, so a model that makes some never runs there.
        return case.ours(*case.arrays)
    runner = Runner(whole.closure, whole.inputs, is_on_host=True)
    return runner.run({}, case.arrays, None, lambda values, _: list(map(np.asarray, values)))[0]


def firsts():
    """One sample of each op is in the quick tier."""
    seen = set()
    for row in ROWS:
        new = OPS.intersection(row.values[0].ops) - seen
        seen |= new
        yield pytest.param(*row.values, id=row.id, marks=() if new else pytest.mark.slow)


@pytest.mark.parametrize("sample", list(firsts()))
def test_kernel(sample):
    case = conformance.Case(sample)
    if sample.raises:
        with pytest.raises(tf2jax.Tf2JaxError):
            on_host(case)
    else:
        conformance.assert_same(on_host(case), case.tf_values, case.label, case.factor)
