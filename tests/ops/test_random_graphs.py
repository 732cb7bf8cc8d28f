"""A short run of the random graphs. `tools/fuzz_graphs.py` makes long ones."""

import dataclasses
import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.ops.random_graphs import campaign, thresholds
from tests.ops.random_graphs.modes import MODES
from tf2jax._api import dtype_conversion
from tf2jax._eval.edge.status import ignore_check
from tf2jax._eval.edge.x64 import staged
from tf2jax._eval.registry import RULES, Static
from tf2jax._ops.arrays.gather import gather
from tf2jax._passes import demanded_bits
from tf2jax._values.checks import require


def _seeds(name, x64=False):
    mode = dataclasses.replace(MODES[name], x64=x64)
    return (seed for seed in range(10_000) if campaign.mode_of(seed) == mode)


@pytest.mark.parametrize(("name", "x64"), [*((name, False) for name in MODES), ("jit", True)])
def test_graphs_agree_with_tensorflow(name, x64):
    first, report = next(_seeds(name, x64)), campaign.Report()
    seeds = range(first, first + (campaign.BATCH if MODES[name].shares_programs else 3))
    campaign.check_batch(seeds, report)
    assert report.graphs.total() == len(seeds)
    assert not report.failures, "\n\n".join(report.failures)


def _first_failures(name, is_wanted):
    """Those of the first few graphs that have a wanted node."""
    seeds = (seed for seed in _seeds(name) if any(map(is_wanted, campaign.generate(seed).nodes)))
    report = campaign.Report()
    for _, seed in zip(range(4), seeds, strict=False):
        campaign.check_batch([seed], report)
        if report.failures:
            break
    return "\n".join(report.failures)


def _in_32_bits(x, y):
    return x + y if x.dtype != np.float64 else (x + y).astype(np.float32).astype(x.dtype)


def _unchecked(x, indices, axis: Static, *, batch_dims):
    return staged(lambda: gather(x, indices, axis, batch_dims=batch_dims), False, ignore_check)


def _overly_checked(x, y):
    require(jnp.asarray(x != x), "This fails for any number.")
    return x * y


@pytest.mark.parametrize(
    ("op", "dtype", "name", "wrong", "finding"),
    [
        ("AddV2", "float32", "jit", lambda x, y: (x + y) * (1 + 2e-5), "AddV2: Output"),
        ("AddV2", "float64", "vmap", _in_32_bits, "AddV2: Output"),
        ("Sub", "float64", "gradient", lambda x, y: jax.lax.stop_gradient(x) - y, "Sub: Gradient"),
        ("Mul", "float32", "host", lambda x, y: jnp.expand_dims(x * y, 0), "Mul: It gives"),
        ("Mul", "float32", "jit", _overly_checked, "This fails for any number"),
        ("GatherV2", "float32", "jit", _unchecked, "Nothing is raised"),
    ],
)
def test_a_planted_fault_is_found(op, dtype, name, wrong, finding, monkeypatch):
    def makes_fractions(node):
        y = node.outputs[0]
        is_it = node.op == op and y.dtype == dtype and not node.inputs[0].is_static
        return is_it and np.any(np.modf(y.value)[0] > 0)

    monkeypatch.setitem(RULES, op, dataclasses.replace(RULES[op], function=wrong))
    assert finding in _first_failures(name, makes_fractions)


@pytest.mark.parametrize("need", [demanded_bits.Need.NOTHING, demanded_bits.Need.ALL_BITS])
def test_a_fault_at_the_edge_is_found(need, monkeypatch):
    def is_affected(node):
        x = node.outputs[0]
        is_large = x.dtype == np.int64 and np.any(x.value != x.value.astype(np.int32))
        is_index = x.dtype == np.int64 and x.role == "index" and not is_large
        return node.op == "Placeholder" and (
            is_index if need == demanded_bits.Need.ALL_BITS else is_large
        )

    check = dtype_conversion.check_uncut
    monkeypatch.setattr(
        dtype_conversion, "check_uncut", lambda *xs: check(*xs[:3], demanded_bits.Use(need))
    )
    assert _first_failures("edge", is_affected)


def test_every_threshold_in_the_source_is_aimed_at():
    root, found = pathlib.Path(tf2jax.__file__).parent, set()
    parts = ("_api", "_eval", "_ops", "_passes/optimizations", "_values")
    for path in (p for part in parts for p in (root / part).rglob("*.py")):
        for names in re.findall(r"^([A-Z_, ]+) = ", path.read_text(), re.MULTILINE):
            found.update(re.findall(r"\b_?(?:MAX|MOST|FEW|MANY|LARGE)_\w+", names))
    # These bound messages, attributes, random draws, caches and searches.
    others = {"_MAX_LISTED", "_MOST_LISTED", "_MOST_ATTEMPTS", "_MOST_BITS", "_MOST_ROUNDS"}
    others |= {
        "MAX_SIGNATURES",
        "_MOST_STRINGS",
        "_MOST_WORDS",
        "_MOST_ELEMENTS",
        "_MOST_OPS_BETWEEN",
    }
    # These are too large for a random graph. The tests of the passes lower them.
    others |= {"_LARGE_TENSOR_BYTES", "_FEW_ELEMENTS", "_MANY_OUTPUTS"}
    # These concern symbolic sizes, the host's stages, and loops without a real bound.
    others |= {"_MAX_EXPONENT", "_MOST_SLOTS_PER_ID", "_MAX_STACKED_ELEMENTS"}
    assert found - set(thresholds.THRESHOLDS) == others
