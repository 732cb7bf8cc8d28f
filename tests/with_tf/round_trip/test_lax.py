"""All of `jax.lax`, through TensorFlow and back."""

import inspect

import jax
import pytest
from jax import lax

from tests.with_tf.round_trip.lax_samples import ELSEWHERE, GROUPS
from tests.with_tf.round_trip.support import check, through_saved_model

MARKS = {"special": pytest.mark.optimized}


@pytest.mark.parametrize("group", [pytest.param(g, marks=MARKS.get(g, ())) for g in GROUPS])
def test_group(group):
    def everything(args):
        return {name: sample[0](*args[name]) for name, sample in GROUPS[group].items()}

    check(
        everything,
        {name: sample[1:] for name, sample in GROUPS[group].items()},
        route=through_saved_model,
        transformations=["grad"] if group == "unmapped" else ["grad", "vmap"],
        native_serialization_disabled_checks=[jax.export.DisabledSafetyCheck.custom_call("ALL")],
    )


@pytest.mark.parametrize("module", [lax, lax.linalg], ids=["lax", "linalg"])
def test_every_function_has_a_sample_or_a_reason(module):
    public = {name: item for name, item in vars(module).items() if not name.startswith("_")}
    functions = {
        name for name, item in public.items() if callable(item) and not inspect.isclass(item)
    }
    sampled = {name for group in GROUPS.values() for name in group}
    assert sorted(functions - sampled - set(" ".join(ELSEWHERE.values()).split())) == []
