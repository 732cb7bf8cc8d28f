"""What each result of a graph passes through on its way: randomness, and coarse dtypes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._check import jax_side, tolerance
from tf2jax._check.calls import Arrays, Call, Key, Results, input_specs, is_same, output_specs
from tf2jax._check.flow import NONE, Flow, Labels
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Watcher
from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import BFLOAT16
from tf2jax._graph.ir import Node
from tf2jax.errors import Tf2JaxError, UnsupportedError


@dataclasses.dataclass(frozen=True)
class Traits:
    # The epsilon of the coarsest floats on the way.
    eps: float
    # A node on the way that draws random numbers, in words.
    random_node: str | None = None


def is_random(node: Node) -> bool:
    if node.op.startswith("ExtractGlimpse"):
        return node.attrs["noise"] != b"zero"
    if node.op.startswith("CudnnRNN"):
        return bool(node.attrs.get("dropout") and node.attrs.get("is_training"))
    definition = op_defs.op_def(node.op)
    is_seeded = definition is not None and definition.is_stateful and "seed" in node.attrs
    return is_seeded or node.op == "NonDeterministicInts"


def _transfer(is_mixed: bool, node: Node, inputs: Sequence[Labels]) -> Labels:
    dtypes = [BFLOAT16 if is_mixed and x == np.float32 else x for x in node.dtypes or ()]
    labels = NONE.union(*inputs, [tolerance.epsilon(dtypes)])
    if is_random(node) and not any(isinstance(label, str) for label in labels):
        return labels | {str(node)}
    return labels


def _traits(labels: Labels) -> Traits:
    eps = max((label for label in labels if isinstance(label, float)), default=0.0)
    return Traits(eps, min((label for label in labels if isinstance(label, str)), default=None))


def traits_of(call: Call, is_mixed: bool) -> dict[Key, Traits]:
    """For each output and each variable. With mixed precision, float32 counts as bfloat16."""
    closure, transfer = call.trace.closure, functools.partial(_transfer, is_mixed)
    flow = Flow(closure, [NONE] * len(input_specs(call.trace)), transfer)
    outputs = zip(output_specs(call.trace), flow.results, strict=True)
    found: dict[Key, Traits] = {("output", name): _traits(labels) for name, labels in outputs}
    return found | {("state", v.key): _traits(flow.of_variable(v)) for v in closure.variables}


def _run_drawing(call: Call, params: Arrays, inputs: Arrays, draw: float | None) -> Results | None:
    """The results if each uniform number is `draw`; None if any other kind is drawn too."""

    class Drawing(Watcher):
        def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
            results = super().run_node(ctx, inputs)
            if is_random(ctx.node) and ctx.node.op != "RandomUniform":
                raise UnsupportedError("Only uniform numbers have extremes to try.")
            if draw is None or ctx.node.op != "RandomUniform":
                return results
            largest = 1 - float(jnp.finfo(results[0].dtype).eps)
            return [jnp.full_like(results[0], min(draw, largest))]

    try:
        return jax_side.converted(call.run_by(Drawing()), params, 0, jit=False).values(
            inputs, params
        )
    except Tf2JaxError:
        return None


def settled(
    traits: dict[Key, Traits], call: Call, params: Arrays, inputs: Arrays
) -> dict[Key, Traits]:
    """Without the randomness that these inputs turn off: by a branch, or a dropout rate of 0."""
    if not any(found.random_node for found in traits.values()):
        return traits
    runs = []
    for draw in (None, 0.0, 1.0):
        if (results := _run_drawing(call, params, inputs, draw)) is None:
            return traits
        runs.append(results)

    def is_steady(key: Key) -> bool:
        values = [run[key] for run in runs if key in run]
        return len(values) in (0, len(runs)) and all(is_same(x, values[0]) for x in values)

    return {key: Traits(found.eps) if is_steady(key) else found for key, found in traits.items()}
