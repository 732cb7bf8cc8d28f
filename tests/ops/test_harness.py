"""The conformance check must notice each kind of fault that it claims to."""

import dataclasses

import jax.numpy as jnp
import pytest
from jax import lax

import tf2jax._ops  # noqa: F401 - registers the rules
from tests.ops import conformance
from tests.ops.sample import normal, sample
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
    monkeypatch.setitem(RULES, "Sin", dataclasses.replace(RULES["Sin"], function=wrong))
    with pytest.raises(AssertionError, match=complaint):
        conformance.check(make("Sin", normal(3)))
