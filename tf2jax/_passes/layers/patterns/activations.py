"""Activations. One that is written as arithmetic is known by its values, whatever the spelling."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import along, precision, varying_axes
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern

_MOST_NODES = 14
# Dense where activations bend, and far enough out to show a clip.
_FAR = np.geomspace(1e-3, 1e30, 67)
_X = np.concatenate([np.linspace(-8, 8, 129), _FAR, -_FAR])
# What stands for a learned slope at each of those points.
_SLOPE = np.resize([0.3, -0.7, 1.9], _X.shape)

_erfc = np.vectorize(math.erfc)


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _elu(x: Any) -> Any:
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


# By the names of `jax.nn`, where it has them.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * _elu(x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu": lambda x: x * _erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "gelu_sigmoid": lambda x: x * _sigmoid(1.702 * x),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_sigmoid_keras2": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}
_VALUES = {name: function(_X) for name, function in FUNCTIONS.items()}
_SINGLE = {
    **{op: op.lower() for op in ("Relu", "Relu6", "Sigmoid", "Tanh", "Elu", "Selu", "Softplus")},
    "Softsign": "soft_sign",
}
_LINEAR = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative}
# Each is continuous, so that its values at the points above tell what it does between them.
_OPS: dict[str, Callable[..., Any]] = {
    **_LINEAR,
    **{op: FUNCTIONS[name] for op, name in _SINGLE.items()},
    "Div": np.divide,
    "Pow": np.power,
    "Square": np.square,
    "Exp": np.exp,
    "Abs": np.abs,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "ClipByValue": np.clip,
    "Erfc": _erfc,
    "Erf": np.vectorize(math.erf),
}


def fused(node: Node, step: bytes) -> dict[str, Any] | None:
    """The settings for the activation that ends a fused op."""
    names = {**_SINGLE, "GeluExact": "gelu", "GeluApproximate": "gelu_tanh"}
    if step == b"LeakyRelu":
        return {"activation": "leaky_relu", "negative_slope": node.attrs["leakyrelu_alpha"]}
    return {"activation": names[step.decode()]} if step.decode() in names else None


def _regions(graph: Graph, last: Node) -> Iterator[tuple[Tensor, list[Node], set[Tensor]]]:
    """Ever larger parts before a node that read one tensor of data: it, their nodes and weights."""
    nodes, frontier, weights = list[Node](), {last.output}, set[Tensor]()
    while frontier and len(nodes) < _MOST_NODES:
        latest = max(frontier, key=lambda tensor: graph.position.get(tensor.node, -1))
        if (node := graph.producer(latest, *_OPS)) is None:
            return
        nodes = [node, *nodes]
        operands = {x for x in node.inputs if graph.fill(x) is None}
        weights = weights | {x for x in operands if graph.weight(x)}
        frontier = (frontier | operands) - weights - {latest}
        if len(frontier) == 1 and any(node.op not in _LINEAR for node in nodes):
            yield next(iter(frontier)), nodes, weights


def _evaluated(graph: Graph, nodes: list[Node], given: Mapping[Tensor, Any]) -> list[Any]:
    """The values of each node."""
    values = dict(given)
    with np.errstate(all="ignore"):
        for node in nodes:
            operands = (values[x] if x in values else graph.fill(x) for x in node.inputs)
            values[node.output] = _OPS[node.op](*operands)
    return [values[node.output] for node in nodes]


def _error(got: Any, y: Any) -> float:
    """Zeros must be exact, since a logarithm or a root may follow."""
    is_zero = (y == 0) & ((_X == 0) | (abs(_X) > 1e3))
    return math.inf if got[is_zero].any() else np.max(abs(got - y) / np.maximum(abs(y), 1))


@pattern(*_OPS, stage=Stage.ELEMENTWISE)
def activation(graph: Graph, node: Node) -> Matches:
    y, shape = node.output, graph.shape(node.output)
    for x, nodes, weights in reversed([*_regions(graph, node)]) if graph.is_float(y) else ():
        if len(weights) > 1 or graph.shape(x) != shape or not graph.is_data(x):
            continue
        *inner, got = _evaluated(graph, nodes, {x: _X, **dict.fromkeys(weights, _SLOPE)})
        slope = -float(got[_X == -1][0])
        known = {"prelu": np.where(_X > 0, _X, _SLOPE * _X)} if weights else dict(_VALUES)
        if 0 < slope < 0.999 and not weights:
            known["leaky_relu"] = np.where(_X > 0, _X, slope * _X)
        name, tolerance = min(known, key=lambda name: _error(got, known[name])), precision(graph, y)
        # A small change to an activation, such as a clip, is there for a reason.
        is_changed = any(np.allclose(each, got, tolerance, tolerance) for each in inner)
        if is_changed or not _error(got, known[name]) <= tolerance:
            continue
        config: dict[str, Any] = {"activation": name}
        if name == "leaky_relu":
            config["negative_slope"] = slope
        if not weights:
            yield Match("activation", x, y, config=config)
        elif slopes := along(
            graph, min(weights), shape, axes := varying_axes(graph, min(weights), len(shape))
        ):
            yield Match("activation", x, y, {"slope": slopes}, config | {"axes": axes})


@pattern("LeakyRelu", "Softmax", stage=Stage.ELEMENTWISE)
def activation_op(graph: Graph, node: Node) -> Matches:
    config = {"activation": "softmax"}
    if node.op == "LeakyRelu":
        config = {"activation": "leaky_relu", "negative_slope": node.attrs["alpha"]}
    if graph.is_data(node.output):
        yield Match("activation", node.inputs[0], node.output, config=config)
