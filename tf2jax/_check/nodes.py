"""Comparing a model node by node.

Our interpreter runs the graph, but each node's results are replaced with TensorFlow's. So each rule
is given TensorFlow's own inputs, and an error does not travel beyond the node that makes it.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._check import progress, tolerance
from tf2jax._check.calls import Arrays, Call, cotangent
from tf2jax._check.jax_side import first_line
from tf2jax._check.report import Difference, NodeResult
from tf2jax._check.tolerance import Tolerance, is_inexact
from tf2jax._check.traits import is_random
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter, Watcher
from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import RESOURCE, VARIANT
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.printer import attribute_text
from tf2jax._values.precision import is_narrowed
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import is_staging, is_tensor, known
from tf2jax.errors import Tf2JaxError

# A single rule may be further off than a whole model, where the errors of many average out.
_FLOOR_FACTOR = 4
IN_FLOAT32 = "against the float32 kernel"


@dataclasses.dataclass
class Answer:
    """What TensorFlow makes of one node's inputs."""

    # The outputs and then the new values of the node's variables; None for a list.
    values: list[np.ndarray | None]
    # For each input, if they were asked for.
    gradients: list[np.ndarray | None]
    # For each of the values and then the gradients.
    noise: Callable[[], list[np.ndarray | None]]
    # The lists among the outputs, by port, in a form that only the kernels understand.
    lists: dict[int, Any] = dataclasses.field(default_factory=dict)
    # For a node in 16-bit floats, by their place among the values and then the gradients: those
    # that come out otherwise when TensorFlow computes in float32 and rounds once.
    rounded_once: Callable[[], dict[int, np.ndarray]] = dict


class Kernels(Protocol):
    def answer(self, place: str, node: Node, inputs: Sequence[Any]) -> Answer | None:
        """None if TensorFlow cannot run this node on its own."""


def _runs_alone(node: Node) -> bool:
    definition = op_defs.op_def(node.op)
    return not (
        definition is None
        or node.dtypes is None
        or RESOURCE in node.dtypes
        or any(arg.is_ref for arg in (*definition.input_arg, *definition.output_arg))
        or node.callees
        or is_random(node)
        or node.op.startswith(("Print", "Collective"))
    )


def _on_device(array: np.ndarray) -> Any:
    """Floats take the path that they take under `jit`; integers may be shapes, so stay known."""
    return jnp.asarray(array) if is_inexact(array.dtype) and not is_narrowed(array.dtype) else array


def _array(value: Any) -> np.ndarray | None:
    return known(value) if is_tensor(value) else None


class _Walk(Watcher):
    def __init__(self, kernels: Kernels) -> None:
        super().__init__()
        self._kernels = kernels
        self._callers: list[tuple[Node, Function, int]] = []
        # Each of our lists, kept alive, with TensorFlow's list that was made in the same way.
        self._lists: dict[int, tuple[Any, Any]] = {}
        self._read: dict[Function, set[Tensor]] = {}
        self.results: dict[tuple[Node, ...], NodeResult] = {}
        self.first_bad: NodeResult | None = None

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        node, function, inputs = ctx.node, ctx.function, list(inputs)
        assert function is not None
        if is_staging() or node.callees:
            self._callers.append((node, function, len(ctx.path)))
            try:
                return super().run_node(ctx, inputs)
            finally:
                self._callers.pop()
        progress.announce(f"comparing node {len(self.results) + 1}: {node.name}")
        answer = self._ask(ctx, inputs)
        try:
            ours = super().run_node(ctx, inputs)
        except Exception as error:
            if answer is not None:
                failure = Difference("mismatch", f"the rule raises: {first_line(error)}", np.inf)
                self._note(ctx, function, failure)
            raise
        if answer is None:
            return ours
        variables = [x for x in inputs if isinstance(x, Resource) and not x.is_ref]
        variables = variables[: len(answer.values) - len(ours)]
        got = [_array(ctx.dereference(x)) for x in (*ours, *map(ctx.read, variables))]
        for port in self._meaningless_ports(function, node):
            got[port] = None
        self._judge(ctx, function, inputs, got, answer)
        for variable, value in zip(variables, answer.values[len(ours) :], strict=True):
            ctx.state.written[variable] = _on_device(value)  # type: ignore[arg-type]
        self._lists.update({id(ours[port]): (ours[port], x) for port, x in answer.lists.items()})
        pairs = zip(ours, answer.values, strict=False)
        return [x if want is None or not is_tensor(x) else _on_device(want) for x, want in pairs]

    def _meaningless_ports(self, function: Function, node: Node) -> list[int]:
        """TensorFlow may leave scratch space, and outputs that nothing reads, uninitialised."""
        if function not in self._read:
            self._read[function] = {
                *function.results,
                *(t for n in function.nodes for t in n.inputs),
            }
        definition = op_defs.op_def(node.op)
        names = dict(enumerate(arg.name for arg in definition.output_arg)) if definition else {}
        return [
            port
            for port in range(1, len(node.dtypes or ()))
            if Tensor(node.name, port) not in self._read[function]
            or "reserve" in names.get(port, "")
        ]

    def _for_tensorflow(self, ctx: Context, value: Any) -> Any:
        if id(value) in self._lists:
            return self._lists[id(value)][1]
        return _array(ctx.state.find(value) if isinstance(value, Resource) else value)

    def _ask(self, ctx: Context, inputs: list[Any]) -> Answer | None:
        node = ctx.node
        if node.op == "Const":
            return Answer([node.attrs["value"]], [], lambda: [None])
        given = [self._for_tensorflow(ctx, value) for value in inputs]
        if not _runs_alone(node) or any(value is None for value in given):
            return None
        if node.op in ("Identity", "ReadVariableOp") and VARIANT not in (node.dtypes or ()):
            return Answer(given, [], lambda: [None])
        place = "/".join(map(str, (*ctx.path, node.name)))
        return self._kernels.answer(place, node, given)

    def _judge(
        self, ctx: Context, function: Function, inputs: list[Any], got: list[Any], answer: Answer
    ) -> None:
        ports = len(ctx.node.dtypes or got)
        names = [f"output {i}" if i < ports else "the variable" for i in range(len(got))]
        names += [f"the gradient for input {i}" for i in range(len(answer.gradients))]
        wanted = [*answer.values, *answer.gradients]
        got = got + (_gradients(ctx, inputs, answer) if answer.gradients else [])
        dtypes = [x.dtype for x in (*filter(is_tensor, inputs), *answer.values) if x is not None]
        floor = Tolerance(tolerance.epsilon(dtypes), floor_factor=_FLOOR_FACTOR)
        found = []
        for index, (name, ours, want) in enumerate(zip(names, got, wanted, strict=False)):
            if ours is None or want is None:
                continue
            result = tolerance.difference(ours, want, floor)
            if result.status == "mismatch" and is_inexact(want.dtype):
                measured = dataclasses.replace(floor, noise=answer.noise()[index])
                result = tolerance.difference(ours, want, measured)
                # TensorFlow rounds after each term of a 16-bit sum, where we accumulate in float32.
                if result.status == "mismatch" and index in answer.rounded_once():
                    second = tolerance.difference(ours, answer.rounded_once()[index], floor)
                    if second.status == "match":
                        result, name = second, f"{name}, {IN_FLOAT32}"
            if result.status != "not comparable":
                found.append(dataclasses.replace(result, detail=f"{name}: {result.detail}"))
        if found:
            first_bad = (result for result in found if result.status == "mismatch")
            self._note(ctx, function, next(first_bad, max(found, key=lambda x: x.ratio)))

    def _chain(self, ctx: Context, function: Function) -> tuple[str, ...]:
        chain = [f"in function {function.name!r}"]
        for caller, owner, depth in reversed(self._callers):
            step = ctx.path[depth] if len(ctx.path) > depth else ""
            when = "called from" if isinstance(step, str) else f"in step {step} of"
            chain.append(f"{when} {caller} in {owner.name!r}")
        return tuple(chain)

    def _note(self, ctx: Context, function: Function, found: Difference) -> None:
        """A node in a loop keeps its first mismatch, or else its worst step."""
        node = ctx.node
        key = (*(caller for caller, _, _ in self._callers), node)
        earlier = self.results.get(key)
        if earlier is None or (earlier.status != "mismatch" and found.ratio > earlier.ratio):
            self.results[key] = NodeResult(
                **vars(found),
                name=node.name,
                op=node.op,
                attributes={name: attribute_text(value) for name, value in node.attrs.items()},
                chain=self._chain(ctx, function),
            )
            if found.status == "mismatch" and self.first_bad is None:
                self.first_bad = self.results[key]


def _gradients(ctx: Context, inputs: list[Any], answer: Answer) -> list[np.ndarray | None]:
    """Ours, for the inputs for which TensorFlow has one."""
    moving = [i for i, x in enumerate(answer.gradients) if x is not None and is_tensor(inputs[i])]
    outputs = answer.values[: len(ctx.node.dtypes or ())]
    targets = {i: y for i, y in enumerate(outputs) if y is not None and is_inexact(y.dtype)}

    def rule(*chosen: Any) -> list[Any]:
        given = dict(enumerate(inputs)) | dict(zip(moving, chosen, strict=True))
        results = Interpreter().run_node(ctx.layered(), list(given.values()))
        return [jnp.asarray(results[port]) for port in targets]

    try:
        results, pull_back = jax.vjp(rule, *(jnp.asarray(known(inputs[i])) for i in moving))
        cotangents = [np.conj(cotangent(y, port)) for port, y in targets.items()]
        found = pull_back([c.astype(y.dtype) for c, y in zip(cotangents, results, strict=True)])
    except (Tf2JaxError, TypeError, ValueError):
        return []
    by_position = dict(zip(moving, map(np.conj, found), strict=True))
    return [by_position.get(position) for position in range(len(inputs))]


def compare_nodes(
    call: Call, params: Arrays, inputs: Arrays, kernels: Kernels
) -> tuple[tuple[NodeResult, ...], NodeResult | None]:
    """The result for each node in running order, and the first that went wrong."""
    walk = _Walk(kernels)
    # The run that came before has reported any error; the nodes up to it are still of use.
    with contextlib.suppress(Exception):
        call.run_by(walk)(
            params, {name: _on_device(x) for name, x in inputs.items()}, jax.random.key(0)
        )
    return tuple(walk.results.values()), walk.first_bad
