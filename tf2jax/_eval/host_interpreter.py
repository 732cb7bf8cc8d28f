"""The interpreter of the stages on the host, where every tensor is a NumPy array.

Shapes change with each batch there, and a rule written in JAX would be traced for each. So the
common ops have a kernel in NumPy, and a function is bound to its kernels once.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.edge.boundary import full_precision
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.registry import InputKind, Rule, Value, extend, rule_of
from tf2jax._eval.rule_calls import attributes, declared
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.locate import locate
from tf2jax._values.tensors import is_tensor, is_transforming, known
from tf2jax.errors import Tf2JaxError

F = TypeVar("F", bound=Callable[..., Any])
# In these, NumPy computes as TensorFlow does.
_DTYPES = {STRING, *map(np.dtype, (bool, np.uint8, np.int32, np.int64, np.float32, np.float64))}
_plans: weakref.WeakKeyDictionary[Function, _Plan] = weakref.WeakKeyDictionary()


def in_numpy(names: str) -> Callable[[F], F]:
    """Give some ops, whose names white space separates, a kernel for the host.

    It is written as a rule is, for the usual inputs only. If it returns None, or if NumPy refuses
    them, the op's rule gives the result or the error.
    """

    def register(kernel: F) -> F:
        extend(names.split(), in_numpy=Rule(kernel))
        return kernel

    return register


def unchanged(x: Value) -> Any:
    """The kernel of an op that passes its inputs on. It takes no step."""
    return x


def forget_plans() -> None:
    _plans.clear()


def _kernel_of(node: Node) -> Rule | None:
    rule = rule_of(node)
    if node.dtypes is None:
        return None
    if rule.in_numpy is not None:
        is_exotic = (d not in _DTYPES and not d.names for d in node.dtypes)
        takes_any = rule.in_numpy.function is unchanged or node.callees
        return rule.in_numpy if takes_any or not any(is_exotic) else None
    if rule.on_host:
        return rule
    # These rules are written in NumPy too, unless they have an `Array` input.
    is_by_value = rule.needs_structure or rule.dynamic_size
    is_coded = (rule.compares or rule.moves_data) and STRING in node.dtypes
    return rule if is_by_value and not (is_coded or rule.inputs_of(node, InputKind.ARRAY)) else None


def _bound(kernel: Rule, node: Node) -> Callable[..., Any]:
    """A function of the context, if the kernel wants it, and of the node's inputs."""
    attrs, function = attributes(kernel, node), kernel.function
    function = functools.partial(function, **attrs) if attrs else function
    if all(length is None for length in node.groups or ()):
        return function
    places: list[Any] = [0] if kernel.parameters.wants_context else []
    start = len(places)
    for length in node.groups or ():
        places.append(start if length is None else slice(start, start + length))
        start += 1 if length is None else length

    def grouped(*inputs: Any) -> Any:
        listed = list(inputs)
        return function(*[listed[place] for place in places])

    return grouped


class _Step(NamedTuple):
    node: Node
    kernel: Callable[..., Any] | None
    wants_context: bool
    # Slots of the plan: those that the kernel needs to hold arrays are among the inputs.
    inputs: list[int]
    arrays: list[int]
    outputs: list[int]
    # That of its only result, if that is a tensor.
    dtype: np.dtype | None
    finished: list[int]


class _Plan:
    """A function whose tensors have numbered slots. The arguments come first."""

    def __init__(self, function: Function) -> None:
        self.first: list[Any] = [None] * len(function.args)
        self.steps: list[_Step] = []
        self._slots = {arg: slot for slot, arg in enumerate(function.args)}
        self._ports: dict[str, int] = {}
        for tensor in (*function.results, *(t for node in function.nodes for t in node.inputs)):
            self._ports[tensor.node] = max(self._ports.get(tensor.node, 0), tensor.port + 1)
        for node in function.nodes:
            self._add(node)
        self.results = [self._slots[tensor] for tensor in function.results]
        last_readers = {slot: step for step in self.steps for slot in step.inputs}
        for slot in last_readers.keys() - set(self.results):
            if self.first[slot] is None:
                last_readers[slot].finished.append(slot)

    def _add(self, node: Node) -> None:
        kernel, inputs = _kernel_of(node), [self._slots[tensor] for tensor in node.inputs]
        count = self._ports.get(node.name, 0) if node.dtypes is None else len(node.dtypes)
        tensors = [Tensor(node.name, port) for port in range(count)]
        if kernel is not None and kernel.function is unchanged:
            self._slots.update(zip(tensors, inputs, strict=True))
            return
        outputs = list(range(len(self.first), len(self.first) + count))
        self._slots.update(zip(tensors, outputs, strict=True))
        self.first += [None] * count
        if kernel is None:
            self.steps.append(_Step(node, None, False, inputs, [], outputs, None, []))
        elif not inputs and kernel is rule_of(node).in_numpy:
            self.first[-1] = _bound(kernel, node)()
        else:
            anything = (
                kernel.inputs_of(node, InputKind.VALUE) if kernel is not rule_of(node) else []
            )
            arrays = [
                slot
                for position, slot in enumerate(inputs)
                if position not in anything and type(self.first[slot]) is not np.ndarray
            ]
            dtype = node.dtypes[0] if node.dtypes and count == 1 else None
            call, wants_context = _bound(kernel, node), kernel.parameters.wants_context
            self.steps.append(_Step(node, call, wants_context, inputs, arrays, outputs, dtype, []))


def _is_number(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype != STRING


def _on_host(value: Any) -> Any:
    return value if type(value) is np.ndarray or not is_tensor(value) else np.asarray(known(value))


@dataclasses.dataclass(eq=False)
class HostInterpreter(Interpreter):
    """Its caller turns NumPy's warnings off."""

    def run_function(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
        if is_transforming():  # The rule of a loop is compiling its body.
            return super().run_function(ctx, function, args)
        return self.runner(function)(ctx, list(map(_on_host, args)))

    def runner(self, function: Function) -> Callable[[Context, Sequence[Any]], list[Any]]:
        """`run_function`, for arguments that are on the host."""
        if (plan := _plans.get(function)) is None:
            plan = _plans[function] = _Plan(function)
        return functools.partial(self._run, function.name, plan)

    def _run(self, name: str, plan: _Plan, ctx: Context, args: Sequence[Any]) -> list[Any]:
        values, array = plan.first.copy(), np.ndarray
        values[: len(args)] = args
        for node, kernel, wants_context, slots, arrays, outputs, dtype, finished in plan.steps:
            inputs = [values[slot] for slot in slots]
            for slot in arrays:
                if type(values[slot]) is not array:
                    kernel = None
            results = None
            try:
                if kernel is not None:
                    y = kernel(ctx.at_node(node), *inputs) if wants_context else kernel(*inputs)
                    y = np.asarray(y) if isinstance(y, np.generic) else y
                    if type(y) is array and y.dtype is dtype:
                        results = [y]
                    elif y is not None:
                        results = list(map(_on_host, declared(node, y)))
            except Tf2JaxError as error:
                locate(error, *node.places(name))
                raise
            except (
                ArithmeticError,
                AttributeError,
                LookupError,
                MemoryError,
                TypeError,
                ValueError,
            ):
                pass
            if results is None:
                results = self._by_rule(name, ctx, node, inputs, len(outputs))
            if len(outputs) == 1:
                values[outputs[0]] = results[0]
            elif outputs:
                values[outputs[0] : outputs[-1] + 1] = results
            for slot in finished:
                values[slot] = None
        return [values[slot] for slot in plan.results]

    def _by_rule(
        self, name: str, ctx: Context, node: Node, inputs: Sequence[Any], count: int
    ) -> list[Any]:
        shapes = {x.shape if _is_number(x) else None for x in inputs} - {()}
        if (
            rule_of(node).elementwise
            and not rule_of(node).on_host
            and len(shapes) == 1
            and (shape := shapes.pop())
        ):
            # A few sizes, so that the rule is not compiled again for each batch.
            size = math.prod(shape)
            if size and shape != (bucket := 1 << (size - 1).bit_length(),):
                rows = [np.resize(x, bucket) if x.ndim else x for x in inputs]
                found = self._by_rule(name, ctx, node, rows, count)
                return [y[:size].reshape(shape) for y in found]
        args = dict(zip(node.inputs, inputs, strict=True))
        results = tuple(Tensor(node.name, port) for port in range(count))
        with jax.enable_x64(True), full_precision():
            alone = Function(name, tuple(args), (node,), results)
            return list(map(_on_host, super().run_function(ctx, alone, list(args.values()))))
