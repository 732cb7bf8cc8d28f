"""The gradient of a function that jax2tf converted, without a second forward pass.

Its saved VJP starts again from the arguments. So when the function is differentiated, it is run in
a form that also returns the values that the VJP needs.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.gradients import derivatives, stored_gradients
from tf2jax._eval.registry import Value, op
from tf2jax._eval.support import unsupported_ops
from tf2jax._graph.ir import (
    INTERNAL_PREFIX,
    Cotangent,
    Function,
    Node,
    Operand,
    StoredGradient,
    Tensor,
)
from tf2jax._ops.xla.modules import program_of
from tf2jax._stablehlo.execution import Program
from tf2jax._stablehlo.rewriting.editing import producers
from tf2jax._values.tensors import is_traced, to_device

_PROGRAM = f"{INTERNAL_PREFIX}Program"

# For each gradient: the programs and the equal operands that it was made for, and its shared form.
_shared: weakref.WeakKeyDictionary[StoredGradient, tuple[Any, StoredGradient]]
_shared = weakref.WeakKeyDictionary()


@op(_PROGRAM)
def run_program(ctx: Context, *args: Value, program: Program) -> list[Any]:
    return program(ctx, args)


def _only_module(function: Function) -> Node | None:
    nodes = [node for node in function.nodes if node.op == "XlaCallModule"]
    return nodes[0] if len(nodes) == 1 and not unsupported_ops(function) else None


def _origins(function: Function, node: Node, of_args: Sequence[Any]) -> list[Any]:
    """For each input of the node, what stands for the argument that it is, or else a new object."""
    producer, by_arg = producers(function), dict(zip(function.args, of_args, strict=True))

    def origin(tensor: Tensor) -> Any:
        if tensor not in by_arg and producer(tensor).op in ("Identity", "XlaSharding"):
            return origin(producer(tensor).inputs[0])
        return by_arg.get(tensor, object())

    return list(map(origin, node.inputs))


def _running(function: Function, node: Node, program: Program, more: Sequence[Tensor]) -> Function:
    new = Node(node.name, _PROGRAM, (*node.inputs, *more), attrs={"program": program})
    nodes = tuple(new if other is node else other for other in function.nodes)
    return dataclasses.replace(function, args=(*function.args, *more), nodes=nodes)


def _in_shared_form(gradient: StoredGradient, operands: Sequence[Tensor]) -> StoredGradient | None:
    """Its `jax_function` has further results, which it takes as further operands."""
    forward, backward = gradient.jax_function, gradient.function
    if not (forward and (first := _only_module(forward)) and (second := _only_module(backward))):
        return None
    programs = program_of(first), program_of(second)
    if not all(program.is_pure for program in programs):
        return None
    made_from = (programs, list(map(operands.index, operands)))
    if gradient not in _shared or _shared[gradient][0] != made_from:
        given = [
            operands[a.position] if isinstance(a, Operand) else object() for a in gradient.args
        ]
        taken = operands[len(forward.results) :][: len(forward.args)]
        keeping, taking = programs[0].sharing(
            _origins(forward, first, taken), programs[1], _origins(backward, second, given)
        )
        ports = range(len(programs[0].result_types), len(keeping.result_types))
        kept = [Tensor(first.name, port) for port in ports]
        forward = _running(forward, first, keeping, ())
        _shared[gradient] = (
            made_from,
            StoredGradient(
                _running(backward, second, taking, [Tensor(":kept", port) for port in ports]),
                (*gradient.args, *(Operand(len(operands) + i) for i in range(len(kept)))),
                gradient.layout,
                dataclasses.replace(forward, results=(*forward.results, *kept)),
                standalone=backward,
                next_order=gradient.next_order,
            ),
        )
    return _shared[gradient][1]


def attach(
    ctx: Context, gradient: StoredGradient, passed: list[Any], captured: list[Any]
) -> list[Any]:
    """`stored_gradients.attach`, where `passed` holds a JAX function's results and arguments."""
    assert gradient.jax_function is not None
    count, node = len(gradient.jax_function.results), ctx.node
    floats = [i for i, x in enumerate(passed[:count]) if derivatives.is_inexact(x)]
    if not any(map(is_traced, passed[count:])):
        return passed
    # Only the VJP knows of the function's `stop_gradient`s and custom derivatives.
    results = [lax.stop_gradient(x) if isinstance(x, jax.Array) else x for x in passed[:count]]
    passed = [*results, *passed[count:]]
    if not all(isinstance(arg, Cotangent | Operand | np.ndarray) for arg in gradient.args):
        return stored_gradients.attach(ctx, gradient, passed, captured)
    held = stored_gradients.Residuals(ctx, [*passed, *captured])
    arrays, held.arrays = held.arrays, []

    def jvp(arrays: Sequence[Any], moving: list[int], tangents: list[Any]) -> Any:
        def run_forward(inner: Context, values: list[Any]) -> list[Any]:
            if (shared := _in_shared_form(gradient, node.inputs)) and shared.jax_function:
                return [shared, *inner.call(shared.jax_function, values[count : len(passed)])]
            return [gradient, *values[:count]]

        chosen, *computed = held.call(lax.stop_gradient(list(arrays)), run_forward)

        def with_gradient(inner: Context, values: list[Any]) -> list[Any]:
            given = [*computed[:count], *values[count : len(passed)]]
            kept = [*values[len(passed) :], *computed[count:]]
            attached = stored_gradients.attach(inner, chosen, given, kept)
            return [to_device(attached[position]) for position in floats]

        return derivatives.partial_jvp(
            lambda *xs: held.call(xs, with_gradient), arrays, moving, tangents
        )

    def identity(*arrays: Any) -> list[Any]:
        return held.call(arrays, lambda _, values: [to_device(values[i]) for i in floats])

    like = [to_device(passed[position]) for position in floats]
    attached = derivatives.shielded(derivatives.with_jvp(identity, jvp), arrays, like)
    differentiable = dict(zip(floats, attached, strict=True))
    return [differentiable.get(position, x) for position, x in enumerate(passed)]
