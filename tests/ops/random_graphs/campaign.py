"""From seeds to a report."""

import collections
import dataclasses
import warnings

import jax
import numpy as np

import tf2jax
from tests.ops.random_graphs import array_recipes, math_recipes, nn_recipes  # noqa: F401
from tests.ops.random_graphs.builder import Builder
from tests.ops.random_graphs.graphs import ancestors, leaf, listing
from tests.ops.random_graphs.judging import MismatchError, inputs_of, judge_gradients, judge_values
from tests.ops.random_graphs.recipes import RECIPES
from tests.ops.random_graphs.running import run

# Consecutive seeds share a mode and a program.
BATCH = 10
_CYCLE = ("host", "jit", "gradient", "jit", "host", "plain", "jit", "gradient", "host", "jit")
_OPS = sorted(RECIPES)
_WEIGHTS = [RECIPES[op].weight for op in _OPS]


def settings(seed):
    """The mode of a seed's graph, and whether x64 is on."""
    batch = seed // BATCH
    return _CYCLE[batch % len(_CYCLE)], batch % 7 == 3


def generate(seed):
    builder = Builder(seed, x64=settings(seed)[1])
    remaining = builder.randint(2, 6)
    while remaining:
        op = builder.choices(_OPS, _WEIGHTS)[0]
        # A few tries keep the ops with narrow demands from being rare.
        remaining -= any(builder.attempt(RECIPES[op].build, op) for _ in range(3))
    return builder.nodes


@dataclasses.dataclass
class Report:
    graphs: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    ops: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    # By (excuse, op).
    excuses: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    failures: list = dataclasses.field(default_factory=list)
    # The nodes on which we side with TensorFlow's XLA kernel against its CPU kernel.
    xla_only: list = dataclasses.field(default_factory=list)


def _judge(nodes, node, results):
    excuses = judge_values(nodes, node, results), judge_gradients(node, results)
    return list(filter(None, excuses))


def _fails(nodes, mode):
    """Why the last node is wrong, or None."""
    try:
        _judge(nodes, nodes[-1], run(nodes, mode))
    except (MismatchError, tf2jax.Tf2JaxError) as error:
        return error
    return None


def _alone(node, inputs):
    """A graph of just this node, on these values."""
    pairs = zip(node.inputs, inputs, strict=True)
    leaves = {x: leaf(x.name.replace(":", "_"), value, x.is_static) for x, value in pairs}
    arguments = jax.tree.map(lambda x: leaves[x].outputs[0], node.arguments)
    alone = dataclasses.replace(node, arguments=arguments)
    values = [np.asarray(y.numpy()) for y in alone.run(*inputs)]
    alone.outputs = [
        dataclasses.replace(y, value=v) for y, v in zip(node.outputs, values, strict=False)
    ]
    return [*leaves.values(), alone]


def _reproduction(nodes, node, inputs, mode, error):
    """The node alone if that fails too, and else with all that it needs."""
    smallest = _alone(node, inputs)
    if (own_error := _fails(smallest, mode)) is not None:
        return f"{own_error}\n{listing(smallest)}"
    return f"{error}\n{listing(ancestors(nodes, node))}"


def _findings(nodes, results, mode, report):
    """Each wrong node, with the inputs that it had and what is wrong."""
    computed = [node for node in nodes if not node.is_leaf]
    if results is None:
        try:
            results = run(nodes, mode)
        except tf2jax.Tf2JaxError as error:
            node = next((n for n in computed if _fails(ancestors(nodes, n), mode)), computed[-1])
            yield node, [x.value for x in node.inputs], error
            return
    for node in computed:
        report.ops[node.op] += 1
        try:
            excuses = _judge(nodes, node, results)
            report.excuses.update((excuse, node.op) for excuse in excuses)
            if "xla" in excuses:
                report.xla_only.append(listing(_alone(node, inputs_of(node, results))))
        except MismatchError as error:
            yield node, inputs_of(node, results), error


def check_batch(seeds, report):
    """Run the graphs of seeds that share their settings, and add what is found to the report."""
    mode, x64 = settings(seeds[0])
    with jax.enable_x64(x64), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        graphs = {seed: generate(seed) for seed in seeds}
        try:
            results = run([node for nodes in graphs.values() for node in nodes], mode)
        except tf2jax.Tf2JaxError:
            results = None
        for seed, nodes in graphs.items():
            report.graphs[mode] += 1
            for node, inputs, error in _findings(nodes, results, mode, report):
                title = f"Seed {seed} ({mode}{', x64' * x64}), {node.op}: "
                report.failures.append(title + _reproduction(nodes, node, inputs, mode, error))


def batches(start, stop):
    firsts = range(start - start % BATCH, stop, BATCH)
    return [range(max(first, start), min(first + BATCH, stop)) for first in firsts]
