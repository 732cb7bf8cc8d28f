"""The conformance check must notice each kind of fault that it claims to."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tf2jax._ops  # noqa: F401 - registers the rules
from tests.ops import conformance, variants
from tests.ops.sample import f32, normal, sample
from tests.ops.together import together
from tf2jax._eval.registry import RULES


@pytest.mark.parametrize("make", [sample, together])
@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (lambda x: jnp.sin(x) * (1 + 2e-5), "called plainly"),
        (lambda x: lax.stop_gradient(jnp.sin(x)), "gradient of argument 0"),
    ],
)
def test_a_planted_fault_is_found(make, wrong, complaint, monkeypatch):
    _plant(monkeypatch, "Sin", wrong)
    with pytest.raises(AssertionError, match=complaint):
        conformance.check(make("Sin", normal(3)))


def _plant(monkeypatch, op, wrong):
    monkeypatch.setitem(RULES, op, dataclasses.replace(RULES[op], function=wrong))


@pytest.mark.parametrize("reason", [None, "a false excuse"])
def test_a_gradient_that_should_be_nan_is_found(reason, monkeypatch):
    _plant(monkeypatch, "Log", lambda x: jnp.log(lax.stop_gradient(x)) + (x - lax.stop_gradient(x)))
    with pytest.raises(AssertionError, match="gradient of argument 0"):
        conformance.check(sample("Log", f32([np.nan]), spurious_nans=reason))


@pytest.mark.slow
@pytest.mark.parametrize("make", [sample, together])
@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (lambda x: -x + (x.dtype == np.int8), "T=int8 under jit"),
        (lambda x: -x * 1.1 if x.dtype == np.float16 else -x, "T=float16 under jit"),
        (lambda x: -x * (1 + 1e-10) if x.dtype == np.float64 else -x, "T=float64 with x64 on"),
    ],
)
def test_a_fault_in_another_dtype_is_found(make, wrong, complaint, monkeypatch):
    _plant(monkeypatch, "Neg", wrong)
    with pytest.raises(AssertionError, match=complaint):
        variants.check(make("Neg", normal(3)))
