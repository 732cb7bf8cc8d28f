"""From seeds to a report."""

import collections
import dataclasses
import warnings
from unittest import mock

import jax
import numpy as np

from tests.ops.random_graphs import (  # noqa: F401 - they register their recipes
    array_recipes,
    control_recipes,
    math_recipes,
    nn_recipes,
    taps,
    threshold_recipes,
)
from tests.ops.random_graphs.builder import Builder
from tests.ops.random_graphs.modes import MODES
from tests.ops.random_graphs.recipes import RECIPES
from tests.ops.random_graphs.running import Program, RaisedError
from tests.ops.random_graphs.spoiling import variants
from tests.ops.random_graphs.trials import Trial
from tf2jax._eval.padded_calls import padded_handler
from tf2jax._eval.registry import RULES
from tf2jax._graph.verifier import verify
from tf2jax._passes import pipeline
from tf2jax._passes.dead_code import remove_dead_code

# Consecutive seeds share a mode.
BATCH = 10
_CYCLE = (
    *("host", "jit", "gradient", "edge", "padded", "vmap", "stages", "plain"),
    *("host", "jit", "gradient", "edge", "padded", "vmap", "plain gradient"),
    *("host", "jit", "gradient", "edge", "padded", "stages", "padded vmap", "plain vmap", "jit"),
    "host",
)
_OPS = sorted(RECIPES)
_WEIGHTS = [RECIPES[op].weight for op in _OPS]


def _favour(rule):
    """Where sizes are traced, the ops that make or take them come more often."""
    return 0.2 if rule is None else 6 if rule.on_traced_size else 1 if padded_handler(rule) else 0.2


_PADDED_WEIGHTS = [RECIPES[op].weight * _favour(RULES.get(op)) for op in _OPS]


def mode_of(seed):
    batch = seed // BATCH
    return dataclasses.replace(MODES[_CYCLE[batch % len(_CYCLE)]], x64=batch % 9 == 8)


def generate(seed):
    mode = mode_of(seed)
    builder = Builder(seed, mode)
    remaining = builder.randint(2, 6)
    while remaining:
        op = builder.choices(_OPS, _PADDED_WEIGHTS if builder.pads else _WEIGHTS)[0]
        # A few tries keep the ops with narrow demands from being rare.
        remaining -= any(builder.attempt(RECIPES[op].build, op) for _ in range(3))
    return builder


@dataclasses.dataclass
class Report:
    # By mode.
    graphs: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    ops: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # By (excuse, op).
    excuses: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # The calls in which both sides raised, by op.
    errors: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # Other things that were tried, by description.
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # By (name, value, side).
    thresholds: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    failures: list = dataclasses.field(default_factory=list)
    # The nodes on which we side with TensorFlow's XLA kernel against its CPU kernel.
    xla_only: list = dataclasses.field(default_factory=list)


def _run_together(trials, mode):
    """One program for all graphs and its results, or None if it raises."""
    nodes, hidden, mapped, changes = [], set(), set(), {}
    for trial in trials:
        nodes += trial.nodes
        hidden |= trial.hidden
        mapped |= trial.mapped
        changes |= trial.changes
    try:
        program = Program(nodes, mode, hidden=hidden)
        return program, program.run(changes, mapped), mapped
    except RaisedError:
        return None


def _verified(function):
    """Stands in for the step that follows each stage of passes."""
    verify(function)
    return remove_dead_code(function)


def check_batch(seeds, report):
    """Run the graphs of seeds that share their mode, and add what is found to the report."""
    mode = mode_of(seeds[0])
    with (
        jax.enable_x64(mode.x64),
        taps.registered(),
        mock.patch.object(pipeline, "remove_dead_code", _verified),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        builders = list(map(generate, seeds))
        trials = [Trial(g, g.nodes, variants(g, g.nodes), mode, report) for g in builders]
        shared = _run_together(trials, mode) if mode.shares_programs else None
        for seed, builder, trial in zip(seeds, builders, trials, strict=True):
            report.graphs[mode] += 1
            report.thresholds.update(builder.reached_thresholds())
            report.failures += [f"Seed {seed} ({mode}), {x}" for x in trial.failures(shared)]


def batches(start, stop):
    firsts = range(start - start % BATCH, stop, BATCH)
    return [range(max(first, start), min(first + BATCH, stop)) for first in firsts]
