"""Rewriting the batch norms and dropouts of an inlined inference graph, for training.

`_api/train_settings.py` chooses the changes. They are made before the graph is typed, so the result
is an ordinary function for any input shape, with the two extra ops of `_ops/train_mode.py`.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._config import get_config
from tf2jax._eval.registry import has_effect, rule_of
from tf2jax._formats.dtypes import RESOURCE
from tf2jax._graph.ir import (
    CUSTOM_GRADIENT,
    LIFTED_CONSTANT,
    Closure,
    Function,
    Node,
    Tensor,
    Variable,
)
from tf2jax._graph.order import build_function, reachable
from tf2jax._ops.train_mode import BATCH_NORM, DROPOUT
from tf2jax._passes.cuts import downstream
from tf2jax._passes.inline import inline_everywhere, without_identities
from tf2jax._passes.layers.modules import inlined_module
from tf2jax._passes.layers.records import Layer
from tf2jax.errors import UnsupportedError

# The loops and branches around something, as in `Layer.within`.
Within = tuple[tuple[str, str], ...]


@dataclasses.dataclass(frozen=True)
class BatchStatistics:
    layer: Layer
    momentum: float
    variables: Mapping[str, Variable]

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def within(self) -> Within:
        return self.layer.within

    @property
    def tensor(self) -> Tensor:
        return self.layer.output

    def _operand(self, role: str, name: str) -> Node:
        weight, neutral = self.layer.weights.get(role), np.float32(role == "scale")
        if weight is None or weight.key is None:
            value = np.asarray(neutral if weight is None else weight.read({}))
            return Node(name, "Const", attrs={"value": value}, dtypes=(value.dtype,))
        if any(step != "reshape" for step, _ in weight.steps):
            raise UnsupportedError(f"The batch norm {self.name!r} has only a part of a param.")
        variable = self.variables[weight.key]
        return Node(name, LIFTED_CONSTANT, attrs={"variable": variable}, dtypes=(variable.dtype,))

    def nodes(self, _: Tensor, name: str) -> Iterator[Node]:
        """The one called `name` gives the new output."""
        layer, roles = self.layer, ("scale", "bias", "mean", "variance")
        operands = [self._operand(role, f"{name}:{role}") for role in roles]
        yield from operands
        moving = [operand.attrs["variable"] for operand in operands[2:]]
        axis, anchor = (
            layer.config["axis"],
            next(x for x in layer.graph.nodes if x.name == layer.anchor),
        )
        attrs = {
            "epsilon": layer.config["epsilon"],
            "axis": -1 if axis == len(layer.output_shape) - 1 else axis,
            "momentum": self.momentum,
            # TensorFlow's fused kernel applies Bessel's correction to the moving variance.
            "is_unbiased": anchor.op.startswith("FusedBatchNorm"),
        }
        inputs = (layer.inputs["x"], *(operand.output for operand in operands))
        dtypes = (np.dtype(layer.dtype), *(variable.dtype for variable in moving))
        yield Node(name, BATCH_NORM, inputs, attrs=attrs, dtypes=dtypes)
        for port, variable in enumerate(moving, 1):
            attrs = {"dtype": variable.dtype, "variable": variable}
            yield (
                handle := Node(
                    f"{name}:handle{port}", "VarHandleOp", (), (), attrs, (), (RESOURCE,)
                )
            )
            inputs, attrs = (handle.output, Tensor(name, port)), {"validate_shape": False}
            yield Node(f"{name}:update{port}", "AssignVariableOp", inputs, attrs=attrs, dtypes=())


@dataclasses.dataclass(frozen=True)
class Dropout:
    name: str
    within: Within
    # What is dropped from, and the tensor whose readers get the result.
    source: Tensor
    tensor: Tensor
    dtype: np.dtype
    rate: Any = None
    noise_shape: tuple[int | None, ...] | None = None

    def nodes(self, source: Tensor, name: str) -> Iterator[Node]:
        attrs = {"rate": self.rate, "noise_shape": self.noise_shape}
        op = DROPOUT if self.rate else "Identity"
        yield Node(name, op, (source,), attrs=attrs, dtypes=(self.dtype,))


Change = BatchStatistics | Dropout


def flattened(function: Function) -> Function:
    """Inlined, and without the branches on a constant flag, such as TF1's learning phase."""
    function, flags, nodes = inline_everywhere(function), dict[Tensor, Node](), []
    for node in function.nodes:
        if node.op in ("Identity", "PlaceholderWithDefault", "Squeeze") and node.inputs[0] in flags:
            node = flags[node.inputs[0]].replace(name=node.name)
        if (
            node.op == "Const"
            and node.attrs["value"].dtype == bool
            and not node.attrs["value"].ndim
        ):
            flags[node.output] = node
        nodes.append(node)
    return (
        inline_everywhere(dataclasses.replace(function, nodes=tuple(nodes))) if flags else function
    )


def _callees(node: Node) -> Iterator[tuple[str, Function]]:
    for name, value in node.attrs.items() if node.callees else ():
        for index, item in enumerate(value) if isinstance(value, tuple) else [(None, value)]:
            if isinstance(item, Function):
                yield name if index is None else f"{name}.{index}", item


def bodies(function: Function, within: Within = ()) -> Iterator[tuple[Within, Function]]:
    """The function, and those of its loops and branches."""
    yield within, function
    for node in function.nodes:
        for attribute, callee in _callees(node):
            yield from bodies(callee, (*within, (node.name, attribute)))


def _with_callee(node: Node, attribute: str, callee: Function) -> Node:
    name, _, index = attribute.partition(".")
    items = enumerate(node.attrs[name] if index else ())
    value = tuple(callee if str(i) == index else item for i, item in items) or callee
    return node.replace(attrs={**node.attrs, name: value})


def _check_gradients(function: Function, changed: Mapping[str, str]) -> None:
    """A stored gradient would go on describing the inference graph."""
    by_name = {node.name: node for node in function.nodes}
    for node in function.nodes:
        if node.op == CUSTOM_GRADIENT:
            passed = node.inputs[: (node.groups or (0,))[0]]
            after = downstream(function.nodes, set(passed))
            inside = {name: by_name[name] for name in after}
            if found := changed.keys() & reachable((x.node for x in passed), inside.get):
                raise UnsupportedError(
                    f"The layer {changed[min(found)]!r} lies under a stored gradient, which holds"
                    " only for inference. Load the model with convert_custom_gradient=False."
                )


def _check_reachable(function: Function, changes: Collection[Change], depth: int) -> None:
    nodes = {node.name: node for node in function.nodes}
    for change in changes:
        caller, attribute = (*change.within, (change.tensor.node, None))[depth]
        if attribute == "module" and get_config("convert_custom_gradient"):
            raise UnsupportedError(
                f"The layer {change.name!r} lies in a module from JAX, whose stored gradient holds"
                " only for inference. If the model has no stop_gradient or custom derivative, load"
                " it with convert_custom_gradient=False, which differentiates its ops."
            )
        if caller not in nodes:
            raise UnsupportedError(
                f"The layer {change.name!r} lies in a branch that the inputs' shapes choose."
            )


def _without_write_backs(closure: Closure, changes: Sequence[Change]) -> Function:
    """Keras on JAX assigns each statistic its old value after a call, which would undo ours."""
    function = closure.function
    norms = (change.layer for change in changes if isinstance(change, BatchStatistics))
    owners = {x.weights[role].key: x for x in norms for role in ("mean", "variance")}
    captured = zip(function.args[::-1], closure.captures[::-1], strict=False)
    handles = {arg: owners.get(x.key) for arg, x in captured if isinstance(x, Variable)}
    dropped = set()
    for node in without_identities(function)[0]:
        if rule_of(node).has_effect and node.inputs and (layer := handles.get(node.inputs[0])):
            if "module" not in dict(layer.within).values():
                raise UnsupportedError(
                    f"The graph itself writes the statistics of {layer.name!r}. To leave that to"
                    f" it, pass momentum={{{layer.name!r}: None}}."
                )
            dropped.add(node.name)
    nodes = tuple(node for node in function.nodes if node.name not in dropped)
    return dataclasses.replace(function, nodes=nodes)


def for_training(closure: Closure, changes: Sequence[Change]) -> Closure:
    """With each change made. Those of one tensor follow each other in the order given."""
    function = _rewritten(_without_write_backs(closure, changes), changes, 0)
    return Closure(function, closure.captures)


def _rewritten(function: Function, changes: Sequence[Change], depth: int) -> Function:
    _check_reachable(function, changes, depth)
    own, inner = collections.defaultdict(list), collections.defaultdict(list)
    for change in changes:
        if len(change.within) > depth:
            inner[change.within[depth]].append(change)
        else:
            own[change.tensor.node].append(change)
    nodes: list[Node] = []
    renamed: dict[Tensor, Tensor] = {}
    changed: dict[str, str] = {}

    def rename(tensor: Tensor) -> Tensor:
        return renamed.get(tensor, tensor)

    for node in function.nodes:
        if its := inner.get((node.name, "module")):
            attrs = {"f": _rewritten(inlined_module(node), its, depth + 1)}
            node = node.replace(op="PartitionedCall", attrs=attrs)
        for attribute, callee in list(_callees(node)):
            if its := inner.get((node.name, attribute)):
                node = _with_callee(node, attribute, _rewritten(callee, its, depth + 1))
                changed[node.name] = its[0].name
        nodes.append(node.rewired(rename, ()))
        for count, change in enumerate(own.get(node.name, ())):
            name = f"{node.name}:training{count}"
            source = change.source if isinstance(change, Dropout) else change.tensor
            nodes += (new.rewired(rename, ()) for new in change.nodes(source, name))
            renamed[change.tensor], changed[name] = Tensor(name), change.name
    read = {tensor.node for node in function.nodes for tensor in node.inputs}
    ends = {node.name for node in function.nodes} - read - own.keys()
    kept = [node.name for node in nodes if node.name in ends or has_effect(node)]
    result = build_function(
        function.name, function.args, nodes, map(rename, function.results), kept
    )
    _check_gradients(result, changed)
    return result
