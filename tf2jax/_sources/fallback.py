"""The option `tensorflow_fallback`: an op without a rule runs as TensorFlow's own kernel."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api.traces import Trace
from tf2jax._eval import host_calls
from tf2jax._eval.context import Context
from tf2jax._eval.gradients import derivatives
from tf2jax._eval.registry import RULES, Rule, Value
from tf2jax._formats.dtypes import RESOURCE, VARIANT
from tf2jax._formats.op_defs import is_unsafe
from tf2jax._graph.ir import TENSORFLOW_KERNEL, Function, Node
from tf2jax._ops.tables.rules import contents_of
from tf2jax._optional import require
from tf2jax._values.precision import kind_of
from tf2jax._values.tables import TableHandle
from tf2jax._values.tensors import is_traced, known
from tf2jax.errors import DynamicShapeError, GradientError


def _run(ctx: Context, inputs: list[Value], *, node: Node) -> list[Any]:
    kernels = importlib.import_module("tf2jax._sources.live.kernels")
    tables = {i: contents_of(ctx, x) for i, x in enumerate(inputs) if isinstance(x, TableHandle)}
    inputs = [np.zeros(()) if i in tables else x for i, x in enumerate(inputs)]
    moving = [i for i, x in enumerate(inputs) if is_traced(x) and kind_of(x.dtype) in "fc"]
    has_floats = any(kind_of(dtype) in "fc" for dtype in node.dtypes or ())
    if all(known(x) is not None for x in inputs) and not (moving and has_floats):
        return list(kernels.run_kernel(node, list(map(known, inputs)), tables))
    shapes = kernels.result_shapes(node, inputs, tables)
    if any(shape is None or None in shape for shape in shapes):
        raise DynamicShapeError(
            f"TensorFlow cannot tell the shapes that {node.op} gives. {host_calls.USE_STAGES}"
        )
    examples = [np.zeros(*pair) for pair in zip(shapes, node.dtypes or (), strict=True)]
    results = host_calls.later(lambda xs: kernels.run_kernel(node, xs, tables), inputs, examples)
    floats = [i for i, x in enumerate(results) if kind_of(x.dtype) in "fc"]

    def refuse(*_: Any) -> Any:
        raise GradientError(f"{node} runs in TensorFlow, so JAX has no derivative for it.")

    def keep(*arrays: jax.Array) -> list[jax.Array]:
        return list(arrays[: len(floats)])

    if moving and floats:
        given = [*(results[i] for i in floats), *(inputs[i] for i in moving)]
        for position, value in zip(floats, derivatives.with_jvp(keep, refuse)(*given), strict=True):
            results[position] = value
    return results


RULES[TENSORFLOW_KERNEL] = Rule(_run)


def _replaced(node: Node) -> Node:
    is_plain = node.dtypes is not None and {RESOURCE, VARIANT}.isdisjoint(node.dtypes)
    if node.op in RULES or is_unsafe(node.op) or not is_plain or node.callees:
        return node
    return node.replace(op=TENSORFLOW_KERNEL, attrs={"node": node}, groups=(len(node.inputs),))


def with_fallback(traces: Sequence[Trace], options: Mapping[str, Any]) -> list[Trace]:
    if not options["tensorflow_fallback"]:
        return list(traces)
    require("tensorflow", "tensorflow_fallback")
    done: dict[Function, Function] = {}
    return [trace.with_nodes(_replaced, done) for trace in traces]
