"""Telling the weights of a frozen graph from its other constants."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator

import numpy as np

from tf2jax._graph.ir import Function, Node, Tensor

_FORWARDING = ("Identity", "Cast", "Reshape", "ExpandDims", "Squeeze")
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
# What freezing calls the constant that it makes of a resource variable.
_FROZEN_NAME = re.compile(r".*/(resource|ReadVariableOp(_\d+)?)")
_STATISTIC_NAME = re.compile(r".*moving_(mean|variance)")
# The positions of the mean and the variance among an op's inputs.
_STATISTIC_INPUTS = {
    "BatchNormWithGlobalNormalization": (1, 2),
    "FusedBatchNorm": (3, 4),
    "FusedBatchNormV2": (3, 4),
    "FusedBatchNormV3": (3, 4),
}


class Constants:
    """What the readers of a function's constants reveal about them."""

    def __init__(self, function: Function, static_inputs: Callable[[Node], list[Tensor]]) -> None:
        self._nodes = {node.name: node for node in function.nodes}
        self._readers: dict[str, list[tuple[Node, int]]] = collections.defaultdict(list)
        from_args = {arg.node for arg in function.args}
        for node in function.nodes:
            for position, tensor in enumerate(node.inputs):
                self._readers[tensor.node].append((node, position))
                if tensor.node in from_args and node.op not in _SHAPE_OPS:
                    from_args.add(node.name)
        self._decide_shapes: set[str] = set()
        static = {tensor.node for node in function.nodes for tensor in static_inputs(node)}
        for node in reversed(function.nodes):
            is_passed_on = any(
                reader.name in self._decide_shapes and reader.op not in _SHAPE_OPS
                for reader, _ in self._readers[node.name]
            )
            if node.name not in from_args and (node.name in static or is_passed_on):
                self._decide_shapes.add(node.name)

    def is_weight(self, node: Node) -> bool:
        """Scalars are weights only if they were variables; what decides a shape never is."""
        was_variable = _FROZEN_NAME.fullmatch(node.name) or any(
            reader.name == f"{node.name}/read" for reader, _ in self._readers[node.name]
        )
        value: np.ndarray = node.attrs["value"]
        is_array = value.ndim > 0 and value.size > 0
        return bool(was_variable or is_array) and node.name not in self._decide_shapes

    def is_statistic(self, node: Node) -> bool:
        """Whether a constant is the mean or variance of a batch normalisation."""
        return bool(_STATISTIC_NAME.match(node.name)) or any(
            position in _STATISTIC_INPUTS.get(reader.op, ())
            or self._is_unfused_statistic(reader, position)
            for reader, position in self._uses(node)
        )

    def _is_unfused_statistic(self, reader: Node, position: int) -> bool:
        """For `x * scale + (offset - mean * scale)`, with `scale = rsqrt(variance + eps) * ...`."""
        following = [(after.op, at) for after, at in self._uses(reader)]
        if reader.op in ("Add", "AddV2"):
            return following == [("Rsqrt", 0)]
        if reader.op != "Mul" or following != [("Sub", 1)]:
            return False
        scale = self._source(reader.inputs[1 - position])
        factors = map(self._source, scale.inputs) if scale and scale.op == "Mul" else [scale]
        return any(factor and factor.op == "Rsqrt" for factor in factors)

    def _source(self, tensor: Tensor) -> Node | None:
        return self._nodes.get(tensor.node)

    def _uses(self, node: Node) -> Iterator[tuple[Node, int]]:
        pending = [node]
        while pending:
            for reader, position in self._readers[pending.pop().name]:
                if reader.op in _FORWARDING and position == 0:
                    pending.append(reader)
                else:
                    yield reader, position
